"""`check`: which of a result's claims can be verified without a solver, and which are false."""

from dataclasses import dataclass, field

from ddcopt.bounds.certificate import verify_certificate
from ddcopt.catalog import load
from ddcopt.checking.results import broken_rules
from ddcopt.files import PathLike
from ddcopt.formats.result_json import read_result
from ddcopt.objectives import MAKESPAN
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem


@dataclass
class Audit:
    """A result's claims, as sentences: those that are false, verified, or neither for lack of a proof.

    A result with a violation has nothing verified. `certified_bound` is what its certificate proves,
    and `optimal` says whether the schedule was verified to be optimal.
    """

    violations: list[str] = field(default_factory=list)
    verified: list[str] = field(default_factory=list)
    not_verified: list[str] = field(default_factory=list)
    certified_bound: int | None = None
    optimal: bool = False


def check(instance: Instance | PathLike, result: Result | PathLike, *, strict: bool = False) -> list[str]:
    """Every violation in a result's schedule, status and certificate; an empty list if there is none.

    Args:
        strict: also list each claim that the result holds no proof of, such as a solver's lower bound.
    """
    found = audit(load(instance), result if isinstance(result, Result) else read_result(result))
    return found.violations + [f"not verified: {claim}" for claim in found.not_verified if strict]


def audit(instance: Instance, result: Result) -> Audit:
    """Sort a result's claims into false, verified and not verified."""
    if violations := _violations(instance, result):
        return Audit(violations)
    if result.status == "infeasible":
        return Audit(verified=["the instance is infeasible"])
    found = Audit()
    if result.value is not None:
        figure = (
            f"makespan {result.value}"
            if result.objective == MAKESPAN.name
            else f"{result.value} jobs dropped"
        )
        found.verified.append(f"the schedule is valid, with {figure}")
    if result.certificate is not None:
        kind, found.certified_bound = result.certificate["kind"], result.certificate["bound"]
        found.verified.append(
            f"the certificate ({kind}) proves that no schedule ends before {found.certified_bound}"
        )
    proven = found.certified_bound or 0
    source = result.bound_source or "the tool that wrote the file"
    lacking = f"that rests on {source}, whose proof the file does not hold"
    if result.value == proven:
        found.optimal = True
        found.verified.append("the schedule is optimal")
    elif (result.value_bound or 0) > proven:
        claim = (
            "that it is optimal" if result.status == "optimal" else f"the lower bound {result.value_bound}"
        )
        found.not_verified.append(f"{claim}; {lacking}")
    if result.second_bound:
        found.not_verified.append(f"the bound of {result.second_bound} inter-rack jobs; {lacking}")
    return found


def _violations(instance: Instance, result: Result) -> list[str]:
    violations = broken_rules(instance, result)
    if result.objective != MAKESPAN.name:
        return violations
    if result.status == "infeasible" or result.certificate is not None:
        problem = Problem(instance)
        feasible = explain_infeasibility(problem) is None
        if feasible and result.status == "infeasible":
            violations.append("the result says infeasible, but every job has an allowed placement")
        if result.certificate is not None and feasible:
            violations += verify_certificate(problem, result.certificate)
        elif result.certificate is not None and result.status != "infeasible":
            violations.append("the result has a certificate, but the instance is infeasible")
    return violations
