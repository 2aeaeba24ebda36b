"""`check`: everything about a result that can be verified without a solver."""

from ddcopt.bounds.certificate import verify_certificate
from ddcopt.catalog import load
from ddcopt.files import PathLike
from ddcopt.formats.result_json import read_result
from ddcopt.checking.schedules import check_result
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem


def check(instance: Instance | PathLike, result: Result | PathLike) -> list[str]:
    """Every violation in a result's schedule, status and certificate; an empty list if there is none."""
    instance = load(instance)
    result = result if isinstance(result, Result) else read_result(result)
    violations = check_result(instance, result)
    if result.status == "infeasible" or result.certificate is not None:
        problem = Problem(instance)
        feasible = explain_infeasibility(problem) is None
        if feasible and result.status == "infeasible":
            violations.append("the result says infeasible, but every job has an allowed placement")
        if feasible and result.certificate is not None:
            violations += verify_certificate(problem, result.certificate)
    return violations
