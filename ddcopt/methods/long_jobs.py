"""A schedule of the long jobs alone. Where those decide, the short ones only distract the search."""

from ddcopt.backends.run import Run
from ddcopt.methods.search import search_from_start
from ddcopt.methods.warm_start import bounds_of, start_at_once
from ddcopt.objectives.question import LEAST_MAKESPAN, Transformation
from ddcopt.problem.rounding import changed_job, with_parts
from ddcopt.problem.tables import Booking, Problem


def schedule_alone(run: Run, jobs: list[int], seconds: float) -> dict[int, Booking]:
    """Bookings of these jobs, as the search finds them without the other jobs and without precedence.

    They are only a suggestion, so neither a schedule nor a bound goes to the run.
    """
    problem = run.problem
    free_jobs = (changed_job(problem.jobs[job], after=()) for job in jobs)
    alone = run.inner(
        Transformation(Problem(with_parts(problem.instance, free_jobs)), LEAST_MAKESPAN), seconds
    )
    search_from_start(bounds_of(start_at_once(alone)))
    bookings = zip(jobs, alone.best()[0], strict=True)
    return {job: problem.rebook(job, booking.start, booking) for job, booking in bookings}
