from collections.abc import Callable
from typing import Any

import ddcopt
from course.checking import expect, given
from course.exercises.common import job_list, optimum
from course.lessons import lesson


def exercise_a(jobs: Any) -> str:
    jobs = job_list(jobs, most=8)
    plain = all(set(job.demand) == {"cpu"} and not job.release and not job.after for job in jobs)
    expect(plain, "The jobs must demand only cores, and have no release and no predecessors.")
    ours = lesson(7)
    instance = ddcopt.Instance(datacenter=ours.two_racks, jobs=jobs)
    best, makespan = optimum(instance), ddcopt.solve(instance, ours.careful).makespan
    found = f"careful takes {makespan} and the optimum is {best}."
    expect(best and 10 * makespan >= 19 * best, f"{found} What does balancing do to a job of 8 cores?")
    return found


def exercise_b(policy: type) -> str:
    ours = lesson(7)
    free = next(ddcopt.simulation.steps(ours.random_instance(0), "ff")).free
    given(policy().order(list(free.instance.jobs), free))
    means = ours.gaps(ours.FRESH, [ours.careful, policy]).mean()
    before, after = means["careful"], means[policy.__name__]
    found = f"Your mean gap is {after:.1f}%, against {before:.1f}% for careful."
    expect(after <= 0.8 * before, f"{found} Which jobs hurt most when they start last?")
    return found


def exercise_c(one_rack: Callable[..., Any]) -> str:
    count = 0
    for name in ("risa-plain-30-1", "cxl-mixed-30-1"):
        # Under first fit the racks fill unevenly, so that some jobs fit only across them.
        for step in ddcopt.simulation.steps(name, "ff"):
            job, free = step.job, step.free
            answer = given(one_rack(job, free))
            usable = [(pools, r.share) for r in free.requests(job) for pools in r.usable_choices()]
            within = [option for option in usable if len(set(map(free.rack_of, option[0].values()))) == 1]
            where = f"For {job.name} of {name} you answer {answer}"
            if isinstance(answer, ddcopt.heuristics.Placement):
                chosen = (dict(answer.pools), answer.remote_share)
                expect(chosen in usable, f"{where}, which is not usable.")
                expect(chosen in within, f"{where}, which crosses racks.")
            else:
                expect(not within, f"{where}, although one rack can hold it.")
            count += 1
    return f"All {count} answers stay in one rack, and none blocks without need."
