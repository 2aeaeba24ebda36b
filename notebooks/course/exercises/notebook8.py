from collections.abc import Callable
from typing import Any

import ddcopt
from course.checking import expect, given
from course.exercises.common import number, pair
from course.lessons import lesson

_FRACTIONS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)


def exercise_a(lost_core_seconds: Callable[..., Any]) -> str:
    sizes = {"kept": (8, 100), "wide": (6, 50), "long": (1, 900)}
    jobs = [ddcopt.Job(name=name, work=work, demand={"cpu": cores}) for name, (cores, work) in sizes.items()]
    for cores, lost in ((8, 1200 / 2000), (9, 300 / 2000), (16, 0)):
        site = ddcopt.Datacenter(pools=[ddcopt.Pool(name="host", kind="cpu", capacity=cores)])
        outcome = ddcopt.simulate(ddcopt.Instance(datacenter=site, jobs=jobs), "ff")
        answer = number(lost_core_seconds(outcome))
        expect(
            abs(answer - lost) < 1e-6,
            f"Of the (cores, work) {sizes}, {list(outcome.dropped)} are rejected. "
            f"You say {answer:g}, not {lost:g}.",
        )
    return "Now try it on the notebook's runs, beside their blocking."


def exercise_b(fraction: Any) -> str:
    expect(number(fraction) in _FRACTIONS, "Give one of the five fractions.")
    study = lesson(8)
    day = study.import_day(0)
    rejected = {f: study.run(day, study.design(1536, f, hosts=16)).blocking for f in _FRACTIONS}
    enough = [f for f in _FRACTIONS if rejected[f] <= min(rejected.values()) + 0.01]
    found = f"That pool rejects {rejected[fraction]:.1%}, and the best {min(rejected.values()):.1%}."
    expect(fraction in enough, found)
    expect(fraction == enough[0], f"{found} A smaller pool is good enough too.")
    return found


def exercise_c(with_promise: Callable[..., Any]) -> str:
    local = lesson(8).LOCAL
    for work, sensitivity in ((3000, 6), (9000, 2), (600, 0.5), (600, 0)):
        job = ddcopt.Job(name="vm", work=work, sensitivity=sensitivity, demand={"cpu": 2, "memory": 8})
        answer = given(with_promise(job))
        same = isinstance(answer, ddcopt.Job) and answer.replace(max_latency=None) == job
        expect(same, "Return the same job, with only its max_latency changed.")
        if not sensitivity:
            expect(answer.max_latency is None, "A job without sensitivity needs no limit.")
            continue
        expect(answer.max_latency is not None, "A sensitive job needs a limit.")
        slowdown = (work + sensitivity * float(answer.max_latency)) / (work + sensitivity * local) - 1
        expect(
            0.0295 <= slowdown <= 0.030001,
            f"At your limit, a job of work {work} and sensitivity {sensitivity} is {slowdown:.2%} slower "
            f"than with local memory, at {local} ns.",
        )
    return "At each limit the slowdown is 3%."


def exercise_d(order: Any) -> str:
    total, link = pair(order)
    expect(0 < total <= 8192 and total % 64 == 0, "Give the memory as a multiple of 64 GB, up to 8,192.")
    expect(0 < link <= 4096 and link % 32 == 0, "Give the link as a multiple of 32 Gb/s, up to 4,096.")
    study = lesson(8)
    day = study.with_traffic("0d..1d", hosts=16)

    def rejected(gb: float, gbps: float | None) -> float:
        site = study.design(gb, 0.25, hosts=16)
        *hosts, pool = site.pools
        return study.run(day, site.replace(pools=[*hosts, pool.replace(bandwidth=gbps)])).blocking

    found = f"On that rack best fit rejects {rejected(total, link):.1%}."
    expect(rejected(total, link) <= 0.05, found)
    less_memory = (rejected(gb, None) for gb in range(int(total) - 64, 0, -64))
    expect(all(share > 0.05 for share in less_memory), f"{found} Less memory would do too.")
    narrower = (rejected(total, gbps) for gbps in range(int(link) - 32, 0, -32))
    expect(all(share > 0.05 for share in narrower), f"{found} A narrower link would do too.")
    return found
