from collections.abc import Callable
from statistics import mean
from typing import Any

import ddcopt
from course.checking import expect, given
from course.exercises.common import number, pair
from course.lessons import lesson


def exercise_a(minutes_saved: Callable[..., Any]) -> str:
    for today, upgraded, right in (
        ((50, 80), (10, 20), (30, 70)),
        ((40, 40), (25, 25), (15, 15)),
        ((50, 80), (45, 70), (0, 35)),
    ):
        least, most = pair(minutes_saved(today, upgraded))
        found = f"For {today} today and {upgraded} upgraded you say {least:g} to {most:g}."
        expect(least <= right[0] and most >= right[1], f"{found} Each optimum may lie at either of its ends.")
        expect(least >= 0, f"{found} More hardware never makes the optimum worse.")
        expect((least, most) == right, f"{found} That is true, but {right} is known.")
    return "Only intervals that do not overlap prove a gain."


def exercise_b(priority: Callable[..., Any]) -> str:
    study = lesson(10)

    def without_hindsight(job: ddcopt.Job) -> Any:
        return given(priority(job.replace(work=1, logged_start=None, logged_end=None)))

    keys = {job.name: without_hindsight(job) for job in study.day.jobs}
    yours = study.replay(study.day, order=lambda job: keys[job.name]).waits.mean_delay
    logged = mean(job.logged_start - job.release for job in study.day.jobs)
    found = f"Your mean wait is {yours:.0f} minutes, against {logged:.0f} in the log."
    expect(yours <= logged * 2 / 3, f"{found} Which jobs promise to be out of the way soon?")
    return found


def exercise_c(servers: Any) -> str:
    expect(number(servers) in range(6, 25), "Give a whole number of servers from 6 to 24.")
    study = lesson(10)

    def mean_wait(count: int) -> float:
        return study.replay(study.day.replace(datacenter=study.cluster(count))).waits.mean_delay

    yours = mean_wait(int(servers))
    found = f"With {servers} servers the mean wait is {yours:.0f} minutes."
    expect(yours <= 60, found)
    expect(all(mean_wait(fewer) > 60 for fewer in range(6, int(servers))), f"{found} Fewer would do too.")
    return found
