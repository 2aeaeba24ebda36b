"""One measured solve in a process of its own, and the tables of docs/performance.md."""

import json
import multiprocessing
import re
import resource
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from shapes import shape

import ddcopt
from ddcopt.files import write_json, write_text
from ddcopt.objectives.makespan import first_release
from ddcopt.problem.result import relative_gap

ROOT = Path(__file__).parents[1]
RUNS = ROOT / "benchmarks" / "runs"  # delete it to measure afresh
WORKERS = 2
Solver = Callable[[ddcopt.Instance, float, int], ddcopt.Result]


class Measured(NamedTuple):
    value: int | None
    bound: int | None
    seconds: float
    megabytes: int
    origin: int  # of the gap: the first release for a makespan, and else 0

    @property
    def proved(self) -> bool:
        return self.value is not None and self.value == self.bound

    @property
    def gap(self) -> float:
        if self.value is None or self.bound is None:
            return float("inf")
        return relative_gap(self.value - self.origin, self.bound - self.origin)


def instance_named(name: str) -> ddcopt.Instance:
    """A file, a stored case, or FAMILY-JOBS-SEED drawn in the same shape."""
    stored = (ROOT / folder / f"{name}.json" for folder in ("tests/cases/bench", "benchmarks/cases"))
    for path in (Path(name), *stored):
        if path.is_file():
            return ddcopt.load(path)
    family, jobs, seed = name.split("-")
    return shape(family, int(jobs), int(seed))


def stored(name: str, build: Callable[[], ddcopt.Instance]) -> str:
    """The file of an instance that is built once, so that building it counts in no run's memory."""
    path = RUNS / "instances" / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        build().write(path)
    return str(path)


def auto(instance: ddcopt.Instance, time_limit: float, workers: int) -> ddcopt.Result:
    return ddcopt.solve(instance, time_limit=time_limit, workers=workers)


def measure(solver: Solver, name: str, time_limit: float, compiled: bool = True) -> Measured:
    """A run that is already in RUNS is not repeated, so a long benchmark can be resumed."""
    kept = RUNS / f"{Path(name).stem}.{solver.__module__.strip('_')}.{solver.__name__}.{time_limit:g}.json"
    if not kept.exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            measured = process.submit(measure_here, solver, name, time_limit, compiled).result()
        RUNS.mkdir(exist_ok=True)
        write_json(kept, measured._asdict())
        print(kept.stem, measured, file=sys.stderr)
    return Measured(**json.loads(kept.read_text()))


def measure_here(solver: Solver, name: str, time_limit: float, compiled: bool = True) -> Measured:
    """Imports are left out of every solver's time; building and checking are in it."""
    for module in ("ddcopt.methods.auto", "ddcopt.methods.solving", "ddcopt.search.searching"):
        import_module(module)
    if compiled:
        import_module("ddcopt.search.readiness").wait_for_kernels()
    instance = instance_named(name)
    began = time.monotonic()
    try:
        result = solver(instance, time_limit, WORKERS)
    except ddcopt.MethodRefused:
        result = ddcopt.Result(status="unknown")
    seconds, peak = time.monotonic() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    if result.schedule and (violations := ddcopt.check(instance, result)):
        raise RuntimeError(f"{name}: {violations[0]}")
    origin = first_release(instance) if result.objective == "makespan" else 0
    return Measured(result.value, result.value_bound, round(seconds, 3), peak, origin)


def publish(
    section: str,
    header: Sequence[str],
    rows: Sequence[Sequence[object]],
    remark: str = "",
    page: str = "docs/performance.md",
) -> None:
    """Print a table, and put it between the section's two marks in the page."""
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    text = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines) + (
        remark and f"\n\n{remark}"
    )
    print(text)
    path, marked = ROOT / page, rf"(?s)(<!-- {section} -->\n).*?(<!-- /{section} -->)"
    write_text(path, re.sub(marked, lambda match: f"{match[1]}{text}\n{match[2]}", path.read_text()))
