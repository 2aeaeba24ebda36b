"""Every installed MILP solver against brute force, and at limits too short for a proof.

python -m benchmarks.milp_solvers [SEEDS]

A model that a maker's size-limited licence refuses is left out. A wrong answer ends in status 1.
"""

import re
import sys
from random import Random

import ddcopt
from ddcopt.backends.milp import installed_solver
from ddcopt.backends.solver_table import SOLVERS
from tests.support.brute_force import solved_random_instance
from tests.support.cases import on_one_pool

SHORT_LIMITS = (0.3, 1.5)


def installed_interfaces() -> list[str]:
    found = set()
    for interface in (name for solver in SOLVERS.values() for name in solver.interfaces):
        try:
            found.add(installed_solver(interface))
        except ddcopt.InputError:
            print(f"{interface} is not installed", file=sys.stderr)
    return sorted(found)


def against_brute_force(solver: str, seeds: int) -> list[bool]:
    """For each solve, whether it proved the optimum, with no schedule or bound from outside the solver."""
    agreed = []
    for seed in range(seeds):
        for method, stretch in (("milp-time", 1), ("milp-flow", 1), ("milp-flow", 1_000_003)):
            instance, optimum = solved_random_instance(seed, stretch=stretch)
            try:
                result = ddcopt.solve(instance, method, solver=solver, workers=1, cold=True)
            except ddcopt.InputError as error:
                if not re.search("size.limit|too many rows", str(error)):
                    raise
                continue
            agreed.append((result.makespan, result.lower_bound) == (optimum, optimum))
    return agreed


def hard_instance() -> ddcopt.Instance:
    """Few variables, but a weak LP."""
    random = Random(4)
    return on_one_pool(20, *((random.randint(10, 60), random.randint(4, 11)) for _ in range(11)))


def main(seeds: int = 20) -> None:
    hard, all_right = hard_instance(), True
    optimum = ddcopt.solve(hard, "cpsat", workers=1)
    assert optimum.status == "optimal" and optimum.makespan is not None
    print(f"The optimum at the short limits is {optimum.makespan}.\n")
    print("| Interface | Optimum proved |", " | ".join(f"After {limit} s" for limit in SHORT_LIMITS), "|")
    print("|---|--:|" + "--:|" * len(SHORT_LIMITS))
    for solver in installed_interfaces():
        agreed = against_brute_force(solver, seeds)
        cells = [solver, f"{sum(agreed)} of {len(agreed)}"]
        for limit in SHORT_LIMITS:
            result = ddcopt.solve(hard, "milp-flow", solver=solver, workers=1, cold=True, time_limit=limit)
            cells.append(f"{result.lower_bound} to {result.makespan} in {result.seconds:.1f} s")
            agreed.append((result.lower_bound or 0) <= optimum.makespan)
        print("|", " | ".join(cells), "|", flush=True)
        all_right &= all(agreed)
    sys.exit(not all_right)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
