from collections.abc import Callable
from typing import Any

from course.checking import expect, given
from course.exercises.common import pair


def exercise_a(efficient: Callable[..., Any]) -> str:
    for schedules, front in (
        ([(10, 90), (20, 50), (25, 60), (40, 20)], [(10, 90), (20, 50), (40, 20)]),
        ([(30, 50), (20, 50), (20, 70)], [(20, 50)]),
        ([(15, 40), (15, 40), (12, 45)], [(12, 45), (15, 40)]),
    ):
        answer = sorted({pair(point) for point in given(efficient(list(schedules)))})
        hint = "A schedule is beaten by one that ties with it in one figure and is better in the other."
        expect(answer == front, f"Of {schedules} you keep {answer}, and the efficient are {front}. {hint}")
    return "Each that is left is the best under some deadline."


def exercise_b(interval: Callable[..., Any]) -> str:
    schedules, bounds = [(10, 90), (20, 50), (40, 20)], [(10, 80), (25, 45), (60, 18)]
    for deadline, right in ((10, (80, 90)), (19, (45, 90)), (20, (45, 50)), (30, (18, 50)), (70, (0, 20))):
        low, high = pair(interval(deadline, list(schedules), list(bounds)))
        found = f"With the schedules {schedules} and the bounds {bounds}, for the deadline {deadline} you say"
        expect(low <= right[0], f"{found} at least {low:g}. A bound does not hold under a later deadline.")
        expect(high >= right[1], f"{found} at most {high:g}. No schedule that meets the deadline shows that.")
        expect((low, high) == right, f"{found} {low:g} to {high:g}. That is true, but {right} is known.")
    return "That is the band that `plot_frontier` draws."


def exercise_c(missed: Callable[..., Any]) -> str:
    for front, right in (
        ([(10, 90), (20, 80), (30, 20)], [(20, 80)]),
        ([(10, 90), (20, 40), (30, 20)], []),
        ([(10, 100), (20, 70), (30, 60), (31, 10), (60, 5)], [(20, 70), (30, 60)]),
    ):
        answer = sorted({pair(point) for point in given(missed(list(front)))})
        hint = "Look for the points above a straight line between any two others."
        expect(answer == right, f"For {front} you say {answer}, and it is {right}. {hint}")
    return "A weighted sum finds only the corners of the convex hull. Deadlines find every point."
