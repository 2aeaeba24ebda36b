"""Checking a result under the rules of its own objective."""

from ddcopt.checking.blocking import check_admission
from ddcopt.checking.schedules import check_result, wrong_digest
from ddcopt.checking.values import CHECKED_OBJECTIVES, check_values
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import CUSTOM, Result

_KNOWN = (*CHECKED_OBJECTIVES, "blocking")


def broken_rules(instance: Instance, result: Result) -> list[str]:
    """Every way in which a result is not for this instance, breaks the rules or contradicts itself."""
    if result.objective == CUSTOM and result.constrained:
        return check_values(instance, result)
    if result.objective not in _KNOWN:
        return [f"the objective {result.objective!r} is none of {', '.join(_KNOWN)}"]
    has_more = (result.finish_by, result.then, result.second_value) != (None, None, None)
    if result.objective == "makespan" and not has_more:
        return check_result(instance, result)
    if result.objective != "blocking":
        return check_values(instance, result)
    found = check_admission(instance, result) + wrong_digest(instance, result)
    if result.certificate is not None or has_more:
        found.append("a result for blocking can have no certificate, no deadline and no second objective")
    return found
