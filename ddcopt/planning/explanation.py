"""`explain`: what holds the makespan back, and what each upgrade would gain, as proven intervals."""

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from ddcopt.backends.run import Options, Progress
from ddcopt.backends.signals import stop_signals
from ddcopt.bounds.critical_path import critical_path
from ddcopt.catalog import Source
from ddcopt.comparing.caveats import rescue_note
from ddcopt.comparing.gaps import gap_text
from ddcopt.comparing.method_list import is_optimiser
from ddcopt.datacenters import DatacenterSource, load_on
from ddcopt.errors import InputError, UnsoundResult
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, check_options, solve
from ddcopt.methods.table import MethodChoice
from ddcopt.objectives.makespan import first_release
from ddcopt.planning.loads import holds_of, load_steps
from ddcopt.planning.upgrades import all_of, carried_over, upgrades_of
from ddcopt.problem.fields import exact_number
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.problem.schedule import Schedule, schedule_of
from ddcopt.problem.tables import Problem

_BINDING_COLUMNS = ["resource", "capacity", "mean_use", "peak_use", "jobs_held_up"]
_GAIN_COLUMNS = ["upgrade", "makespan_min", "makespan_max", "saved_min", "saved_max", "gain_min", "gain_max"]
_LEAST_SECONDS = 0.05


@dataclass(frozen=True, eq=False)
class Explanation:
    """What `explain` finds. docs/sizing.md explains the columns."""

    result: Result  # of the instance as it is
    summary: str
    binding: pd.DataFrame  # as seen in that result's schedule
    gains: pd.DataFrame  # proven for the optimum

    def __repr__(self) -> str:
        tables = [t.round(3).to_string(index=False) for t in (self.binding.head(8), self.gains) if len(t)]
        return "\n\n".join([*tables, self.summary])


@stop_signals()
def explain(
    instance: Source,
    *,
    more: float = 0.1,
    method: MethodChoice = "auto",
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
    datacenter: DatacenterSource | None = None,
) -> Explanation:
    """Solve the instance, then again with more of each kind, more bandwidth and no latency limits.

    `more` is the fraction added. `time_limit` is shared among all the solves. With `datacenter`, the jobs
    run on that hardware instead of their own.
    Ctrl-C, SIGTERM or SIGHUP keeps what is proven.
    """
    try:
        fraction = exact_number(more, 1000, positive=True)
    except ValueError as error:
        raise InputError(f"more, a fraction such as 0.1, {error}") from None
    check_options(Options(time_limit))
    instance = load_on(instance, datacenter)
    upgrades = upgrades_of(instance, fraction)
    singles = len(upgrades)
    if singles > 1:
        upgrades = [*upgrades, all_of(upgrades)]
    deadline = time.monotonic() + time_limit

    def solved(variant: Instance, seconds: float, start: Result | None = None) -> Result:
        return solve(
            variant, method, time_limit=seconds, workers=workers, seed=seed, start=start, progress=progress
        )

    # Every interval rests on this solve, so it gets a double share.
    base = solved(instance, time_limit * 2 / (len(upgrades) + 2))
    if base.makespan is None:
        binding = pd.DataFrame(columns=_BINDING_COLUMNS)
        gains = pd.DataFrame(columns=_GAIN_COLUMNS)
        return Explanation(base, f"There is no schedule ({base.status}): {base.reason}", binding, gains)
    # The optimum of each upgraded instance lies from its `low` to its `high`.
    origin = first_release(instance)
    low = [origin] * len(upgrades)
    high = [base.makespan] * len(upgrades)
    interrupted = base.stop_reason == "interrupted"
    # The last upgrade holds all others, so its bound holds for them too and may spare their solves.
    for number in reversed(range(len(upgrades))):
        low[number] = low[-1]
        if interrupted or low[number] == high[number]:
            continue
        try:
            upgraded = upgrades[number].apply(instance)
            start = carried_over(base, upgraded)
            share = (deadline - time.monotonic()) / (number + 1)
            result = solved(upgraded, max(_LEAST_SECONDS, share), start if is_optimiser(method) else None)
        except KeyboardInterrupt:
            interrupted = True
            continue
        interrupted = result.stop_reason == "interrupted"
        low[number] = max(low[number], result.lower_bound or 0)
        high[number] = min(r.makespan for r in (start, result) if r.makespan is not None)
        high[-1] = min(high[-1], high[number])
    base_low = max([base.lower_bound or origin, *low])
    if any(bound > makespan for bound, makespan in zip(low, high, strict=True)):
        raise UnsoundResult(f"{instance.name}: an upgraded instance has a bound above a checked schedule")
    rows = [
        (upgrade.name, *_gain(base_low, base.makespan, bound, makespan, origin))
        for upgrade, bound, makespan in zip(upgrades, low, high, strict=True)
    ]
    problem = Problem(instance)
    gains = pd.DataFrame(rows, columns=_GAIN_COLUMNS)
    summary = _summary(problem, base_low, base.makespan, gains, singles)
    if base.rescued:
        summary += " " + rescue_note(base.method, instance.name, base.rescued, len(instance.jobs))
    if interrupted:
        summary += " Interrupted, so some intervals are wider than they need be."
    return Explanation(base, summary, _binding(problem, schedule_of(problem, base.schedule)), gains)


