"""What a user chooses for a table: its methods, the rules of their queues, and what they are judged by."""

import re
from collections.abc import Iterable

from ddcopt.comparing.target import Target
from ddcopt.errors import InputError
from ddcopt.heuristics.lookup import POLICIES
from ddcopt.methods.policies import POLICY_NAMES
from ddcopt.methods.table import OPTIMISERS, MethodChoice

Methods = MethodChoice | Iterable[MethodChoice] | None
USERS_CODE = re.compile(r"(?P<place>.+?):(?P<function>[^\W\d][\w.]*\s*(\(.*\))?)", re.DOTALL)


def name_methods(methods: Methods) -> dict[str, MethodChoice]:
    """Each method once, under the name that its rows will carry."""
    if methods is None:
        methods = [*POLICY_NAMES, "auto"]
    elif isinstance(methods, str):
        methods = split_methods(methods)
    elif callable(methods):
        methods = [methods]
    named: dict[str, MethodChoice] = {}
    for choice in methods:
        if isinstance(choice, str):
            name = choice = choice.strip() if ":" in choice or "(" in choice else choice.strip().lower()
        else:
            name = getattr(choice, "__name__", type(choice).__name__)
            if name in OPTIMISERS or name in POLICIES:
                name += " (yours)"
        unique = name
        copies = 1
        while named.get(unique, choice) != choice:
            copies += 1
            unique = f"{name} ({copies})"
        named[unique] = choice
    if not named:
        raise InputError("the list of methods is empty")
    return named


def split_methods(text: str) -> list[str]:
    """Split at commas, but not at those within brackets, as in `ff,score(a=1,b=2)`."""
    parts = [""]
    depth = 0
    for letter in text:
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += letter
    if depth:
        raise InputError(f"the brackets in the methods {text!r} do not match")
    return [part.strip() for part in parts if part.strip()]


def is_optimiser(method: MethodChoice) -> bool:
    """Whether a method seeks the optimum and proves bounds, as opposed to being a policy."""
    return isinstance(method, str) and method in OPTIMISERS


def is_formulation(method: MethodChoice) -> bool:
    """Whether a method gives one model to one solver, and so can run cold."""
    return is_optimiser(method) and method not in ("auto", "search")


def check_cold(cold: bool, methods: Iterable[MethodChoice], criterion: Target) -> None:
    """Refuse `cold` where it would change nothing, or where it cannot be had."""
    if cold and not any(map(is_formulation, methods)):
        raise InputError("cold is for cpsat and the MILPs, and none of them is among the methods")
    if cold and not criterion.is_plain_makespan:
        raise InputError("a cold solve is for the makespan, with no deadline and no second objective")


def is_users_code(choice: object) -> bool:
    """Whether a policy or an order is a callable or names a file or a module, and so is not built in."""
    return not isinstance(choice, str) or USERS_CODE.fullmatch(choice) is not None
