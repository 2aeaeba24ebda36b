"""What a paper's experiments share: the seeds, the user's changed assumptions, and a count of the runs."""

import gc
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ddcopt import generators
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.problem.instance import Instance
from ddcopt.simulation import Energy, Simulation, simulate

Row = dict[Any, Any]
OnProgress = Callable[[int, int, float | None], None]
Runs = Callable[["Setup", int], Iterator[Row]]


def admit_or_drop(instance: Instance, policy: str, energy: Energy | None = None) -> Simulation:
    """Without garbage collection, whose pauses would be charged to the policy's decisions."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return simulate(instance, policy, energy=energy)
    finally:
        if collecting:
            gc.enable()


@dataclass
class Setup:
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

    @property
    def fewer_seeds(self) -> int:
        """For the experiments that are slow and vary little from seed to seed."""
        return max(min(self.seeds, 3), self.seeds // 3)

    def sweep(self, values: Sequence[int]) -> Sequence[int]:
        return (values[0], values[-1]) if self.quick else values

    def refuse(self, varied: Collection[str]) -> None:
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

    def run(self, *plans: Runs | tuple[Runs, int]) -> list[pd.DataFrame]:
        """A table for each plan, over all seeds or as many as it names.

        Seeds go outermost, so that a bad parameter shows at once and the time left is known early.
        """
        counted = [plan if isinstance(plan, tuple) else (plan, self.seeds) for plan in plans]
        rows: list[list[Row]] = [[] for _ in plans]
        seconds = [0.0] * len(plans)
        done, total = [0] * len(plans), sum(count for _, count in counted)
        for seed in range(self.seeds):
            for number, (runs, count) in enumerate(counted):
                if seed >= count:
                    continue
                started = time.monotonic()
                rows[number] += ({"seed": seed} | row for row in runs(self, seed))
                seconds[number] += time.monotonic() - started
                done[number] += 1
                if self.progress:
                    each = zip(seconds, done, counted, strict=True)
                    left = sum(spent / n * (most - n) for spent, n, (_, most) in each) if all(done) else None
                    self.progress(sum(done), total, left)
        return [pd.DataFrame(table) for table in rows]
