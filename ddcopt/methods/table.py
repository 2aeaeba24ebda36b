"""The methods by name. A solver is imported only when its method runs."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from ddcopt.errors import InputError, did_you_mean
from ddcopt.methods.method import Method
from ddcopt.methods.policies import POLICY_NAMES, policy_method

MethodChoice = str | Callable[..., Any]


def _method(name: str, function: str, *packages: str) -> Method:
    return Method(name, lambda run: resolve_name(function)(run), packages)


OPTIMISERS = {
    method.name: method
    for method in (
        _method("auto", "ddcopt.methods.auto:run_auto", "ortools", "highspy", "numba"),
        _method("search", "ddcopt.methods.search:run_search", "highspy", "numba"),
        _method("cpsat", "ddcopt.methods.cpsat:run_cpsat", "ortools", "highspy"),
        _method("milp", "ddcopt.methods.milp:run_milp", "pyomo", "highspy"),
        _method("milp-time", "ddcopt.methods.milp:run_milp_time", "pyomo", "highspy"),
        _method("milp-flow", "ddcopt.methods.milp:run_milp_flow", "pyomo", "highspy"),
    )
}


def find_method(choice: MethodChoice) -> Method:
    if isinstance(choice, str):
        if (name := choice.strip().lower()) in OPTIMISERS:
            return OPTIMISERS[name]
        if name not in POLICY_NAMES and not any(mark in name for mark in (":", "(", ".py")):
            known = [*OPTIMISERS, *POLICY_NAMES]
            raise InputError(
                f"unknown method {choice!r}: choose from {', '.join(known)}, or FILE.py:FUNCTION"
                + did_you_mean(choice, known)
            )
    return policy_method(choice)
