"""`size`: the least hardware on which each method meets a requirement. models/sizing.md has the proofs."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import partial
from math import ceil, floor
from typing import NamedTuple

import pandas as pd

from ddcopt.backends.run import Options, Progress, Run
from ddcopt.backends.signals import stop_signals
from ddcopt.bounds.critical_path import least_durations
from ddcopt.catalog import Source
from ddcopt.comparing.choices import Criterion, Methods, is_optimiser, name_methods, rule_sets
from ddcopt.comparing.instance_runs import Entry, InstanceRuns, entries_of
from ddcopt.datacenters import DatacenterSource, load_on, warn_of_jobs_left_out
from ddcopt.errors import InputError, MethodRefused, PolicyError
from ddcopt.heuristics.orders import OrderChoice
from ddcopt.methods.checkpoints import Checkpoints, stoppable
from ddcopt.methods.deadlines import deadline_above, read_deadline
from ddcopt.methods.lookup import Method, find_method
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, available_cores, check_options
from ddcopt.objectives import BLOCKING, FLOW, MAKESPAN
from ddcopt.objectives.question import Question, Transformation
from ddcopt.planning.dimensions import Dimension, Step, find_dimension, pools_of, total_memory
from ddcopt.planning.isolation import isolated_policy
from ddcopt.planning.requirement import Limits, Requirement, Wait, fraction_of, ticks_of
from ddcopt.planning.scarcity import placeable_part
from ddcopt.planning.size_searches import Narrowing, Scan, SizeSearch
from ddcopt.planning.size_table import size_table
from ddcopt.planning.sizes import Rows, Sizes, rebooked
from ddcopt.planning.wiring import has_wired_memory, unwired
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import ZERO
from ddcopt.problem.instance import Instance
from ddcopt.problem.rounding import changed_job, with_parts
from ddcopt.problem.tables import Problem, rows_of
from ddcopt.problem.waits import time_text
from ddcopt.simulation.rules import QueueRules

Turn = Callable[[SizeSearch, int], AbstractContextManager[None]]
_LEAST_SECONDS = 1e-3  # to share out, since the turns divide by each budget
_POOLED_PARTS = (0.1, 0.25, 0.5)  # of the total memory, unless the user lists others
# Where the curve's sizes lie in its range. The ends come first, since the time may not reach to all.
_CURVE_POINTS = (0, 1, 1 / 2, 1 / 4, 3 / 4, 1 / 8, 3 / 8, 5 / 8)
# A policy's time as a share of an optimiser's. All policies together get at most as much as one optimiser.
_POLICY_WEIGHT = 0.25
_TODAY_SHARE = 0.2  # of the time, for the makespan on today's hardware
_CURVE_SHARE = 0.25  # of the time, for the sizes far from the answer
_CHECKING_SECONDS_PER_JOB = 3e-4  # the last run's schedule is checked after its time is up


def size(
    instance: Source,
    what: str = "memory",
    *,
    finish_by: int | str | None = None,
    within: float | str | None = None,
    no_wait: bool = False,
    blocking: float | str | None = None,
    mean_wait: Wait = None,
    max_wait: Wait = None,
    methods: Methods = None,
    step: Step = None,
    pooling: bool | Iterable[float | str] = False,
    equal_hosts: bool = False,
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

    Give `no_wait` or `blocking`, or else any of `mean_wait`, `max_wait`, and `finish_by` or `within`. Ctrl-C,
    SIGTERM or SIGHUP returns the intervals so far, with `attrs["interrupted"]` set.

    Args:
        what: a kind of pool, "local_memory", "hosts" (in each rack), "racks", "bandwidth" (of every limited
            uplink), or "bandwidth:X" for the uplinks of a kind, of a level of switches or of one node.
        finish_by: the tick by which the last job must end, or a time such as "1h".
        within: the makespan may be this fraction (0.05 or "5%") longer than the best that the methods find
            on today's hardware, counted from the first release. Where releases differ, so may the mean flow
            time.
        no_wait: every job must start at its release.
        blocking: each job starts at its release or is dropped, and at most this fraction may be.
        mean_wait, max_wait: the most that the jobs may wait on average, and that any may, in ticks or as a
            time such as "10min". Running slower than any size would allow counts as waiting.
        methods: as for `compare`; by default all policies and "auto".
        step: sizes are multiples of it, such as 32 or "32GB"; by default 1, or for `pooling` 1 GB a host.
        pooling: size the total memory instead, with no pool and with each of these parts of it in the pools.
            True stands for 10%, 25% and 50%. Pools that are wired by lists are also sized without those.
        equal_hosts: for `pooling`, the hosts' memory keeps today's proportions.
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
    limits_waits = mean_wait is not None or max_wait is not None
    drops_jobs = no_wait or blocking is not None
    given = [finish_by is not None, within is not None, bool(no_wait), blocking is not None].count(True)
    if given > 1 or (drops_jobs if limits_waits else not given):
        raise InputError(
            "give exactly one requirement: --finish-by, --within, --no-wait or --blocking; "
            "--mean-wait and --max-wait may stand alone, or beside one of the first two"
        )
    if equal_hosts and pooling is False:
        raise InputError("--equal-hosts goes with --pooling")
    today = load_on(instance, datacenter)
    if datacenter is None:
        warn_of_jobs_left_out(today)
    started = time.monotonic()
    instance = today
    if pooling is False:
        dimensions = [find_dimension(instance, what, step)]
    elif what != "memory":
        raise InputError(f"pooling sizes the total memory, and cannot size {what!r}")
    else:
        instance = _with_all_shares(today)
        dimensions = _pooling_dimensions(instance, _pooled_parts(pooling), step, equal_hosts)
    objective = BLOCKING if drops_jobs else MAKESPAN
    objective.require_valid(instance)
    rules, *other_rules = rule_sets(order, queue, durations, objective)
    if other_rules:
        raise InputError("size takes one order, one queue and one kind of durations")
    listed = entries_of(name_methods(methods), [rules], objective, isolate)
    deadline = read_deadline(instance, finish_by)
    if within is not None:
        deadline = Fraction(fraction_of(within, "within", most=1000))
    limits = Limits(
        mean_wait=ticks_of(mean_wait, "--mean-wait", today), max_wait=ticks_of(max_wait, "--max-wait", today)
    )
    waits = {"the mean wait is at most": limits.mean_wait, "no job waits more than": limits.max_wait}
    clauses = [
        f"{words} {time_text(ticks * float(today.tick))}"
        for words, ticks in waits.items()
        if ticks is not None
    ]
    baseline = None
    with stop_signals(), ExitStack() as children:
        chosen = {
            entry.name: find_method(entry.method, objective, QueueRules(**rules.keywords, seed=seed))
            if entry.code is None
            else isolated_policy(entry, children)
            for entry in listed
        }
        curve = curve and pooling is False
        seconds = time_limit - min(time_limit / 4, _CHECKING_SECONDS_PER_JOB * len(today.jobs))
        # This run has no jobs of its own. The runs at each size share its deadline and its interruption.
        whole = Run(Problem(with_parts(today, ())), options, started=started)
        whole.deadline = started + seconds * (1 - _CURVE_SHARE * curve)
        if isinstance(deadline, Fraction):
            baseline = _baseline(today, deadline, listed, chosen, whole, progress)
            limits = limits._replace(deadline=baseline.deadline, total_flow=baseline.total_flow)
            clauses.insert(0, baseline.text)
        elif deadline is not None:
            limits = limits._replace(deadline=deadline)
            clauses.insert(0, f"the last job ends by {deadline:,}")
        elif drops_jobs:
            rate = fraction_of(blocking or 0, "blocking", most=1)
            limits = Limits(most_dropped=int(rate * len(today.jobs)))
            blocked = f"at most {limits.most_dropped:,} of {len(today.jobs):,} jobs are blocked"
            clauses = [f"{blocked} ({float(rate * 100):g}%)" if rate else "no job waits"]
        shortest = _shortest_durations(instance, dimensions)
        requirement = Requirement(instance, limits, shortest, " and ".join(clauses))
        searches: list[SizeSearch] = []
        for dimension in dimensions:
            searches += _searches(
                Sizes(instance, dimension, requirement, whole), chosen, whole.time_left / len(dimensions)
            )

        def table(stopped: bool) -> pd.DataFrame:
            return size_table(searches, today, baseline is not None, stopped or whole.interrupted)

        with stoppable(table, checkpoint) as work, whole.catching_ctrl_c():
            for search in searches:
                if baseline is not None and isinstance(search, Narrowing):
                    search.offer(search.sizes.dimension.present, baseline.rows)
            turn = partial(_turn, progress, work)
            _take_turns(searches, turn)
            if curve:
                whole.deadline = min(started + seconds, time.monotonic() + _CURVE_SHARE * time_limit)
                _trace_curve(searches, turn)
        return work.final


def _shortest_durations(instance: Instance, dimensions: list[Dimension]) -> list[int]:
    """By job, the least at any size. One value for all sizes keeps a wait from rising with the hardware."""
    durations = defaultdict(list)
    most_workers = max((job.workers for job in instance.jobs), default=1)
    for dimension in dimensions:
        # With so many nodes, each worker of a gang has its own copy of the best.
        steps = dimension.present * most_workers if dimension.adds_nodes else dimension.last
        site = dimension.datacenter(min(steps, dimension.last))
        problem = placeable_part(Problem(with_parts(instance, instance.jobs, site)))
        for job, ticks in zip(problem.jobs, least_durations(problem), strict=True):
            durations[job.name].append(ticks)
    return [min(durations[job.name], default=ceil(job.work)) for job in instance.jobs]


def _pooling_dimensions(
    instance: Instance, parts: list[Decimal], step: Step, equal_hosts: bool
) -> list[Dimension]:
    """One for each pooled part and, if pools are wired, one more without the wiring for each part above 0."""
    dimensions = [total_memory(instance, part, step, equal_hosts) for part in parts]
    if has_wired_memory(instance.datacenter):
        shared = instance.replace(datacenter=unwired(instance.datacenter))
        dimensions += [
            replace(total_memory(shared, part, step, equal_hosts), is_unwired=True) for part in parts[1:]
        ]
    return dimensions


def _pooled_parts(pooling: bool | float | Iterable[float | str]) -> list[Decimal]:
    """The parts of the memory to put into pools, rising from 0."""
    given: Iterable[float | str] = _POOLED_PARTS
    if pooling is not True:
        given = pooling if isinstance(pooling, Iterable) and not isinstance(pooling, str) else [pooling]
    parts = sorted({ZERO, *(fraction_of(part, "the pooled part", most=1) for part in given)})
    if len(parts) < 2:
        raise InputError("pooling needs a pooled part of the memory above 0, such as 0.25")
    return parts


def _with_all_shares(instance: Instance) -> Instance:
    """An instance whose jobs may run without a pool, and with one. Raises `InputError` if it has no pool."""
    site = instance.datacenter
    for kind in ("cpu", "memory"):
        if not pools_of(site, kind):
            raise InputError(
                f"{instance.name}: pooling needs hosts and a memory pool, and there is no {kind} pool; "
                "give a data centre that has both (--datacenter), where the pool may have any capacity"
            )
    if 0 in site.remote_shares and any(site.remote_shares):
        return instance
    shares = sorted({*site.remote_shares, *Datacenter().remote_shares})
    return instance.replace(datacenter=site.replace(remote_shares=shares))


class _Baseline(NamedTuple):
    """The limits that `within` sets, in words too, and a schedule on today's hardware that keeps them."""

    deadline: int
    total_flow: int | None
    text: str
    rows: Rows


