"""What every exact method starts from: a schedule to beat and a bound to reach."""

from ddcopt.backends.run import Run
from ddcopt.bounds.critical_path import earliest_starts
from ddcopt.bounds.ladder import Ladder
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Booking


def warm_start(run: Run) -> Ladder:
    """The best policy's schedule and the LP bounds. Leaves both set, however short the time limit."""
    ladder = start_at_once(run)
    offer_policy_schedules(run, run.time_left / 3)
    if not run.should_stop():
        ladder.area(run.time_left / 4)
    if not run.should_stop():
        ladder.patterns(run.time_left / 6)
    return ladder


def start_at_once(run: Run) -> Ladder:
    """One job after another, and the critical path."""
    problem, placements = run.problem, placements_of(run.problem)
    bookings: dict[int, Booking] = {}
    now = 0
    for job in sorted(problem.topological_order, key=earliest_starts(problem).__getitem__):
        fastest = placements.fastest(job)
        assert fastest is not None
        bookings[job] = problem.book(job, max(now, problem.release[job]), fastest)
        now = bookings[job].end
    run.offer_schedule([bookings[job] for job in range(len(problem.jobs))])
    ladder = Ladder(run)
    ladder.critical_path()
    return ladder
