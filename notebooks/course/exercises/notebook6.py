import statistics
from collections.abc import Callable
from math import sqrt
from typing import Any

from scipy import stats

import ddcopt
from course.checking import expect
from course.exercises.common import number, optimum, pair


def exercise_a(gap_interval: Callable[..., Any]) -> str:
    for case, interval in (
        ((150, [140, 120, 125], [80, 100, 90]), (0.25, 0.5)),
        ((120, [100], [100, 60]), (0.2, 0.2)),
        ((110, [130, 125], [100]), (0, 0.1)),
    ):
        answer = pair(gap_interval(*case))
        right = all(abs(ours - theirs) < 1e-9 for ours, theirs in zip(interval, answer, strict=True))
        expect(right, f"For z, makespans, bounds = {case} you say {answer}, and it is {interval}.")
    return "The interval shrinks to a point when a schedule meets a bound."


def exercise_b(core_area_bound: Callable[..., Any]) -> str:
    for speeds, sizes, perfect in (
        ((1, 1), [(4, 6), (4, 6), (8, 2), (8, 4)], True),
        ((2, 1), [(8, 12), (4, 6), (4, 6)], True),
        ((1, 3), [(5, 7), (5, 7), (6, 2)], False),
    ):
        pools = [ddcopt.Pool(name=f"p{n}", kind="cpu", capacity=8, speed=s) for n, s in enumerate(speeds)]
        jobs = [ddcopt.Job(name=f"j{n}", work=w, demand={"cpu": c}) for n, (c, w) in enumerate(sizes)]
        instance = ddcopt.Instance(datacenter=ddcopt.Datacenter(pools=pools), jobs=jobs)
        bound, best = number(core_area_bound(instance)), optimum(instance)
        found = f"For (cores, work) {sizes} on 8-core pools of speeds {speeds} you say {bound:g}"
        expect(bound <= best, f"{found}, but a schedule of {best} exists. That is no bound.")
        expect(bound == best or not perfect, f"{found}. That is valid, but the area proves {best}.")
    return "It is sound on these instances, and tight where the jobs pack perfectly."


def exercise_c(instances_needed: Callable[..., Any]) -> str:
    for differences, margin in (([4, -2, 9, 1, 3], 5), ([4, -2, 9, 1, 3], 1), ([30, -12, 8], 6)):
        n = number(instances_needed(list(differences), margin))
        expect(n >= 2 and n == int(n), f"Give a whole number from 2 up, not {n:g}.")
        spread = statistics.stdev(differences)
        at_n, before = (stats.t.interval(0.95, k - 1, scale=spread / sqrt(k))[1] for k in (n, n - 1))
        found = f"For {differences} and a margin of {margin}, your {n:g} instances give ±{at_n:.3f}."
        expect(at_n <= margin, f"{found} Use Student's t and the sample's standard deviation.")
        expect(n == 2 or before > margin, f"{found} Fewer would do.")
    return "Each of your answers is the least that is enough."
