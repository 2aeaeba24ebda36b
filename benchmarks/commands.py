"""Every command and its Python function, for every objective, with and without gangs, at two sizes.

    python benchmarks/commands.py DATA_FOLDER [NAME ...]

A name is a command, such as `solve`, or a row, such as "solve flow". It prints each row. Without names it
also rewrites its table in docs/performance.md, which has each command's longest runs. Finished runs are kept
in benchmarks/runs/commands. Linux only.

Each run is a fork of this process, in which the package is imported and the search is compiled. So a figure
leaves out the start-up, which is measured by itself. One run goes on each core, with one worker.
"""

import json
import multiprocessing
import os
import pkgutil
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from itertools import groupby, product
from multiprocessing.connection import wait
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from command_inputs import FOLDER, GPU_RACKS, JOBS, MODEL_JOBS, ROWS, VM_RACKS, file_of, write_inputs
from measuring import publish

import ddcopt
from ddcopt.cli.app import main as command_line
from ddcopt.files import write_json
from ddcopt.methods.audit import audit
from ddcopt.objectives import OBJECTIVES
from ddcopt.search.readiness import wait_for_kernels

LIMIT = 0.5
MOST_SECONDS = 30  # a run is ended after so long
WAYS = ("Python", "command")
QUEUED = [name for name, objective in OBJECTIVES.items() if not objective.drops_jobs]
SUMS = [name for name in QUEUED if OBJECTIVES[name].cost is not None]
LIMITED = {"time_limit": LIMIT, "workers": 1}
OUT = {"out": "out.json"}


class Call(NamedTuple):
    """What the command and its function both get. `of_command` has the options that the function lacks."""

    function: Callable[..., Any]
    arguments: list[Any]
    options: dict[str, Any] = {}  # noqa: RUF012
    of_command: dict[str, Any] = {}  # noqa: RUF012
    words: list[Any] | None = None  # the command's arguments, where they are not the function's


@dataclass
class Entry:
    """A row of the table. `call` takes whether there are gangs, and the size."""

    command: str
    call: Callable[[bool, int], Call]
    objective: str = ""
    sizes: tuple[int, ...] = JOBS
    gangs: tuple[bool, ...] = (False, True)
    name: str = field(init=False)

    def __post_init__(self) -> None:
        self.name = f"{self.command} {self.objective}".strip()


class Run(NamedTuple):
    entry: Entry
    gangs: bool
    way: str
    size: int

    @property
    def folder(self) -> Path:
        return FOLDER / f"{self.entry.name}.{'gangs' if self.gangs else 'plain'}.{self.way}.{self.size}"

    @property
    def file(self) -> Path:
        return self.folder / "measured.json"

    @property
    def measured(self) -> dict[str, Any]:
        return json.loads(self.file.read_text())


def on_instance(command: str, objective: str = "", **options: Any) -> Entry:
    """The objectives on placements get a deadline, without which the jobs would run one at a time."""
    if objective:
        options["objective"] = objective
        if OBJECTIVES[objective].is_of_placements and command != "frontier":
            options["finish_by"] = "10%"

    def call(gangs: bool, size: int) -> Call:
        instance = file_of("instance", gangs, size)
        function = getattr(ddcopt, command)
        if command == "export":
            return Call(function, [instance, "model.lp"], options, {"out": "model.lp"}, [instance])
        return Call(function, [instance], options)

    return Entry(command, call, objective, MODEL_JOBS if command == "export" else JOBS)


def on_result(command: str, function: Callable[..., Any], **options: Any) -> Entry:
    def call(gangs: bool, size: int) -> Call:
        return Call(function, [file_of("instance", gangs, size), file_of("result", gangs, size)], options)

    return Entry(command, call)


def benching(objective: str) -> Entry:
    return on_instance("bench", objective, methods="auto", out="study", **LIMITED)


def on_study(objective: str) -> Entry:
    """`report` reads the study that `bench` has left."""

    def call(gangs: bool, size: int) -> Call:
        study = Run(benching(objective), gangs, WAYS[0], size).folder / "study"
        options = {"objective": objective}
        return Call(ddcopt.reports.report, [study, "out.html"], options, {"out": "out.html"}, [study])

    return Entry("report", call, objective)


