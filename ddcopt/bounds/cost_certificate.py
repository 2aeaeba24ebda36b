"""The proof of a bound on a sum over the jobs as JSON, and its verification. See docs/objectives.md."""

from collections.abc import Mapping
from typing import Any

from ddcopt.bounds.alone import cost_of_earliest_ends
from ddcopt.objectives.job_cost import JobCost
from ddcopt.problem.tables import Problem


def earliest_ends_certificate(bound: int) -> dict[str, Any]:
    """This bound needs no proof beyond the instance itself."""
    return {"kind": "earliest ends", "bound": bound}


def verify_cost_certificate(
    problem: Problem, cost: JobCost, finish_by: int | None, certificate: Mapping[str, Any]
) -> list[str]:
    """Why the certificate does not prove its bound for this feasible problem; empty if it does."""
    proven = cost_of_earliest_ends(problem, cost)
    if certificate.get("kind") != "earliest ends" or certificate.get("bound") not in range(proven + 1):
        return [f"certificate: it proves only {proven}"]
    return []
