"""The search for worst cases beside random sampling of the same jobs, for the same CPU time.

    python benchmarks/worst_cases.py                 # under a minute
    python benchmarks/worst_cases.py --seconds 45    # what the search gets of the default time limit

Both rate an instance in the same cheap way, and both figures are proven: sampling's is the highest true ratio
among its five best. The time of the proofs is not counted.
"""

import argparse
import heapq
import time
from collections.abc import Iterator

from measuring import publish

import ddcopt
from ddcopt.comparing.worst_case_search import Candidate, JobSpace, WorstCaseSearch, random_hint, two_racks
from ddcopt.heuristics.lookup import BUILT_IN, find_policy

REPACKINGS = 10
FINALISTS = 5


def sampled(search: WorstCaseSearch, jobs: int) -> Iterator[Candidate]:
    """Independent draws. Each is packed in many orders, or a poor packing would hide a high ratio."""
    best = 1.0
    while True:
        codes = [search.space.draw(search.rng) for _ in range(jobs)]
        packings = ([(code, random_hint(search.rng)) for code in codes] for _ in range(REPACKINGS))
        rated = filter(None, (search.rate(entries, 0.8 * best) for entries in packings))
        candidate = max(rated, key=lambda each: each.ratio, default=Candidate([], 0))
        best = max(best, candidate.ratio)
        yield candidate


def searched(search: WorstCaseSearch, jobs: int) -> Iterator[Candidate]:
    return search.candidates(search.first(jobs))


def proven_ratio(instance: ddcopt.Instance, policy: str) -> float:
    result = ddcopt.solve(instance, policy)
    optimum = ddcopt.solve(instance, "cpsat", workers=1, start=result)
    if optimum.status != "optimal":
        raise SystemExit("an optimum was not proven in time")
    return result.makespan / optimum.makespan


def measure(method, policy: str, options: argparse.Namespace, finalists: int) -> float:
    space, found = JobSpace(two_racks()), []
    end = time.process_time() + options.seconds
    for candidate in method(
        WorstCaseSearch(space, find_policy(policy), None, options.seed, bool), options.jobs
    ):
        found.append(candidate)
        if time.process_time() >= end:
            break
    best = heapq.nlargest(finalists, found, key=lambda candidate: candidate.ratio)
    return max(proven_ratio(space.instance(each.codes), policy) for each in best if each.ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=3, help="CPU seconds for each policy and method")
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    methods = {"The search": (searched, 1), "Random sampling": (sampled, FINALISTS)}
    rows = [
        [name, *(f"{measure(method, policy, options, finalists):.2f}" for policy in BUILT_IN)]
        for name, (method, finalists) in methods.items()
    ]
    publish("worst-cases", [f"{options.jobs} jobs, {options.seconds:g} s", *BUILT_IN], rows)


if __name__ == "__main__":
    main()
