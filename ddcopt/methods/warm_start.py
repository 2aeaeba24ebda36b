"""What every exact method starts from: a schedule to beat and a bound to reach."""

from ddcopt.backends.run import Run
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Booking


def warm_start(run: Run) -> None:
    """Leaves `run.schedule` and `run.lower_bound` set, however short the time limit."""
    problem, placements = run.problem, placements_of(run.problem)
    bookings: dict[int, Booking] = {}
    now = 0
    for job in problem.topological_order:
        fastest = placements.fastest(job)
        assert fastest is not None
        bookings[job] = problem.book(job, max(now, problem.release[job]), fastest)
        now = bookings[job].end
    run.offer_schedule([bookings[job] for job in range(len(problem.jobs))])
    run.offer_bound(
        max(map(sum, zip(problem.release, placements.least_durations, strict=True)), default=0),
        "critical path",
    )
    offer_policy_schedules(run, run.time_left / 4)
