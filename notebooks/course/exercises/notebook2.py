from collections.abc import Callable
from typing import Any

import ddcopt
from course.checking import expect, given
from course.exercises.common import number
from course.lessons import lesson

_SHARES = (0, 0.25, 0.5, 0.75, 1)


def exercise_a(alpha_of: Callable[..., Any]) -> str:
    latency = lesson(2).latency
    for ns in (85, 120, 160, 190):
        alpha = number(alpha_of(ns))
        expect(abs(latency(alpha) - ns) < 0.1, f"Your α = {alpha:g} gives {latency(alpha):g} ns, not {ns}.")
    return "Eq. 3 turns each of your answers back into its latency."


def exercise_b(largest_share: Callable[..., Any]) -> str:
    rack = lesson(2).rack
    cases = [(0.2, 0.8, 0, 100), (0.5, 0.6, 0.25, 190), (0.3, 0.7, 0, 200), (0.2, 0.9, 0.5, 150)]
    for h, p, congestion, limit in (*cases, (0.2, 0.8, 0.5, 90), (0.2, 0.8, 0, 80)):
        answer = given(largest_share(h, p, congestion, limit))
        job = _job("j", work=1, hot_share=h, hot_access=p, max_latency=limit)
        allowed = [s for s in _SHARES if _makespan(rack(background=200 * congestion, remote_shares=[s]), job)]
        expect(
            answer == max(allowed, default=None),
            f"For h={h}, p={p}, congestion={congestion} and limit={limit} you say {answer}, "
            f"and ddcopt allows the shares {allowed}.",
        )
    return "ddcopt allows the same shares."


def exercise_c(break_even_congestion: Callable[..., Any]) -> str:
    rack = lesson(2).rack
    for work, sensitivity in ((4000, 100), (1500, 200), (9000, 120)):
        congestion = number(break_even_congestion(work, sensitivity))
        case = f"For work={work} and sensitivity={sensitivity} you say {congestion:.3f}"
        expect(0 <= congestion <= 1, f"{case}, but here the answer lies between 0 and 1.")
        jobs = [_job(name, work=work, sensitivity=sensitivity) for name in "ab"]
        apart, together = (
            _makespan(rack(128, 128, round(200 * congestion, 3), remote_shares=[s]), *jobs) for s in (0, 0.5)
        )
        expect(abs(apart - together) <= 2, f"{case}. There, apart takes {apart} s and together {together} s.")
    return "At your congestion the two plans take equally long."


def _job(name: str, **fields: float) -> ddcopt.Job:
    return ddcopt.Job(name=name, demand={"cpu": 1, "memory": 128}, **fields)


def _makespan(site: ddcopt.Datacenter, *jobs: ddcopt.Job) -> int | None:
    return ddcopt.solve(ddcopt.Instance(datacenter=site, jobs=jobs), "ff").makespan
