"""The methods by name. A solver is imported only when its method runs."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from ddcopt.errors import InputError, did_you_mean
from ddcopt.heuristics.lookup import POLICIES
from ddcopt.methods.method import Method
from ddcopt.methods.policies import policy_method
from ddcopt.objectives import MAKESPAN, Objective
from ddcopt.simulation.rules import QueueRules

MethodChoice = str | Callable[..., Any]


def _method(name: str, function: str, *packages: str, **arguments: str) -> Method:
    return Method(name, lambda run: resolve_name(function)(run, **arguments), packages)


_MILPS = ("milp", "milp-time", "milp-flow")
_MODEL = "ddcopt.methods.models:run_model"
OPTIMISERS = {
    method.name: method
    for method in (
        _method("auto", "ddcopt.methods.auto:run_auto", "ortools", "highspy", "numba"),
        _method("search", "ddcopt.methods.search:run_search", "highspy", "numba"),
        _method("cpsat", _MODEL, "ortools", "highspy", method="cpsat"),
        *(_method(name, _MODEL, "pyomo", "highspy", method=name) for name in _MILPS),
    )
}
# Blocking has one MILP, and no search of its own.
_FOR_BLOCKING = {name: OPTIMISERS[name] for name in ("auto", "cpsat")} | dict.fromkeys(
    _MILPS, OPTIMISERS["milp"]
)


def find_method(
    choice: MethodChoice, objective: Objective = MAKESPAN, rules: QueueRules | None = None
) -> Method:
    """The optimiser of this name for the objective, or else the policy under the rules."""
    if isinstance(choice, str):
        name = choice.strip().lower()
        optimisers = _FOR_BLOCKING if objective.drops_jobs else OPTIMISERS
        if name in optimisers:
            return optimisers[name]
        if name in OPTIMISERS:
            raise InputError(
                f"the optimum for {objective.name} is found by {', '.join(optimisers)}, not by {name}"
            )
        if name not in POLICIES and not any(mark in name for mark in (":", "(", ".py")):
            known = [*optimisers, *POLICIES]
            raise InputError(
                f"unknown method {choice!r}: choose from {', '.join(known)}, or FILE.py:FUNCTION"
                + did_you_mean(choice, known)
            )
    return policy_method(choice, rules)
