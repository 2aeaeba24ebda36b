"""`explain`: what holds an objective back, and what each upgrade would gain, as proven intervals."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Decimal
from functools import partial, reduce

import pandas as pd

from ddcopt.backends.run import Options, Progress
from ddcopt.bounds.critical_path import critical_path
from ddcopt.catalog import Source
from ddcopt.comparing.choices import is_optimiser
from ddcopt.comparing.gaps import gap_text, span_text
from ddcopt.comparing.statistics import rescue_note
from ddcopt.datacenters import DatacenterSource, load_on
from ddcopt.errors import UnsoundResult
from ddcopt.methods.checkpoints import stoppable
from ddcopt.methods.deadlines import Deadline
from ddcopt.methods.lookup import MethodChoice
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, check_options, solve
from ddcopt.objectives import FLOW, MAKESPAN, find_objective
from ddcopt.objectives.makespan import first_release
from ddcopt.objectives.objective import Objective
from ddcopt.planning.dimensions import pools_of, with_values
from ddcopt.planning.sizes import rebooked
from ddcopt.planning.wiring import has_wired_memory, unwired
from ddcopt.problem.datacenter import Node
from ddcopt.problem.fields import THOUSANDTH, ZERO, require_number
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_AMOUNT
from ddcopt.problem.result import Result
from ddcopt.problem.rounding import changed_job
from ddcopt.problem.tables import Problem, Schedule, makespan_of, rows_of, schedule_of
from ddcopt.problem.timeline import Timeline, holds_of
from ddcopt.problem.topology import in_kind_order
from ddcopt.problem.waits import MEANS, mean_name, mean_text

# A change to an instance that only allows more placements or shortens jobs, so that no schedule is lost.
Upgrade = Callable[[Instance], Instance]
_BINDING_COLUMNS = ["resource", "capacity", "mean_use", "peak_use", "jobs_held_up"]
_ALL = "all of these"
_LEAST_SECONDS = 0.05  # for one solve


@dataclass(frozen=True, eq=False)
class Explanation:
    """What `explain` finds. docs/hardware.md explains the columns."""

    result: Result  # of the instance as it is
    summary: str
    binding: pd.DataFrame  # as seen in that result's schedule
    gains: pd.DataFrame  # proven for the optimum

    def gains_as_text(self) -> pd.DataFrame:
        """The `gains` as they are printed. An objective on waiting is given as a mean over the jobs."""
        base = self.result
        titles = ["optimum", "ticks saved" if base.objective == MAKESPAN.name else "saved"]
        if base.waits and base.objective in MEANS:
            titles = [mean_name(base.objective, base.waits.weighted), "saved per job"]
        origin = base.waits.undelayed_flow if base.waits and base.objective == FLOW.name else 0
        rows = [
            (name, _value_text(base, low, high), _value_text(base, least, most, origin), gap_text(*rest[:2]))
            for name, low, high, least, most, *rest in self.gains.itertuples(index=False)
        ]
        return pd.DataFrame(rows, columns=["upgrade", *titles, "gain"])

    def __repr__(self) -> str:
        shown = self.binding.head(8).round(3), self.gains_as_text()
        tables = [table.to_string(index=False) for table in shown if len(table)]
        return "\n\n".join([*tables, self.summary])


def explain(
    instance: Source,
    *,
    more: float = 0.1,
    objective: str = "makespan",
    finish_by: Deadline = None,
    method: MethodChoice = "auto",
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
    datacenter: DatacenterSource | None = None,
) -> Explanation:
    """Solve the instance, then again with more of each kind, more bandwidth and no latency limits.

    `more` is the fraction added. `time_limit` is shared among all the solves. With `datacenter`, the jobs
    run on that hardware instead of their own. `objective` and `finish_by` are as for `solve`; a deadline
    such as "5%" is set on the hardware as it is, and holds for every upgrade.
    Ctrl-C, SIGTERM or SIGHUP keeps what is proven.
    """
    fraction = require_number("more, a fraction such as 0.1,", more, 1000, positive=True)
    check_options(Options(time_limit))
    instance = load_on(instance, datacenter)
    upgrades = upgrades_of(instance, fraction)
    names = list(upgrades)
    deadline = time.monotonic() + time_limit
    minimised = find_objective(objective)
    solved = partial(solve, method=method, objective=objective, workers=workers, seed=seed, progress=progress)
    # Every interval rests on this solve, so it gets a double share.
    base = solved(instance, time_limit=time_limit * 2 / (len(names) + 2), finish_by=finish_by)
    value = base.value
    columns = _gain_columns(minimised)
    if value is None:
        empty = (pd.DataFrame(columns=columns) for columns in (_BINDING_COLUMNS, columns))
        return Explanation(base, f"There is no schedule ({base.status}): {base.reason}", *empty)
    # No value on any hardware is below the `floor`. A gain is a share of what lies above the `origin`.
    floor = first_release(instance) if minimised is MAKESPAN else 0
    origin = base.waits.undelayed_flow if base.waits and minimised is FLOW else floor
    # The optimum of each upgraded instance lies from its `low` to its `high`. The last upgrade holds all
    # the others, so it is solved first: its bound holds for them too, and may spare their solves.
    low = [floor] * len(names)
    high = [value] * len(names)
    result = base
    unsolved = 0
    with stoppable(lambda stopped: stopped or result.stop_reason == "interrupted", None) as work:
        for number in reversed(range(len(names))):
            if result.stop_reason == "interrupted" or low[-1] == high[number]:
                continue
            if number < len(names) - 1 and time.monotonic() >= deadline:
                unsolved += 1  # even the shortest solve has to check two whole schedules
                continue
            upgraded = Problem(upgrades[names[number]](instance))
            # The same starts and placements hold after an upgrade, where wider links can end jobs earlier.
            carried = rebooked(upgraded, base.schedule)
            start = None
            if is_optimiser(method) and not minimised.drops_jobs:
                rows = rows_of(upgraded, carried)
                start = Result(status="feasible", makespan=makespan_of(carried), schedule=rows)
            seconds = max(_LEAST_SECONDS, (deadline - time.monotonic()) / (number + 1))
            result = solved(upgraded.instance, time_limit=seconds, start=start, finish_by=base.finish_by)
            low[number] = result.value_bound or floor
            values = minimised.value(upgraded, carried), result.value
            high[number] = min(each for each in values if each is not None)
            high[-1] = min(high)
    base_low = max([base.value_bound or 0, origin, *low])
    table = []
    for name, own_bound, best in zip(names, low, high, strict=True):
        bound = max(own_bound, low[-1], floor)
        if bound > best:
            raise UnsoundResult(f"{instance.name}: an upgraded instance has a bound above a checked schedule")
        # The optimum falls least if it was as low as it can be and stays as high as it can, and conversely.
        least = max(0, base_low - best)
        most = value - bound
        # An upgrade that shortens jobs can save more than all of the delay.
        gain = min(1.0, least / max(1, base_low - origin)), min(1.0, most / max(1, value - origin))
        table.append((name, bound, best, least, most, *gain))
    problem = Problem(instance)
    gains = pd.DataFrame(table, columns=columns)
    if base.waits and minimised.name in MEANS:
        means = gains[columns[1:3]].map(partial(base.waits.mean_of, minimised.name))
        gains[["mean_min", "mean_max"]] = means
    summary = _optimum_sentence(base, base_low, value)
    is_unqueued = minimised is MAKESPAN and critical_path(problem) == value
    if is_unqueued:
        summary += " Releases, predecessors and run times set it, not queueing."
    if names:
        summary += " " + _verdict(
            gains.set_axis(["upgrade", "low", "high", *gains.columns[3:]], axis=1), is_unqueued
        )
    for note in minimised.notes(problem, base.finish_by is not None):
        summary += f" Note: {note}."
    if base.rescued:
        summary += " " + rescue_note(base.method, instance.name, base.rescued, len(instance.jobs))
    if unsolved:
        summary += f" The time ran out before {unsolved} of the {len(names)} upgrades were solved."
    if work.final:
        summary += " Interrupted, so some intervals are wider than they need be."
    return Explanation(base, summary, _binding(problem, schedule_of(problem, base.schedule)), gains)


def upgrades_of(instance: Instance, more: Decimal) -> dict[str, Upgrade]:
    """By name, the upgrades by the fraction `more` that can matter to the jobs, and then all at once."""
    site = instance.datacenter
    upgrades: dict[str, Upgrade] = {}

    def enlarge(name: str, field: str, nodes: Sequence[Node]) -> None:
        larger = {
            node.name: min(Decimal(MAX_AMOUNT), (amount * (1 + more)).quantize(THOUSANDTH, ROUND_FLOOR))
            for node in nodes
            if (amount := getattr(node, field))
        }
        if larger:
            upgrades[f"+{(more * 100).normalize():f}% {name}"] = lambda before: before.replace(
                datacenter=with_values(before.datacenter, field, larger)
            )

    for kind in in_kind_order(kind for job in instance.jobs for kind in job.demand):
        if kind == "memory":
            enlarge("local memory", "local_memory", site.pools)
        enlarge("pooled memory" if kind == "memory" else kind, "capacity", pools_of(site, kind))
    nodes = (*site.pools, *site.switches)
    gangs = [job for job in instance.jobs if job.workers > 1]
    if (
        any(job.bandwidth for job in instance.jobs)
        or any(gang.traffic for gang in gangs)
        or any(node.background for node in nodes)
    ):
        enlarge("bandwidth", "bandwidth", nodes)
    if any(job.max_latency is not None for job in instance.jobs):
        upgrades["no latency limits"] = partial(_with_all_jobs, max_latency=None)
    if any(gang.cross_rack_slowdown for gang in gangs):
        upgrades["no slowdown across racks"] = partial(_with_all_jobs, cross_rack_slowdown=ZERO)
    if has_wired_memory(site):
        upgrades["memory pools wired to all"] = lambda before: before.replace(
            datacenter=unwired(before.datacenter)
        )
    if len(upgrades) < 2:
        return upgrades
    return upgrades | {_ALL: partial(reduce, lambda before, upgrade: upgrade(before), upgrades.values())}


def _with_all_jobs(instance: Instance, **fields: Decimal | None) -> Instance:
    return instance.replace(jobs=[changed_job(job, **fields) for job in instance.jobs])


def _gain_columns(objective: Objective) -> list[str]:
    figures = ("makespan" if objective is MAKESPAN else "value", "saved", "gain")
    return ["upgrade", *(f"{figure}_{end}" for figure in figures for end in ("min", "max"))]


def _value_text(base: Result, low: int, high: int, origin: int = 0) -> str:
    """Values above the origin, as the mean that they stand for if there is one."""
    if base.waits is None or base.objective not in MEANS:
        return span_text(low, high, ",")
    means = (base.waits.mean_of(base.objective, origin + value) for value in (low, high))
    return mean_text(base.objective, next(means), next(means), base.waits.tick)


def _optimum_sentence(base: Result, low: int, high: int) -> str:
    subject = "The optimum" if base.objective == MAKESPAN.name else f"The optimum of {base.objective}"
    if base.waits and base.objective in MEANS:
        subject = f"The least possible {mean_name(base.objective, base.waits.weighted)}"
    if base.finish_by is not None:
        subject += f" by tick {base.finish_by:,}"
    return f"{subject} {'lies from' if low < high else 'is'} {_value_text(base, low, high)}."


def _verdict(gains: pd.DataFrame, is_unqueued: bool) -> str:
    if is_unqueued and not gains.saved_max.any():
        return "No upgrade of this size lowers it."
    alone = gains[gains.upgrade != _ALL]
    best = alone.loc[alone.saved_min.idxmax()]
    if best.saved_min:
        unbeaten = (alone.drop(best.name).low >= best.high).all()
        which = "No single upgrade beats" if unbeaten else "The largest proven gain is that of"
        return f"{which} {best.upgrade}, which lowers it by {gap_text(best.gain_min, best.gain_max)}."
    if alone.saved_max.any():
        return "No single upgrade is proven to lower it; more time may narrow the intervals."
    if gains.saved_min.any():
        return "No single upgrade lowers it, but all of them together do."
    return "No single upgrade of this size lowers it; --more tries a larger step."


def _binding(problem: Problem, schedule: Schedule) -> pd.DataFrame:
    """A resource holds up a job that was ready, if it lacked room for that job a tick before its start."""
    ready = [
        max([release, *(schedule[other].end for other in earlier)])
        for release, earlier in zip(problem.release, problem.predecessors, strict=True)
    ]
    span = first_release(problem.instance), makespan_of(schedule)
    rows = []
    for resource, holds in holds_of(problem, schedule).items():
        load = Timeline(hold[1:] for hold in holds)
        room = problem.capacity[resource]
        held_up = sum(
            ready[job] < start and load.at(start - 1) + amount > room for job, start, _, amount in holds
        )
        name = problem.topology.resource_name(resource)
        rows.append((name, room / 1000, load.mean(*span) / room, load.peak / room, held_up))
    table = pd.DataFrame(rows, columns=_BINDING_COLUMNS)
    return table.sort_values(["jobs_held_up", "mean_use"], ascending=False, ignore_index=True)
