import random
from collections.abc import Callable
from typing import Any

import ddcopt
from course.checking import expect, given
from course.exercises.common import pair
from course.lessons import lesson
from course.racks import nth_decision
from ddcopt.heuristics import Blocked, Placement


def exercise_a(choice: Any) -> str:
    pools = nth_decision(lesson(5).instance, "nulb", 9).placement.pools
    expect(
        isinstance(choice, dict) and set(choice) == set(pools), "Give a dict with the keys cpu and memory."
    )
    expect(
        choice["memory"] == pools["memory"], "The scarcest kind takes its first pool with room, in any rack."
    )
    expect(choice["cpu"] == pools["cpu"], "The memory pool is right. Of equally near pools, the first wins.")
    return "That is what nulb does."


def exercise_b(best_fit: Callable[..., Any]) -> str:
    draw, arrivals, count = random.Random(1), lesson(5).arrivals, 0
    for _ in range(5):
        instance = arrivals([(draw.randint(1, 12), draw.randint(1, 24)) for _ in range(14)])
        for decision in ddcopt.simulation.steps(instance, "bf"):
            answer = given(best_fit(decision.job, decision.free))
            expect(isinstance(answer, Placement | Blocked), f"Return request.answer(...), not {answer!r}.")
            wanted = decision.placement or Blocked(decision.cause)
            free = decision.free.to_frame().set_index("pool").free.to_dict()
            expect(
                answer == wanted,
                f"For {dict(decision.job.demand)} with {free} free, you answer {answer} and bf {wanted}.",
            )
            count += 1
    return f"All {count} decisions agree with bf."


def exercise_c(sizes: Any) -> str:
    expect(isinstance(sizes, list | tuple) and 1 <= len(sizes) <= 12, "Give a list of 1 to 12 pairs.")
    instance = lesson(5).arrivals([pair(size) for size in sizes])
    ff, risa = (ddcopt.simulate(instance, policy).admitted for policy in ("ff", "risa"))
    found = f"ff admits {ff} and risa {risa}."
    expect(ff > risa, f"{found} What do small VMs in every rack do to a VM that needs a whole pool?")
    return found
