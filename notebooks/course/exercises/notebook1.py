from collections.abc import Callable
from typing import Any

import pandas as pd

import ddcopt
from course.checking import expect
from course.exercises.common import job_list, number, optimum
from course.lessons import lesson


def exercise_a(stranded_memory: Callable[..., Any]) -> str:
    free = pd.DataFrame({"free": [0, 2, 4, 16], "free_local_memory": [10, 20, 40, 80]}, index=list("ABCD"))
    for min_cores, stranded in ((0, 0), (1, 10), (4, 30), (32, 150)):
        answer = number(stranded_memory(free.copy(), min_cores))
        expect(
            answer == stranded,
            f"With min_cores={min_cores} you count {answer:g} GB, not {stranded}, in\n{free}",
        )
    return "The smaller the smallest job, the less counts as stranded."


def exercise_b(plan: Any) -> str:
    sizes = {"p": (30, 24, 32), "q": (30, 24, 32), "r": (20, 16, 96), "s": (20, 16, 96), "t": (50, 8, 32)}
    jobs = [ddcopt.Job(name=j, work=w, demand={"cpu": c, "memory": m}) for j, (w, c, m) in sizes.items()]
    instance = lesson(1).servers.replace(jobs=jobs)
    expect(isinstance(plan, dict) and set(plan) == set(sizes), f"Give a dict with the keys {list(sizes)}.")
    rows = []
    for job, entry in plan.items():
        is_pair = isinstance(entry, tuple | list) and len(entry) == 2
        is_entry = is_pair and entry[0] in ("A", "B") and isinstance(entry[1], int) and entry[1] >= 0
        expect(is_entry, f"{job} needs a server and a whole second, such as ('A', 0), not {entry!r}.")
        server, start = entry
        rows.append(
            ddcopt.ScheduledJob(job=job, start=start, end=start + sizes[job][0], pools={"cpu": server})
        )
    makespan = max(row.end for row in rows)
    violations = ddcopt.check(instance, ddcopt.Result(status="feasible", makespan=makespan, schedule=rows))
    expect(not violations, f"The checker objects: {'; '.join(violations)}")
    expect(makespan == optimum(instance), f"It is valid and ends at {makespan} s, but a shorter one exists.")
    return f"The solver proves that {makespan} s is optimal."


def exercise_c(jobs: Any) -> str:
    first, jobs = lesson(1), job_list(jobs, most=4)
    servers, pooled = (optimum(site.replace(jobs=jobs)) for site in (first.servers, first.pooled))
    found = f"The optimum is {servers} s on the servers and {pooled} s with the pool."
    expect(servers and 5 * pooled >= 6 * servers, f"{found} What does a job pay for remote memory?")
    return found
