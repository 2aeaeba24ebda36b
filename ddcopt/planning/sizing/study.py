"""`size`: the least hardware on which each method meets a requirement."""

import time
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import pandas as pd

from ddcopt.backends.run import Options, Progress
from ddcopt.backends.signals import stop_signals
from ddcopt.catalog import Source
from ddcopt.comparing.method_list import Methods, is_optimiser, name_methods
from ddcopt.datacenters import DatacenterSource, load_on, warn_of_jobs_left_out
from ddcopt.errors import InputError
from ddcopt.heuristics.orders import OrderChoice
from ddcopt.methods.deadlines import read_deadline
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, available_cores, check_options, solve
from ddcopt.methods.table import MethodChoice, find_method
from ddcopt.objectives import BLOCKING, MAKESPAN
from ddcopt.planning.sizing.dimensions import Dimension, Step, find_dimension
from ddcopt.planning.sizing.pooling import pooled_parts, total_memory, with_all_shares
from ddcopt.planning.sizing.question import Question
from ddcopt.planning.sizing.reading import admission_of, deadline_within, fraction_of
from ddcopt.planning.sizing.requirements import Deadline, Requirement
from ddcopt.planning.sizing.table import size_table
from ddcopt.planning.sizing.turns import Turns
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.simulation.rules import QueueRules

_TODAY_SHARE = 0.2  # of the time, for the makespan on today's hardware
_CURVE_SHARE = 0.25
_CHECKING_SECONDS_PER_JOB = 3e-4  # the last run's schedule is checked after its time is up


def size(
    instance: Source,
    what: str = "memory",
    *,
    finish_by: int | str | None = None,
    within: float | str | None = None,
    no_wait: bool = False,
    blocking: float | str | None = None,
    methods: Methods = None,
    step: Step = None,
    pooling: bool | Iterable[float | str] = False,
    datacenter: DatacenterSource | None = None,
    curve: bool = False,
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    solver: str = "highs",
    order: OrderChoice = "own",
    queue: str = "greedy",
    durations: str = "exact",
    progress: Callable[[Progress], None] | None = None,
) -> pd.DataFrame:
    """The least hardware on which each method meets a requirement. docs/sizing.md explains the columns.

    Give exactly one of `finish_by`, `within`, `no_wait` and `blocking`. Ctrl-C, SIGTERM or SIGHUP returns
    the intervals so far, with `attrs["interrupted"]` set.

    Args:
        what: a kind of pool, "local_memory", "hosts" (in each rack), "racks", "bandwidth" (of every limited
            uplink), or "bandwidth:X" for the uplinks of a kind, of a level of switches or of one node.
        finish_by: the tick by which the last job must end, or a time such as "1h".
        within: the makespan may be this fraction (0.05 or "5%") longer than the best that the methods find
            on today's hardware, counted from the first release.
        no_wait: every job must start at its release.
        blocking: each job starts at its release or is dropped, and at most this fraction may be.
        methods: as for `compare`; by default all policies and "auto".
        step: sizes are multiples of it, such as 32 or "32GB"; by default 1, or for `pooling` 1 GB a host.
        pooling: size the total memory instead, with no pool and with each of these parts of it in the pools.
            True stands for 10%, 25% and 50%.
        datacenter: the hardware to start from, instead of the instance's own.
        curve: spend a quarter of the time on sizes far from the answer, for `reports.plot_size`.
        time_limit: wall seconds for everything.
        workers, seed, solver, order, queue, durations: as for `solve`.
        progress: called before each run, with a line of text as its `activity`.
    """
    options = Options(time_limit, available_cores() if workers is None else workers, seed, solver=solver)
    check_options(options)
    if [finish_by is not None, within is not None, bool(no_wait), blocking is not None].count(True) != 1:
        raise InputError("give exactly one requirement: --finish-by, --within, --no-wait or --blocking")
    today = load_on(instance, datacenter)
    if datacenter is None:
        warn_of_jobs_left_out(today)
    started, instance = time.monotonic(), today
    dimensions: dict[Decimal | None, Dimension]  # by the pooled part of the memory
    if pooling is False:
        dimensions = {None: find_dimension(instance, what, step)}
    elif what != "memory":
        raise InputError(f"pooling sizes the total memory, and cannot size {what!r}")
    else:
        instance = with_all_shares(today)
        dimensions = {part: total_memory(instance, part, step) for part in pooled_parts(pooling)}
    objective = BLOCKING if no_wait or blocking is not None else MAKESPAN
    objective.require_valid(instance)
    choices, rules = name_methods(methods), QueueRules(order, queue, durations, seed)
    chosen = {name: find_method(choice, objective, rules) for name, choice in choices.items()}
    deadline = read_deadline(instance, finish_by)
    if within is not None:
        deadline = Fraction(fraction_of(within, "within", most=1000))
    study, baseline = Turns(started, progress), None
    requirement: Requirement
    with stop_signals():
        if isinstance(deadline, Fraction):
            settings = {"workers": workers, "seed": seed, "solver": solver, "progress": progress}
            settings |= {"order": order, "queue": queue, "durations": durations}
            baseline = _best_today(today, choices, _TODAY_SHARE * time_limit, **settings)
            requirement = deadline_within(deadline, baseline, today)
        elif deadline is not None:
            requirement = Deadline(deadline, f"the last job ends by {deadline:,}")
        else:
            requirement = admission_of(fraction_of(blocking or 0, "blocking", most=1), instance)
        curve = curve and pooling is False
        seconds = time_limit - min(time_limit / 4, _CHECKING_SECONDS_PER_JOB * len(instance.jobs))
        end = started + seconds * (1 - _CURVE_SHARE * curve)
        for part, dimension in dimensions.items():
            question = Question(instance, dimension, requirement, options, end)
            study.add(question, chosen, part, question.time_left / len(dimensions))
        interrupted = baseline is not None and baseline.stop_reason == "interrupted"
        try:
            if baseline is not None:
                study.offer(baseline)
            if not interrupted:
                study.take_turns()
            if curve and not interrupted:
                study.trace_curve(min(started + seconds, time.monotonic() + _CURVE_SHARE * time_limit))
        except KeyboardInterrupt:
            interrupted = True
        with stop_signals(on_stop=lambda: None):
            return size_table(study.entries, today, interrupted)


def _best_today(
    instance: Instance, methods: dict[str, MethodChoice], time_limit: float, **settings: Any
) -> Result:
    """The best result of the methods on today's hardware. An optimiser starts from the policies' best."""
    deadline, best = time.monotonic() + time_limit, None
    for method in sorted(methods.values(), key=is_optimiser):
        seconds = deadline - time.monotonic()
        if best is not None and best.makespan is not None and (seconds <= 0 or best.status == "optimal"):
            break
        start = best if best is not None and best.makespan is not None else None
        seconds = (
            max(seconds, time_limit / 10) if is_optimiser(method) or start else time_limit / _TODAY_SHARE
        )
        result = solve(instance, method, time_limit=seconds, start=start, **settings)
        if start is None or (result.makespan is not None and result.makespan <= (start.makespan or 0)):
            best = result
        assert best is not None
        if result.stop_reason == "interrupted":
            return best.replace(stop_reason="interrupted")
    assert best is not None
    return best
