"""The order of work in a solve: meet the deadline, minimise the objective, and then the second objective."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from fractions import Fraction

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.exact.cpsat.proving import Prover
from ddcopt.exact.cpsat.solving import solve_within
from ddcopt.methods.deadlines import deadline_above
from ddcopt.methods.for_goals import minimise_goal
from ddcopt.methods.method import Method
from ddcopt.methods.own_clock import clock_of
from ddcopt.methods.stage import MakespanStage, Stage
from ddcopt.methods.table import OPTIMISERS
from ddcopt.methods.warm_start import warm_start
from ddcopt.objectives import MAKESPAN
from ddcopt.objectives.goal import Goal
from ddcopt.problem.schedule import Schedule, makespan_of

_BEST_MAKESPAN_SHARE = 1 / 3
_DIRECT_QUESTION_SHARE = 1 / 4
_FIRST_OBJECTIVE_SHARE = 2 / 3


def set_deadline_above_best(
    run: Run,
    method: Method,
    share: Fraction,
    start: Schedule | None,
    checkpoints_of: Callable[[Run], AbstractContextManager[None]] = lambda _: nullcontext(),
) -> None:
    """Minimise the makespan for a while, and set the run's deadline this share above what was found."""
    aside = Run(run.problem, replace(run.options, gap=0.0), run.progress, run.started)
    aside.deadline = run.deadline
    aside.notes = run.notes
    stage = MakespanStage(aside, _BEST_MAKESPAN_SHARE, aside.offer_bound)
    if start is not None:
        stage.offer_schedule(start, source="the starting schedule")
    with aside.catching_ctrl_c(), checkpoints_of(aside):
        (OPTIMISERS["auto"] if method.is_policy else method).run(stage)
    schedule, makespan = stage.best()
    run.finish_by = deadline_above(run.problem.instance, makespan, share)
    run.interrupted |= aside.interrupted
    run.add_stats(aside.stats)
    known = "the least makespan" if stage.lower_bound == makespan else "the best makespan found"
    run.notes.append(f"the deadline {run.finish_by} is {float(100 * share):g}% above {known}, {makespan}")
    if not method.is_policy:
        run.offer_schedule(schedule, source=stage.schedule_source)


def run_in_stages(run: Run, method: Method) -> None:
    """Minimise the run's objectives under its deadline, with an optimiser."""
    share = 1 if run.then is None else _FIRST_OBJECTIVE_SHARE
    if run.objective is MAKESPAN:
        minimise_makespan(run, method, MakespanStage(run, share, run.offer_bound))
    elif run.schedule is None:
        minimise_makespan(run, method, MakespanStage(run, 1, any_will_do=True))
    if (
        run.objective is MAKESPAN
        and run.schedule is None
        and run.refutation is None
        and not run.should_stop()
    ):
        minimise_makespan(run, method, MakespanStage(run, 1, run.offer_bound, any_will_do=True))
    if run.schedule is None:
        return
    if run.objective is not MAKESPAN:
        goal = Goal(run.objective.cost, run.finish_by)
        _minimise(run, method, Stage(run, run.objective, goal, share, run.offer_bound))
    if run.then is not None:
        value = run.best()[1]
        if run.objective is MAKESPAN:
            goal = Goal(run.then.cost, value)
        else:
            goal = Goal(run.then.cost, run.finish_by, run.objective.cost, value)
        _minimise(run, method, Stage(run, run.then, goal, 1, lambda bound, *_: run.offer_second_bound(bound)))


def _minimise(run: Run, method: Method, stage: Stage) -> None:
    stage.offer_schedule(run.best()[0], source=run.schedule_source)
    minimise_goal(stage, method.name)
    stage.finish()


def minimise_makespan(run: Run, method: Method, stage: MakespanStage) -> None:
    """Run the method in the stage, and tell the run whether its deadline was met, missed or refuted."""
    if run.schedule is not None:
        stage.offer_schedule(run.schedule, source=run.schedule_source)
    elif run.too_late is not None:
        stage.offer_schedule(run.too_late, source="the starting schedule")
    is_small = len(run.problem.jobs) <= PARAMETERS.most_jobs_to_try
    if method.name == "auto" and is_small and run.finish_by is not None and not stage.is_met:
        _ask_for_the_deadline(stage, run.finish_by)
    if stage.schedule is None or not stage.should_stop():
        method.run(stage)
    stage.finish()
    if stage.is_refuted:
        run.refutation = stage
    elif stage.schedule is not None and not stage.is_met:
        run.too_late = min(filter(None, (run.too_late, stage.schedule)), key=makespan_of)


def _ask_for_the_deadline(stage: MakespanStage, finish_by: int) -> None:
    """CP-SAT settles one horizon far sooner than it finds the least makespan."""
    bounds = warm_start(stage)
    if bounds.prepare() and not stage.is_met and Prover(bounds).is_quick_to_build():
        clock = clock_of(bounds.run)
        stage.announce("CP-SAT")
        solve_within(
            bounds.run,
            Prover(bounds).prices,
            (finish_by - clock.origin) // clock.unit,
            seconds=stage.time_left * _DIRECT_QUESTION_SHARE,
            workers=stage.options.workers,
            outdated=lambda _: stage.is_met,
        )