def _baseline(
    today: Instance,
    slowdown: Fraction,
    listed: list[Entry],
    methods: dict[str, Method],
    whole: Run,
    progress: Callable[[Progress], None] | None,
) -> _Baseline:
    """The best makespan on today's hardware and, where releases differ, the best flow by the deadline."""
    has_arrivals = len({job.release for job in today.jobs}) > 1
    share = _TODAY_SHARE * whole.options.time_limit
    end = time.monotonic() + share
    runs = _runs_today(today, listed, whole, share / (1 + has_arrivals), progress)
    best = runs.in_time()[0]
    deadline = deadline_above(today, best.makespan, slowdown)
    within = f"within {float(slowdown * 100):g}% of today's"
    known = "optimum" if runs.known.under(None).proven else "best known makespan"
    text = f"the last job ends by {deadline:,} ({within} {known}, {best.makespan:,})"
    if not has_arrivals:
        return _Baseline(deadline, None, text, best.result.schedule)
    problem = Problem(with_parts(today, (changed_job(job, weight=1) for job in today.jobs)))
    run = whole.inner(Transformation(problem, Question(FLOW, deadline)), end - time.monotonic())
    for each in runs.in_time(deadline):
        run.offer_schedule(rebooked(problem, each.result.schedule))
    with whole.catching_ctrl_c():
        for method in methods.values():
            if not method.is_policy and not run.should_stop():
                with suppress(MethodRefused):
                    method.run(run)
    schedule, flow = run.best()
    most = floor(flow * (1 + slowdown))
    limit, reached = (time_text(total / len(schedule) * float(today.tick)) for total in (most, flow))
    known = "optimum" if run.lower_bound == flow else "best known"
    text += f" and the mean flow time is at most {limit} ({within} {known}, {reached})"
    return _Baseline(deadline, most, text, rows_of(problem, schedule))


