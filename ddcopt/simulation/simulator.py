"""`simulate`, `steps` and `measure`: the ways into the event loop and its metrics."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ddcopt.catalog import load
from ddcopt.checking.schedules import check_result, check_schedule
from ddcopt.errors import InputError, UnsoundResult, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_result
from ddcopt.heuristics.answers import placement_of
from ddcopt.heuristics.interface import Blocked, GangPlacement, Placement
from ddcopt.heuristics.lookup import PolicyChoice, find_policy
from ddcopt.heuristics.orders import OrderChoice
from ddcopt.heuristics.state import RunState
from ddcopt.heuristics.view import FreeCapacity
from ddcopt.problem.garbage import rare_garbage_collection
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance, Job
from ddcopt.problem.optics import Energy
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem, schedule_of
from ddcopt.simulation.dynamics import Migrator, Resizer, Resizing, Tiering
from ddcopt.simulation.loop import EventLoop
from ddcopt.simulation.report import SETTINGS, Simulation
from ddcopt.simulation.rules import QueueRules
from ddcopt.simulation.running import ChangingJobs, fixed_trace

_ON_BLOCK = ("drop", "wait")


class WaitsForEver(InputError):
    """Some job has no allowed placement, so a queue could never be emptied."""


@dataclass(frozen=True)
class Decision:
    """One answer of a policy. `free` is the live view: it shows this moment until the next step."""

    time: int
    job: Job
    placement: Placement | GangPlacement | None
    cause: str | None  # of blocking, if there is no placement
    rescued: bool  # the placement is not the policy's: it refused the job on an idle data centre
    free: FreeCapacity


@rare_garbage_collection()
def simulate(
    instance: Instance | PathLike,
    policy: PolicyChoice = "risa",
    on_block: str = "drop",
    *,
    energy: Energy | None = None,
    live_congestion: bool = False,
    tiering: Tiering | None = None,
    resizing: Resizing | None = None,
    order: OrderChoice = "own",
    queue: str = "greedy",
    durations: str = "exact",
    seed: int = 0,
) -> Simulation:
    """Run a policy on an instance (or a path, or a bundled name) as its jobs arrive.

    Args:
        policy: a built-in name, "score(max_congestion=0.8)", "FILE.py:NAME", "MODULE:NAME" or a callable.
        on_block: "drop" offers each job once, at its release; "wait" is the queue that `solve` runs.
        energy: the parameters of the energy model.
        live_congestion: take Eq. 8 from the current load, so that running jobs change their speed.
        tiering: move pages between local and pooled memory by watermarks.
        resizing: let running jobs grow and shrink their memory.
        order: the order of the queue: "own" (the policy's), "arrival", "longest", "shortest", "area",
            "critical-path", "due", "random", "FILE.py:NAME", a sort key or a function of (jobs, free).
        queue: "greedy" lets any job pass a blocked one, "fcfs" none, "easy" those that do not delay the
            first, and "conservative" those that delay no waiting job.
        durations: what the order and the policy see of a job's work: "exact", "unknown" or "estimated:F".
        seed: for the random order and the estimates.

    Live congestion, tiering and resizing are outside the exact problem, whose bounds then do not apply.
    """
    instance = load(instance)
    started = time.perf_counter()
    _require_type("energy", energy, Energy)
    rules = QueueRules(order, queue, durations, seed)
    loop = _event_loop(instance, policy, on_block, rules, live_congestion, tiering, resizing)
    loop.run()
    trace = loop.running.trace()
    trace.dropped = loop.dropped
    dynamics = {
        "live_congestion": bool(live_congestion),
        "tiering": tiering and asdict(tiering),
        "resizing": resizing and asdict(resizing),
    }
    outcome = Simulation(
        trace, loop.caller.policy.name, "drop" if loop.drop else "wait", energy or Energy(), dynamics
    )
    faults = [] if any(dynamics.values()) else check_schedule(instance, outcome.schedule, outcome.dropped)
    if faults:
        raise UnsoundResult(f"{outcome.policy} on {instance.name}: " + "; ".join(faults[:5]))
    vars(outcome).update(loop.settings)
    outcome.rescued = len(loop.rescued)
    outcome.decisions = loop.caller.calls
    outcome.decision_seconds = loop.caller.seconds / max(1, loop.caller.calls)
    outcome.seconds = time.perf_counter() - started
    return outcome


def steps(
    instance: Instance | PathLike,
    policy: PolicyChoice = "risa",
    on_block: str = "drop",
    *,
    live_congestion: bool = False,
    tiering: Tiering | None = None,
    resizing: Resizing | None = None,
    order: OrderChoice = "own",
    queue: str = "greedy",
    durations: str = "exact",
    seed: int = 0,
) -> Iterator[Decision]:
    """The run of `simulate`, one decision at a time. Each takes effect when the next is asked for."""
    rules = QueueRules(order, queue, durations, seed)
    loop = _event_loop(
        load(instance), policy, on_block, rules, live_congestion, tiering, resizing, ask_about_all=True
    )
    return _decisions(loop)


def measure(
    instance: Instance | PathLike, result: Result | PathLike, *, energy: Energy | None = None
) -> Simulation:
    """The simulator's metrics for the schedule of any method."""
    instance = load(instance)
    result = result if isinstance(result, Result) else read_result(result)
    _require_type("energy", energy, Energy)
    if result.makespan is None:
        raise InputError(f"there is no schedule to measure: the result is {result.status}")
    if result.dropped:
        raise InputError("the result drops jobs, and only a schedule of all jobs can be measured")
    if faults := check_result(instance, result):
        raise InputError(f"the result is not valid for this instance: {faults[0]}")
    problem = Problem(instance)
    trace = fixed_trace(problem, dict(enumerate(schedule_of(problem, result.schedule))))
    outcome = Simulation(trace, result.method, "wait", energy or Energy())
    for name in SETTINGS:
        setattr(outcome, name, result.options.get(name))
    outcome.rescued = result.rescued
    outcome.seconds = result.seconds
    return outcome


def _decisions(loop: EventLoop) -> Iterator[Decision]:
    for number, answer, rescued in loop.steps():
        placement: Placement | GangPlacement | None = None
        cause = None
        if isinstance(answer, Blocked):
            cause = loop.caller.cause(number, answer)
        else:
            workers = [placement_of(loop.problem, worker) for worker in answer.placements]
            placement = GangPlacement(workers) if answer.workers else workers[0]
        yield Decision(
            loop.ledger.now, loop.problem.jobs[number], placement, cause, rescued, loop.caller.view
        )


def _event_loop(
    instance: Instance,
    choice: PolicyChoice,
    on_block: str,
    rules: QueueRules,
    live_congestion: bool,
    tiering: Tiering | None,
    resizing: Resizing | None,
    ask_about_all: bool = False,
) -> EventLoop:
    _require_type("tiering", tiering, Tiering)
    _require_type("resizing", resizing, Resizing)
    word = str(on_block).strip().lower()
    if word not in _ON_BLOCK:
        raise InputError(f"on_block must be drop or wait, not {on_block!r}" + did_you_mean(word, _ON_BLOCK))
    policy = find_policy(choice)
    problem = Problem(instance)
    if word == "wait" and (reason := explain_infeasibility(problem)):
        raise WaitsForEver(f"the instance is infeasible, so its queue would never empty:\n{reason}")
    running = None
    if live_congestion or tiering or resizing:
        running = ChangingJobs(RunState(problem, bool(live_congestion)))
        if resizing:
            running.mechanisms.append(Resizer(running, resizing))
        if tiering:
            running.mechanisms.append(Migrator(running, tiering))
    return EventLoop(problem, policy, word == "drop", running, ask_about_all, rules)


def _require_type(name: str, value: Any, wanted: type) -> None:
    if value is not None and not isinstance(value, wanted):
        raise InputError(f"{name} must be ddcopt.simulation.{wanted.__name__}(...) or None, not {value!r}")
