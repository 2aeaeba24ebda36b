"""`check`: everything about a result that can be verified without a solver."""

from ddcopt.catalog import load
from ddcopt.files import PathLike
from ddcopt.formats.result_json import read_result
from ddcopt.problem.checker import check_result
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result


def check(instance: Instance | PathLike, result: Result | PathLike) -> list[str]:
    """Every violation in a result's schedule, status and certificate; an empty list if there is none."""
    return check_result(load(instance), result if isinstance(result, Result) else read_result(result))