def _runs_today(
    instance: Instance,
    listed: list[Entry],
    whole: Run,
    share: float,
    progress: Callable[[Progress], None] | None,
) -> InstanceRuns:
    """Spend `share` seconds on today's hardware. An optimiser starts from the policies' best."""
    options = whole.options
    end = time.monotonic() + share
    settings = {"workers": options.workers, "seed": options.seed, "solver": options.solver}
    runs = InstanceRuns(instance, Criterion(), settings, progress, lambda: None)
    try:
        for entry in sorted(listed, key=lambda entry: is_optimiser(entry.method)):
            if runs.known.under(None).proven:
                break
            if is_optimiser(entry.method):
                runs.run(entry, time_limit=max(end - time.monotonic(), share / 2))
            elif not runs.in_time() or time.monotonic() < end - share / 2:
                runs.run(entry, time_limit=share)
    except KeyboardInterrupt:
        if not runs.in_time():
            raise
        whole.interrupt()
    if not runs.in_time():
        raise InputError(
            f"{instance.name}: --within needs a schedule on today's hardware, but: {runs.made[0][1].reason}"
        )
    return runs


def _searches(sizes: Sizes, methods: dict[str, Method], seconds: float) -> list[SizeSearch]:
    """A search for each method. They share about `seconds`."""
    policies = sum(method.is_policy for method in methods.values())
    weight = min(_POLICY_WEIGHT, 1 / max(1, policies))
    budget = max(seconds, _LEAST_SECONDS) / (len(methods) - policies + policies * weight)
    optimisers = {
        name: Narrowing(sizes, name, method, budget)
        for name, method in methods.items()
        if not method.is_policy
    }
    return [
        optimisers.get(name) or Scan(sizes, name, method, budget * weight, [*optimisers.values()])
        for name, method in methods.items()
    ]


