"""The stages of a solve: meet the deadline, minimise the objective, and then the second objective.

Each stage puts one `Question` to the same optimiser, in an inner run.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from fractions import Fraction

from ddcopt.backends.run import Run
from ddcopt.bounds.certificate import AREA, area_certificate
from ddcopt.bounds.fluid import area_bound
from ddcopt.methods.deadlines import deadline_above
from ddcopt.methods.lookup import OPTIMISERS, Method
from ddcopt.objectives import MAKESPAN
from ddcopt.objectives.question import LEAST_MAKESPAN, Question, Transformation, restated
from ddcopt.problem.tables import Schedule

_BEST_MAKESPAN_SHARE = 1 / 3  # of the time, for the makespan from which a deadline such as "5%" counts
_FIRST_OBJECTIVE_SHARE = 2 / 3  # of the time, where there is a second objective


def optimise(run: Run, method: Method) -> None:
    """Answer the run's question with an optimiser."""
    question = run.question
    if question.finish_by is not None and run.schedule is None:
        meet_deadline(run, method)
        if run.schedule is None:
            return
    if question.then is None:
        _minimise(run, method)
        return
    _minimise(run.asking(replace(question, then=None), _FIRST_OBJECTIVE_SHARE), method)
    value = run.best()[1]
    if run.objective is MAKESPAN:
        method.run(run.asking(Question(question.then, finish_by=value)))
    else:
        method.run(
            run.asking(Question(question.then, question.finish_by, limited=question.cost, limit=value))
        )


def _minimise(run: Run, method: Method) -> None:
    """Run the optimiser. A makespan ends with at least the area bound, however little time the LPs had."""
    method.run(run)
    # Offered sooner, it would be rounded up on the optimiser's own clock, and so outgrow its certificate.
    # A run that has no certificate at all is a cold one, whose bound must be its solver's own.
    if run.objective is MAKESPAN and run.certificate is not None:
        bound = area_bound(run.problem)
        run.offer_bound(bound, AREA, area_certificate(bound))


def meet_deadline(run: Run, method: Method, share: float = 1) -> None:
    """Seek any schedule that ends by the run's deadline, or a bound that refutes the deadline."""
    any_will_do = restated(run.problem, run.question, Question(MAKESPAN, target=run.question.finish_by))
    stage = run.inner(replace(any_will_do, schedule_out=None), run.time_left * share)
    if stage.schedule is None or not stage.should_stop():
        _minimise(stage, method)
    run.offer_schedule(stage.best()[0], source=stage.schedule_source)
    if stage.misses_target:
        run.refutation = stage


def set_deadline_above_best(
    run: Run,
    method: Method,
    share: Fraction,
    start: Schedule | None = None,
    checkpoints_of: Callable[[Run], AbstractContextManager[None]] = lambda _: nullcontext(),
) -> None:
    """Minimise the makespan for a while, and set the run's deadline this share above what was found."""
    stage = run.inner(Transformation(run.problem, LEAST_MAKESPAN), run.time_left * _BEST_MAKESPAN_SHARE)
    stage.options = replace(stage.options, gap=0.0)
    stage.progress = run.progress
    if start is not None:
        stage.offer_schedule(start, source="the starting schedule")
    with checkpoints_of(stage):
        _minimise(stage, OPTIMISERS["auto"] if method.is_policy else method)
    schedule, makespan = stage.best()
    finish_by = deadline_above(run.problem.instance, makespan, share)
    run.question = replace(run.question, finish_by=finish_by)
    known = "the least makespan" if stage.lower_bound == makespan else "the best makespan found"
    run.notes.append(f"the deadline {finish_by} is {float(100 * share):g}% above {known}, {makespan}")
    if not method.is_policy:
        run.offer_schedule(schedule, source=stage.schedule_source)