def importing(source: str, suffix: str, whole: str, divided: str | None = None) -> Entry:
    """The jobs fit the hosts of the data centre `whole`, and become gangs on those of `divided`."""

    def call(gangs: bool, size: int) -> Call:
        options = {"datacenter": divided, "split": True} if gangs else {"datacenter": whole}
        return Call(getattr(ddcopt, f"import_{source}"), [file_of(source, False, size, suffix)], options, OUT)

    return Entry(f"import {source}", call, sizes=ROWS, gangs=(False, True) if divided else (False,))


def once(command: str, call: Call) -> Entry:
    """For a command whose input has no size to vary."""
    return Entry(command, lambda *_: call, sizes=(1,), gangs=(False,))


def generating(gangs: bool, size: int) -> Call:
    return Call(ddcopt.generate, ["training" if gangs else "cxl"], {"jobs": size}, OUT)


def worst_case(gangs: bool, _: int) -> Call:
    options = {"policy": "risa", "gang_size": 2 if gangs else 1, "time_limit": LIMIT}
    return Call(ddcopt.studies.worst_case, [], options, OUT)


def sizing(gangs: bool, size: int) -> Call:
    arguments = [file_of("instance", gangs, size), "accelerator" if gangs else "memory"]
    return Call(ddcopt.size, arguments, {"within": "10%", "methods": "score,auto", **LIMITED})


def checked(instance: str, result: str) -> bool:
    return not audit(ddcopt.load(instance), ddcopt.read_result(result)).violations


def entries(data: Path) -> list[Entry]:
    inputs = FOLDER / "inputs"
    solution = [file_of("instance", False, MODEL_JOBS[0]), inputs / "model.mps", inputs / "model.sol"]
    bundled = [inputs / "bundled.json"]
    paper = {"quick": True, "seeds": 2, "workers": 1}
    return [
        *(on_instance("solve", name, **LIMITED) for name in OBJECTIVES),
        *(on_instance("bound", name, time_limit=LIMIT) for name in QUEUED),
        *(on_instance("compare", name, methods="auto", **LIMITED) for name in OBJECTIVES),
        *map(benching, OBJECTIVES),
        *(on_instance("explain", name, **LIMITED) for name in OBJECTIVES),
        *(on_instance("frontier", name, policies="score", **LIMITED) for name in SUMS),
        Entry("size", sizing),
        on_result("confirm", ddcopt.confirm, time_limit=LIMIT),
        Entry("worst-case", worst_case, sizes=(1,)),
        *(on_instance("export", name) for name in QUEUED),
        *map(on_study, OBJECTIVES),
        on_result("check", checked),
        on_instance("describe"),
        on_instance("simulate", on_block="wait"),
        Entry("generate", generating),
        importing("table", "csv", "training:gpus=32", GPU_RACKS),
        importing("slurm", "txt", "training:gpus=32", GPU_RACKS),
        importing("swf", "swf", "training:gpus=16", GPU_RACKS),
        importing("alibaba", "csv", "cxl:accelerators=8"),
        importing("azure", "csv", VM_RACKS),
        once("import psplib", Call(ddcopt.formats.read_psplib, [data / "psplib-j30/j301_1.sm"], {}, OUT)),
        once("import solution", Call(ddcopt.import_solution, solution)),
        once("reproduce", Call(ddcopt.studies.reproduce, ["dredbox"], paper, {"out": "paper"})),
        once("instances", Call(ddcopt.studies.list_instances, ["all"])),
        once("record", Call(ddcopt.studies.improve_records, [bundled], words=bundled)),
        once("schema", Call(ddcopt.formats.instance_schema, [])),
        once("compile", Call(wait_for_kernels, [])),
    ]


def runs_of(entry: Entry) -> Iterator[Run]:
    return (Run(entry, *each) for each in product(entry.gangs, WAYS, entry.sizes))


def words_of(command: str, call: Call) -> list[str]:
    words = [*command.split(), *map(str, call.arguments if call.words is None else call.words)]
    for name, value in (call.options | call.of_command).items():
        words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    return words


def is_answer(returned: Any) -> bool:
    """Whether a function's result is one for which its command ends with the status 0."""
    if isinstance(returned, pd.DataFrame):
        figures = returned.filter(["value", "capacity", "jobs"])
        return bool(figures.notna().any(axis=None))
    if isinstance(returned, ddcopt.studies.Explanation):
        returned = returned.result
    return returned.value is not None if isinstance(returned, ddcopt.Result) else returned is not False


