"""What a paper's experiments share: the seeds, the user's changed assumptions, and a count of the runs."""

import gc
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ddcopt import generators
from ddcopt.comparing.time_left import OnProgress, TimeLeft
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.problem.instance import Instance
from ddcopt.simulation import Energy, Simulation, simulate

Row = dict[Any, Any]
Runs = Callable[["PaperSetup", int], Iterator[Row]]


def admit_or_drop(instance: Instance, policy: str, energy: Energy | None = None) -> Simulation:
    """Simulate admit-or-drop without garbage collection, whose pauses would count as decision time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return simulate(instance, policy, energy=energy)
    finally:
        if collecting:
            gc.enable()


@dataclass
class PaperSetup:
    """The options of `reproduce`, and the notes that the experiments add for the reader."""

    family: str
    seeds: int
    quick: bool
    parameters: Mapping[str, Any]
    energy: Mapping[str, Any]
    azure: PathLike | None
    time_limit: float
    workers: int | None
    progress: OnProgress | None
    notes: list[str] = field(default_factory=list)
    seeds_done: int = 0

    @property
    def fewer_seeds(self) -> int:
        """For the experiments that are slow and vary little from seed to seed."""
        return max(min(self.seeds, 3), self.seeds // 3)

    def sweep(self, values: Sequence[int]) -> Sequence[int]:
        """The values of a sweep: all of them, or the two ends if `quick`."""
        return (values[0], values[-1]) if self.quick else values

    def refuse(self, varied: Collection[str]) -> None:
        """Refuse the user's changes to the parameters that the experiments vary."""
        for name in self.parameters:
            if name in varied or name in ("seed", "name", "datacenter"):
                raise InputError(
                    f"{self.family}: the experiments set {name} themselves, so it cannot be changed"
                )

    def instance(
        self, seed: int, site: str | None = None, usual: Row | None = None, **varied: Any
    ) -> Instance:
        """The user's parameters replace the `usual` ones, and the `varied` ones replace both.

        On another `site`, those that belong to the family's own data centre are left out.
        """
        chosen = {**(usual or {}), **self.parameters, **varied}
        own, known = (
            {parameter.name for parameter in generators.parameters(self.family, each)}
            for each in (None, site)
        )
        kept = {name: value for name, value in chosen.items() if name not in own - known}
        instance = generators.generate(self.family, datacenter=site, seed=seed, **kept)
        if not any(job.work for job in instance.jobs):
            raise InputError(f"{self.family}: the experiments need at least one job with some work")
        return instance

    def run(self, *plans: Runs | tuple[Runs, int]) -> Iterator[list[pd.DataFrame]]:
        """A table for each plan, over all seeds or as many as it names. The tables so far come after each
        seed from the second on, since one seed gives no interval.

        Seeds go outermost, so that a bad parameter shows at once and the time left is known early.
        """
        counted = [plan if isinstance(plan, tuple) else (plan, self.seeds) for plan in plans]
        steps = [(seed, runs) for seed in range(self.seeds) for runs, count in counted if seed < count]
        rows: dict[Runs, list[Row]] = {runs: [] for runs, _ in counted}
        time_left = TimeLeft([repr(runs) for _, runs in steps], {})
        for done, (seed, runs) in enumerate(steps, 1):
            started = time.monotonic()
            rows[runs] += ({"seed": seed} | row for row in runs(self, seed))
            if self.progress:
                self.progress(done, len(steps), time_left.after(repr(runs), time.monotonic() - started))
            if seed >= 1 and (done == len(steps) or steps[done][0] > seed):
                self.seeds_done = seed + 1
                yield [pd.DataFrame(table) for table in rows.values()]