def _gain(base_low: int, base_high: int, low: int, high: int, origin: int) -> tuple[float, ...]:
    """The optimum falls least if it was as low as it can be and stays as high as it can, and conversely.

    A gain is a share of the time since `origin`, the first release.
    """
    least = max(0, base_low - high)
    most = base_high - low
    return low, high, least, most, least / max(1, base_low - origin), most / max(1, base_high - origin)


def _summary(problem: Problem, low: int, high: int, gains: pd.DataFrame, singles: int) -> str:
    said = [f"The optimum is {high:,}." if low == high else f"The optimum lies from {low:,} to {high:,}."]
    unqueued = critical_path(problem) == high
    if unqueued:
        said.append("Releases, predecessors and run times set it, not queueing.")
    if unqueued and singles and not gains.saved_max.any():
        said.append("No upgrade of this size lowers it.")
    elif singles:
        said.append(_verdict(gains, gains.head(singles)))
    return " ".join(said)


def _verdict(gains: pd.DataFrame, alone: pd.DataFrame) -> str:
    best = alone.loc[alone.saved_min.idxmax()]
    if best.saved_min:
        unbeaten = (alone.drop(best.name).makespan_min >= best.makespan_max).all()
        which = "No single upgrade beats" if unbeaten else "The largest proven gain is that of"
        return f"{which} {best.upgrade}, which lowers it by {gap_text(best.gain_min, best.gain_max)}."
    if alone.saved_max.any():
        return "No single upgrade is proven to lower it; more time may narrow the intervals."
    if gains.saved_min.any():
        return "No single upgrade lowers it, but all of them together do."
    return "No single upgrade of this size lowers it; --more tries a larger step."


def _binding(problem: Problem, schedule: Schedule) -> pd.DataFrame:
    """A resource holds up a job that was ready, if it lacked room for that job a tick before its start."""
    holds = holds_of(problem, schedule)
    steps = {resource: load_steps(own) for resource, own in holds.items()}
    held_up: Counter[int] = Counter()
    for job, (start, end, footprint) in enumerate(schedule):
        ready = max([problem.release[job], *(schedule[other].end for other in problem.predecessors[job])])
        if ready < start < end:
            for resource in footprint.uses.keys() & steps.keys():
                times, loads = steps[resource]
                before = loads[bisect_right(times, start - 1)]
                held_up[resource] += before + footprint.uses[resource] > problem.capacity[resource]
    span = max((booking.end for booking in schedule), default=0) - first_release(problem.instance)
    rows = []
    for resource, (_, loads) in steps.items():
        area = sum(hold.amount * (hold.end - hold.start) for hold in holds[resource])
        name = problem.topology.resource_name(resource)
        room = problem.capacity[resource]
        rows.append((name, room / 1000, area / room / span, max(loads) / room, held_up[resource]))
    rows.sort(key=lambda row: (-row[4], -row[2]))
    return pd.DataFrame(rows, columns=_BINDING_COLUMNS)