def _take_turns(searches: list[SizeSearch], turn: Turn) -> None:
    """The method that has had least of its budget runs next. The optimisers begin, for their bounds."""
    whole = searches[0].sizes.whole
    work = {search: search.steps() for search in sorted(searches, key=lambda search: search.method.is_policy)}
    next_size = {search: next(steps, None) for search, steps in work.items()}
    while next_size and not whole.should_stop():
        search = min(next_size, key=lambda search: search.seconds / search.budget)
        size = next_size.pop(search)
        if size is not None:
            with turn(search, size):
                next_size[search] = next(work[search], None)


def _trace_curve(searches: list[SizeSearch], turn: Turn) -> None:
    """Run every method at a few sizes on both sides of the answers."""
    whole = searches[0].sizes.whole
    dimension = searches[0].sizes.dimension
    found = [search.best.steps for search in searches if search.best] or [dimension.present]
    least = min(found)
    most = max(found)
    towards_today = min(dimension.present, 3 * most) if most else dimension.present
    largest = min(dimension.last, max(1.3 * most, most + 3, towards_today))
    smallest = max(dimension.first, min(0.6 * least, least - 3))
    sizes = dict.fromkeys(round(smallest + part * (largest - smallest)) for part in _CURVE_POINTS)
    optimisers = sum(not search.method.is_policy for search in searches)
    for number, steps in enumerate(sizes):
        seconds = whole.time_left / (len(sizes) - number) / (1 + optimisers)
        for search in searches:
            if search.failure is None and not whole.should_stop():
                with turn(search, steps):
                    search.try_size(steps, seconds)


@contextmanager
def _turn(
    progress: Callable[[Progress], None] | None, work: Checkpoints, search: SizeSearch, steps: int
) -> Iterator[None]:
    """Show, time and save one run. A method that fails keeps what it has, and the others go on."""
    began = time.monotonic()
    dimension = search.sizes.dimension
    low = search.low
    best = search.best
    if progress is not None:
        part = "" if dimension.pooled is None else f", {dimension.pooled:.0%} pooled"
        part += " without the wiring" * dimension.is_unwired
        known = "" if best is None else f", at most {dimension.text(best.steps)}"
        activity = (
            f"{search.name}{part}: at least {dimension.text(low)}{known}; trying {dimension.text(steps)}"
        )
        progress(Progress(search.sizes.whole.seconds, None, None, activity))
    try:
        yield
    except (MethodRefused, PolicyError) as error:
        search.failure = f"at {dimension.text(steps)}: {error}"
    finally:
        search.seconds += time.monotonic() - began
    if search.low != low or search.best is not best:
        work.note_change()
    work.catch_up()
