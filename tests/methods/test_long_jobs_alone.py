"""The schedule of the long jobs alone is a suggestion, and must leave the run as it was."""

from ddcopt.methods.long_jobs import schedule_alone
from tests.support.cases import on_one_pool
from tests.support.runs import new_run


def test_the_long_jobs_are_scheduled_without_the_others_and_the_run_learns_nothing():
    instance = on_one_pool(2, (50, 2), (3000, 1), (70, 2), (2000, 1), (1000, 1))
    first, long, *others = instance.jobs
    run = new_run(instance.replace(jobs=[first, long.replace(after=[first.name]), *others]))
    bookings = schedule_alone(run, [3, 1, 4], seconds=600)
    assert {job: booking.end - booking.start for job, booking in bookings.items()} == {
        1: 3000,
        3: 2000,
        4: 1000,
    }
    assert max(booking.end for booking in bookings.values()) == 3000
    assert (run.schedule, run.lower_bound) == (None, None)
