"""Which of a result's claims can be verified without a solver, and which are false.

`check` reports them. A solve that starts from a user's result takes only what it can verify again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ddcopt.backends.run import Run
from ddcopt.bounds.certificate import verify_certificate
from ddcopt.checking.schedules import check_claims, check_result, check_schedule, energy_of
from ddcopt.datacenters import DatacenterSource, load_on
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_result
from ddcopt.objectives import BLOCKING, MAKESPAN, find_objective
from ddcopt.objectives.question import Question
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import CUSTOM, Result
from ddcopt.problem.tables import Problem, Schedule, schedule_of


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


def check(
    instance: Instance | PathLike,
    result: Result | PathLike,
    *,
    strict: bool = False,
    datacenter: DatacenterSource | None = None,
) -> list[str]:
    """Every violation in a result's schedule, status and certificate; an empty list if there is none.

    Args:
        strict: also list each claim that the result holds no proof of, such as a solver's lower bound.
        datacenter: the hardware that `solve` was given, if it was not the instance's own.
    """
    found = audit(
        load_on(instance, datacenter), result if isinstance(result, Result) else read_result(result)
    )
    return found.violations + [f"not verified: {claim}" for claim in found.not_verified if strict]


def audit(instance: Instance, result: Result) -> Audit:
    """Sort a result's claims into false, verified and not verified."""
    if violations := _violations(instance, result):
        return Audit(violations)
    found = Audit()
    if result.value is not None:
        found.verified.append(f"the schedule is valid, with {_figures(result)}")
    if result.constrained:
        found.not_verified += _constrained_claims(result)
        return found
    if result.certificate is not None:
        kind = result.certificate["kind"]
        found.certified_bound = result.certificate["bound"]
        claim = (
            "ends before"
            if _bounds_makespan(result)
            else f"in time has a lower {result.objective} value than"
        )
        found.verified.append(
            f"the certificate ({kind}) proves that no schedule {claim} {found.certified_bound}"
        )
    proven = found.certified_bound or 0
    source = result.bound_source or "the tool that wrote the file"
    lacking = f"that rests on {source}, whose proof the file does not hold"
    if result.status == "infeasible":
        if result.finish_by is None or explain_infeasibility(Problem(instance)) is not None:
            return Audit(verified=["the instance is infeasible"])
        if proven > result.finish_by:
            found.verified.append(f"no schedule meets the deadline {result.finish_by}")
        else:
            found.not_verified.append(f"that no schedule meets the deadline {result.finish_by}; {lacking}")
        return found
    if result.value == proven:
        found.optimal = not result.second_value
        found.verified.append(
            "the schedule is optimal" + ("" if found.optimal else f" for {result.objective}")
        )
    elif (result.value_bound or 0) > proven:
        claim = (
            "that it is optimal" if result.status == "optimal" else f"the lower bound {result.value_bound}"
        )
        found.not_verified.append(f"{claim}; {lacking}")
    if result.then is not None and result.second_bound:
        found.not_verified.append(
            f"the bound {result.second_bound} for {result.then}; the file holds no proof of a second bound"
        )
    elif result.second_bound:
        found.not_verified.append(f"the bound of {result.second_bound} inter-rack jobs; {lacking}")
    if result.objective != MAKESPAN.name and result.lower_bound:
        found.not_verified.append(f"the bound {result.lower_bound} on the makespan; {lacking}")
    return found


def starting_schedule(run: Run, start: Result) -> Schedule:
    """The start's schedule. Raises InputError unless it is valid for the run's instance."""
    if (start.objective == BLOCKING.name) != run.objective.drops_jobs:
        raise InputError(f"the starting schedule is for {start.objective}, not for {run.objective.name}")
    if start.status in ("infeasible", "unknown"):
        raise InputError(f"the starting result has no schedule: its status is {start.status}")
    if run.objective.drops_jobs:
        violations = check_claims(run.problem.instance, start)
    else:
        violations = check_schedule(run.problem.instance, start.schedule)
    if violations:
        raise InputError(f"the starting schedule is not valid for this instance: {violations[0]}")
    return schedule_of(run.problem, start.schedule)


def offer_certified_bound(run: Run, start: Result) -> None:
    """Give the run the bound of the start's certificate, if that holds for its instance and its deadline."""
    certificate = start.certificate
    if certificate is None:
        return
    # A bound on the makespan can also refute a deadline that the start misses.
    if start.objective == MAKESPAN.name and (run.objective is MAKESPAN or run.too_late is not None):
        bounded = run if run.objective is MAKESPAN else Run(run.problem, run.options)
    elif start.objective == run.objective.name and run.objective.cost is not None:
        bounded = run
    else:
        return
    if faults := verify_certificate(run.problem, certificate, bounded.question):
        if start.finish_by == run.question.finish_by:  # under another deadline, that is to be expected
            run.notes.append(f"the bound of the starting result was not used: {faults[0]}")
        return
    bounded.offer_bound(certificate["bound"], certificate["kind"], certificate)
    finish_by = run.question.finish_by
    if bounded.objective is MAKESPAN and finish_by is not None and certificate["bound"] > finish_by:
        run.refutation = bounded


def _constrained_claims(result: Result) -> Iterator[str]:
    """A valid schedule is one of the plain instance too. All other claims are about the user's model."""
    scope = "under side constraints that the file does not hold"
    if result.value is not None:
        yield "that the schedule keeps its side constraints; the file does not hold them"
        if result.objective == CUSTOM:
            yield f"the value {result.value}; the file does not hold its objective"
    if result.status == "infeasible":
        yield f"that there is no schedule {scope}; the instance itself may have one"
    elif result.value_bound is not None:
        yield (
            f"the bound {result.value_bound}, which is claimed only {scope}, and not for the instance itself"
        )


def _figures(result: Result) -> str:
    if result.objective == CUSTOM:
        return f"makespan {result.makespan}"
    if result.objective == BLOCKING.name:
        return f"{result.value} jobs dropped"
    figures = f"{result.objective} {result.value}"
    if result.then is not None:
        figures += f" and {result.then} {result.second_value}"
    return figures if result.finish_by is None else f"{figures}, and it ends by {result.finish_by}"


def _bounds_makespan(result: Result) -> bool:
    """Whether the result's certificate is about the makespan, as that of a refuted deadline is."""
    return result.objective == MAKESPAN.name or result.status == "infeasible"


def _violations(instance: Instance, result: Result) -> list[str]:
    violations = check_result(instance, result)
    if result.objective == BLOCKING.name or (violations and result.objective != MAKESPAN.name):
        return violations
    if result.constrained:
        if result.certificate is not None:
            violations.append("a constrained result can have no certificate")
    elif result.status == "infeasible" or result.certificate is not None:
        problem = Problem(instance)
        feasible = explain_infeasibility(problem) is None
        is_refuted = result.finish_by is not None and (result.lower_bound or 0) > result.finish_by
        if feasible and result.status == "infeasible" and not is_refuted:
            violations.append(
                "the result says infeasible, but every job has an allowed placement"
                + ("" if result.finish_by is None else " and no bound lies beyond the deadline")
            )
        if result.certificate is not None and feasible:
            objective = (
                MAKESPAN if _bounds_makespan(result) else find_objective(result.objective, energy_of(result))
            )
            violations += verify_certificate(
                problem, result.certificate, Question(objective, result.finish_by)
            )
        elif result.certificate is not None and result.status != "infeasible":
            violations.append("the result has a certificate, but the instance is infeasible")
    return violations
