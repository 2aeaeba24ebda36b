"""`size`: the least hardware on which each method meets a requirement."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from decimal import Decimal
from fractions import Fraction

import pandas as pd

from ddcopt.backends.run import Options, Progress
from ddcopt.backends.signals import stop_signals
from ddcopt.catalog import Source
from ddcopt.comparing.checkpoints import Checkpoints
from ddcopt.comparing.instance_runs import Entry, InstanceRuns, entries_of
from ddcopt.comparing.method_list import Methods, is_optimiser, name_methods
from ddcopt.comparing.rule_sets import rule_sets
from ddcopt.comparing.target import Target
from ddcopt.datacenters import DatacenterSource, load_on, warn_of_jobs_left_out
from ddcopt.errors import InputError
from ddcopt.heuristics.orders import OrderChoice
from ddcopt.methods.deadlines import read_deadline
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, available_cores, check_options
from ddcopt.methods.table import find_method
from ddcopt.objectives import BLOCKING, MAKESPAN
from ddcopt.planning.sizing.dimensions import Dimension, Step, find_dimension
from ddcopt.planning.sizing.isolation import isolated_policy
from ddcopt.planning.sizing.pooling import pooled_parts, total_memory, with_all_shares
from ddcopt.planning.sizing.question import HardwareQuestion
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
    isolate: bool = False,
    checkpoint: Callable[[pd.DataFrame], None] | None = None,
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
        isolate: as for `compare`.
        checkpoint: called now and then with the table so far, so that it can be saved.
        progress: called before each run, with a line of text as its `activity`.
    """
    options = Options(time_limit, available_cores() if workers is None else workers, seed, solver=solver)
    check_options(options)
    if [finish_by is not None, within is not None, bool(no_wait), blocking is not None].count(True) != 1:
        raise InputError("give exactly one requirement: --finish-by, --within, --no-wait or --blocking")
    today = load_on(instance, datacenter)
    if datacenter is None:
        warn_of_jobs_left_out(today)
    started = time.monotonic()
    instance = today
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
    rules, *other_rules = rule_sets(order, queue, durations, objective)
    if other_rules:
        raise InputError("size takes one order, one queue and one kind of durations")
    listed = entries_of(name_methods(methods), [rules], objective, isolate)
    deadline = read_deadline(instance, finish_by)
    if within is not None:
        deadline = Fraction(fraction_of(within, "within", most=1000))
    checkpoints = Checkpoints(lambda: checkpoint and checkpoint(size_table(study.entries, today, False)))
    study = Turns(started, progress, checkpoints)
    baseline = None
    requirement: Requirement
    with stop_signals(), ExitStack() as children:
        chosen = {
            entry.name: find_method(entry.method, objective, QueueRules(**rules.keywords, seed=seed))
            if entry.code is None
            else isolated_policy(entry, children)
            for entry in listed
        }
        if isinstance(deadline, Fraction):
            baseline = _best_today(today, listed, options, progress)
            requirement = deadline_within(deadline, baseline, today)
        elif deadline is not None:
            requirement = Deadline(deadline, f"the last job ends by {deadline:,}")
        else:
            requirement = admission_of(fraction_of(blocking or 0, "blocking", most=1), instance)
        curve = curve and pooling is False
        seconds = time_limit - min(time_limit / 4, _CHECKING_SECONDS_PER_JOB * len(instance.jobs))
        end = started + seconds * (1 - _CURVE_SHARE * curve)
        for part, dimension in dimensions.items():
            question = HardwareQuestion(instance, dimension, requirement, options, end)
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
        with stop_signals(on_stop=lambda: None) as stop:
            table = size_table(study.entries, today, interrupted)
            if checkpoint and stop.is_termination:  # the program may end before this returns
                checkpoint(table)
            return table


def _best_today(
    instance: Instance,
    listed: list[Entry],
    options: Options,
    progress: Callable[[Progress], None] | None,
) -> Result:
    """The best result of the methods on today's hardware. An optimiser starts from the policies' best."""
    share = _TODAY_SHARE * options.time_limit
    end = time.monotonic() + share
    settings = {"workers": options.workers, "seed": options.seed}
    runs = InstanceRuns(instance, Target(), settings | {"solver": options.solver}, progress, lambda: None)
    stop_reason = "finished"
    try:
        for entry in sorted(listed, key=lambda entry: is_optimiser(entry.method)):
            if runs.known.under(None).proven:
                break
            if is_optimiser(entry.method):
                runs.run(entry, share=True, time_limit=max(end - time.monotonic(), share / 2))
            elif runs.best_by(None) is None or time.monotonic() < end - share / 2:
                runs.run(entry, time_limit=share)
    except KeyboardInterrupt:
        if runs.best_by(None) is None:
            raise
        stop_reason = "interrupted"
    best = runs.best_by(None)
    if best is None:
        return Result(status="unknown", reason=runs.made[0][1].reason)
    status = "optimal" if runs.known.under(None).proven else "feasible"
    return best.replace(
        status=status, lower_bound=runs.known.under(None).lower_bound, stop_reason=stop_reason
    )
