"""Checking a result under the rules of its own objective."""

from ddcopt.checking.blocking import check_admission
from ddcopt.checking.schedules import check_result, wrong_digest
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result

_CHECKERS = {"makespan": check_result, "blocking": check_admission}


def broken_rules(instance: Instance, result: Result) -> list[str]:
    """Every way in which a result is not for this instance, breaks the rules or contradicts itself."""
    if result.objective not in _CHECKERS:
        return [f"the objective {result.objective!r} is none of {', '.join(_CHECKERS)}"]
    found = _CHECKERS[result.objective](instance, result)
    if result.objective != "makespan":
        found += wrong_digest(instance, result)
        if result.certificate is not None:
            found.append("only a bound on the makespan can have a certificate")
    return found