def outcome_of(run: Run) -> str:
    call = run.entry.call(run.gangs, run.size)
    try:
        if run.way == "command":
            command_line(words_of(run.entry.command, call))
        return "answered" if is_answer(call.function(*call.arguments, **call.options)) else "no answer"
    except ddcopt.InputError as error:
        print(error)
        return "refused"
    except SystemExit as ending:
        # `confirm` has also answered when it finds a shorter schedule, or says that the time ran out.
        if ending.code == 2:
            return "refused"
        return "no answer" if ending.code and run.entry.command != "confirm" else "answered"


def measure(run: Run) -> None:
    """This is a process of its own. What it prints and writes is kept beside the figure."""
    shutil.rmtree(run.folder, ignore_errors=True)
    run.folder.mkdir()
    os.chdir(run.folder)
    with open("output.txt", "w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
        signal.alarm(MOST_SECONDS)
        began = time.monotonic()
        outcome = outcome_of(run)
        write_json(run.file, {"seconds": time.monotonic() - began, "outcome": outcome})


def measure_all(runs: list[Run]) -> None:
    waiting = [run for run in reversed(runs) if not run.file.exists()]
    running = {}
    while waiting or running:
        while waiting and len(running) < len(os.sched_getaffinity(0)):
            run = waiting.pop()
            process = forked(measure, run)
            running[process.sentinel] = process, run
        for ended in wait(running):
            process, run = running.pop(ended)
            process.join()
            if process.exitcode == -signal.SIGALRM:
                write_json(run.file, {"seconds": MOST_SECONDS, "outcome": "ended"})
            elif process.exitcode:
                sys.exit(f"a run failed; see {run.folder / 'output.txt'}")
            print(run.folder.name, run.measured, file=sys.stderr)


def forked(function: Callable[..., None], *arguments: Any) -> multiprocessing.Process:
    """Nothing is solved in this process, since a solver's threads do not survive a fork."""
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def prepare(data: Path) -> None:
    for module in pkgutil.walk_packages(ddcopt.__path__, "ddcopt."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    wait_for_kernels()
    ready = FOLDER / "inputs/ready"
    if not ready.exists():
        process = forked(write_inputs, data)
        process.join()
        if process.exitcode:
            sys.exit("the inputs could not be made")
        ready.touch()


def cell(runs: list[Run]) -> str:
    """The longest run at each size and, without a limit to compare them with, the factor between them."""
    marks = {"answered": "", "no answer": "†", "refused": "‡", "ended": "+"}
    sizes = sorted({run.size for run in runs})
    at_sizes = ([run.measured for run in runs if run.size == size] for size in sizes)
    figures = [max(measured, key=itemgetter("seconds")) for measured in at_sizes]
    text = ", ".join(f"{each['seconds']:.2f}{marks[each['outcome']]}" for each in figures)
    if len(sizes) == 2 and not has_limit(runs[0].entry):
        text += f" ({figures[1]['seconds'] / figures[0]['seconds']:.0f}×)"
    return text


def has_limit(entry: Entry) -> bool:
    return "time_limit" in entry.call(False, entry.sizes[0]).options


def row_of(label: str, members: list[Entry]) -> list[str]:
    runs = [run for entry in members for run in runs_of(entry)]
    columns = product((False, True), WAYS)
    cells = [cell([run for run in runs if (run.gangs, run.way) == column]) for column in columns]
    return [label, f"{LIMIT} s" * has_limit(members[0]), *cells]


def start_up(*arguments: str) -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "ddcopt", *arguments], check=True, capture_output=True)
    return time.monotonic() - began


def main(data: Path, names: list[str]) -> None:
    listed = entries(data)
    if unknown := set(names).difference(*((entry.name, entry.command) for entry in listed)):
        sys.exit(f"no entry is called {', '.join(sorted(unknown))}")
    chosen = [entry for entry in listed if not names or {entry.name, entry.command} & set(names)]
    prepare(data)
    studies = [benching(entry.objective) for entry in chosen if entry.command == "report"]
    measure_all([run for entry in studies for run in runs_of(entry)])
    measure_all([run for entry in chosen for run in runs_of(entry)])
    print(*(" | ".join(row_of(entry.name, [entry])) for entry in chosen), sep="\n")
    if names:
        return
    rows = [
        row_of(f"`{command}`", list(members)) for command, members in groupby(chosen, attrgetter("command"))
    ]
    remark = (
        f"The start-up comes on top: `ddcopt --version` takes {start_up('--version'):.2f} s, and "
        f"`ddcopt compile`, which loads the compiled search, {start_up('compile'):.2f} s."
    )
    publish(
        "commands",
        ["Command", "Limit", "Python", "Command line", "Gangs: Python", "Command line"],
        rows,
        remark,
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
