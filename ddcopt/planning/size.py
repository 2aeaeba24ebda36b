"""`size`: the least hardware on which each method meets a requirement. models/sizing.md has the proofs."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from decimal import Decimal
from fractions import Fraction
from functools import partial

import pandas as pd

from ddcopt.backends.run import Options, Progress, Run
from ddcopt.backends.signals import stop_signals
from ddcopt.catalog import Source
from ddcopt.comparing.choices import Criterion, Methods, is_optimiser, name_methods, rule_sets
from ddcopt.comparing.instance_runs import Entry, InstanceRuns, entries_of
from ddcopt.datacenters import DatacenterSource, load_on, warn_of_jobs_left_out
from ddcopt.errors import InputError, MethodRefused, PolicyError
from ddcopt.formats.quantities import FRACTION, quantity
from ddcopt.heuristics.orders import OrderChoice
from ddcopt.methods.checkpoints import Checkpoints, stoppable
from ddcopt.methods.deadlines import deadline_above, read_deadline
from ddcopt.methods.lookup import Method, find_method
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, available_cores, check_options
from ddcopt.objectives import BLOCKING, MAKESPAN
from ddcopt.objectives.question import Question
from ddcopt.planning.dimensions import Step, find_dimension, pools_of, total_memory
from ddcopt.planning.isolation import isolated_policy
from ddcopt.planning.size_searches import Narrowing, Scan, SizeSearch
from ddcopt.planning.size_table import size_table
from ddcopt.planning.sizes import Requirement, Sizes
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import ZERO, exact_number
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.problem.rounding import with_parts
from ddcopt.problem.tables import Problem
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
    if pooling is False:
        dimensions = [find_dimension(instance, what, step)]
    elif what != "memory":
        raise InputError(f"pooling sizes the total memory, and cannot size {what!r}")
    else:
        instance = _with_all_shares(today)
        dimensions = [total_memory(instance, part, step) for part in _pooled_parts(pooling)]
    objective = BLOCKING if no_wait or blocking is not None else MAKESPAN
    objective.require_valid(instance)
    rules, *other_rules = rule_sets(order, queue, durations, objective)
    if other_rules:
        raise InputError("size takes one order, one queue and one kind of durations")
    listed = entries_of(name_methods(methods), [rules], objective, isolate)
    deadline = read_deadline(instance, finish_by)
    if within is not None:
        deadline = Fraction(_fraction_of(within, "within", most=1000))
    baseline = None
    with stop_signals(), ExitStack() as children:
        chosen = {
            entry.name: find_method(entry.method, objective, QueueRules(**rules.keywords, seed=seed))
            if entry.code is None
            else isolated_policy(entry, children)
            for entry in listed
        }
        if isinstance(deadline, Fraction):
            baseline = _best_today(today, listed, options, progress)
            requirement = _deadline_within(deadline, baseline, today)
        elif deadline is not None:
            requirement = Requirement(Question(target=deadline), f"the last job ends by {deadline:,}")
        else:
            requirement = _blocking_within(_fraction_of(blocking or 0, "blocking", most=1), len(today.jobs))
        curve = curve and pooling is False
        seconds = time_limit - min(time_limit / 4, _CHECKING_SECONDS_PER_JOB * len(today.jobs))
        # This run has no jobs of its own. The runs at each size share its deadline and its interruption.
        whole = Run(Problem(with_parts(today, ())), options, started=started)
        whole.deadline = started + seconds * (1 - _CURVE_SHARE * curve)
        if baseline is not None and baseline.stop_reason == "interrupted":
            whole.interrupt()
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
                    search.offer(search.sizes.dimension.present, baseline.schedule)
            turn = partial(_turn, progress, work)
            _take_turns(searches, turn)
            if curve:
                whole.deadline = min(started + seconds, time.monotonic() + _CURVE_SHARE * time_limit)
                _trace_curve(searches, turn)
        return work.final


def _fraction_of(given: float | str, option: str, most: int) -> Decimal:
    """A fraction such as 0.05 or "5%"."""
    try:
        return exact_number(quantity(given, FRACTION) if isinstance(given, str) else given, most)
    except ValueError as error:
        raise InputError(f"{option} is a fraction such as 0.05 or 5%, and {given!r} {error}") from None


def _deadline_within(slowdown: Fraction, today: Result, instance: Instance) -> Requirement:
    """The deadline that lies this much above the makespan on today's hardware."""
    assert today.makespan is not None
    tick = deadline_above(instance, today.makespan, slowdown)
    best = "optimum" if today.status == "optimal" else "best known makespan"
    words = f"within {float(slowdown * 100):g}% of today's {best}, {today.makespan:,}"
    return Requirement(Question(target=tick), f"the last job ends by {tick:,} ({words})")


def _blocking_within(rate: Decimal, jobs: int) -> Requirement:
    """Each job starts at its release, but for at most this fraction of them, which never run."""
    most = int(rate * jobs)
    text = f"at most {most:,} of {jobs:,} jobs are blocked ({float(rate * 100):g}%)"
    return Requirement(Question(BLOCKING, target=most), text if rate else "no job waits")


def _pooled_parts(pooling: bool | float | Iterable[float | str]) -> list[Decimal]:
    """The parts of the memory to put into pools, rising from 0."""
    given: Iterable[float | str] = _POOLED_PARTS
    if pooling is not True:
        given = pooling if isinstance(pooling, Iterable) and not isinstance(pooling, str) else [pooling]
    parts = sorted({ZERO, *(_fraction_of(part, "the pooled part", most=1) for part in given)})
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


def _best_today(
    instance: Instance,
    listed: list[Entry],
    options: Options,
    progress: Callable[[Progress], None] | None,
) -> Result:
    """The best result of the methods on today's hardware. An optimiser starts from the policies' best."""
    share = _TODAY_SHARE * options.time_limit
    end = time.monotonic() + share
    settings = {"workers": options.workers, "seed": options.seed, "solver": options.solver}
    runs = InstanceRuns(instance, Criterion(), settings, progress, lambda: None)
    stop_reason = "finished"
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
        stop_reason = "interrupted"
    if not runs.in_time():
        raise InputError(
            f"{instance.name}: --within needs a schedule on today's hardware, but: {runs.made[0][1].reason}"
        )
    status = "optimal" if runs.known.under(None).proven else "feasible"
    return runs.in_time()[0].result.replace(status=status, stop_reason=stop_reason)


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
