"""What a user chooses for a table: its methods, the rules of their queues, and what they are judged by."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from ddcopt.errors import InputError
from ddcopt.heuristics.lookup import POLICIES
from ddcopt.heuristics.orders import ORDERS, OrderChoice
from ddcopt.methods.deadlines import Deadline, deadline_above, read_deadline
from ddcopt.methods.lookup import OPTIMISERS, POLICY_NAMES, MethodChoice
from ddcopt.methods.solving import check_objectives
from ddcopt.objectives import MAKESPAN, Objective, find_objective
from ddcopt.problem.instance import Instance
from ddcopt.problem.logged import LOGGED
from ddcopt.problem.optics import Energy
from ddcopt.simulation.rules import QueueRules

if TYPE_CHECKING:
    import pandas as pd

_OWN_MAKESPANS = (
    "Each policy is set against the best schedule that ends no later than its own (finish_by), so the gaps "
    "of two policies have different optima. Give finish_by (--finish-by) to set one deadline for all."
)

Methods = MethodChoice | Iterable[MethodChoice] | None
USERS_CODE = re.compile(r"(?P<place>.+?):(?P<function>[^\W\d][\w.]*\s*(\(.*\))?)", re.DOTALL)

Orders = OrderChoice | Iterable[OrderChoice]
Choices = str | Iterable[str]
DEFAULT_RULES = QueueRules().as_text()


@dataclass(frozen=True)
class Criterion:
    """The arguments `objective`, `then`, `finish_by` and `energy` of `solve`, for all the runs of a table."""

    name: str = "makespan"
    then: str | None = None
    finish_by: Deadline = None
    energy: Energy | None = None

    @cached_property
    def objective(self) -> Objective:
        """What is minimised first."""
        return find_objective(self.name, self.energy)

    @property
    def by_own_makespans(self) -> bool:
        """Whether each policy's makespan is its deadline. Without one, placement objectives are trivial."""
        return self.objective.is_of_placements and self.finish_by is None

    @property
    def remarks(self) -> list[str]:
        """What a reader of any such table must know."""
        return [*self.objective.remarks, *([_OWN_MAKESPANS] if self.by_own_makespans else [])]

    @property
    def keywords(self) -> dict[str, Any]:
        """Those for `solve` that are not at their default, but for the deadline, which varies by run."""
        chosen = {
            "objective": self.objective is not MAKESPAN and self.objective.name,
            "energy": self.energy,
            "then": self.then and find_objective(self.then).name,
        }
        return {key: value for key, value in chosen.items() if value}

    def require_valid(self, instance: Instance) -> None:
        """Raise `InputError` for what `solve` would refuse on this instance."""
        second = None if self.then is None else find_objective(self.then)
        check_objectives(self.objective, second, self.finish_by is not None, self.energy)
        for objective in filter(None, (self.objective, second)):
            objective.require_valid(instance)
        read_deadline(instance, self.finish_by)

    def deadline(self, instance: Instance, best_makespan: int | None) -> int | None:
        """The deadline as a tick. It is None if there is none, or if it rests on a makespan that is None."""
        given = read_deadline(instance, self.finish_by)
        if not isinstance(given, Fraction):
            return given
        return None if best_makespan is None else deadline_above(instance, best_makespan, given)


class RuleSet(NamedTuple):
    """One way to run a policy's queue.

    `changed` has the order, queue and durations that are not at their default, as text. `order` is the order
    itself, which may be the user's code and has then not been loaded.
    """

    changed: Mapping[str, str] = {}
    order: OrderChoice = "own"

    @property
    def keywords(self) -> dict[str, Any]:
        """The same as keywords of `solve`."""
        return {**self.changed, "order": self.order}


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
            if name in OPTIMISERS or name in POLICIES or name == LOGGED:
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


def is_users_code(choice: object) -> bool:
    """Whether a policy or an order is a callable or names a file or a module, and so is not built in."""
    return not isinstance(choice, str) or USERS_CODE.fullmatch(choice) is not None


def rule_sets(order: Orders, queue: Choices, durations: Choices, objective: Objective) -> list[RuleSet]:
    """Every combination of these, each of which is one choice, a list, or text with commas."""
    found: dict[str, RuleSet] = {}
    listed = [_listed("order", order), _listed("queue", queue), _listed("durations", durations)]
    for (name, choice), (discipline, _), (knowledge, _) in product(*listed):
        if is_users_code(choice):
            name += " (yours)" if name in ORDERS else ""
            changed = {"order": name} | QueueRules("own", discipline, knowledge).changed()
        else:
            rules = QueueRules(choice, discipline, knowledge)
            changed = rules.changed()
            choice = rules.order
        if objective.drops_jobs and "queue" in changed:
            raise InputError(
                f"the queue {discipline} is for jobs that wait, and for {objective.name} none do"
            )
        found[label("", changed)] = RuleSet(changed, choice)
    return list(found.values())


def label(method: str, rules: Mapping[str, object]) -> str:
    """A method's name with those of its rules that are not at their default, as in `risa [order=area]`."""
    texts = {name: rules.get(name) for name in DEFAULT_RULES}
    changed = [
        f"{name}={text}"
        for name, text in texts.items()
        if isinstance(text, str) and text != DEFAULT_RULES[name]
    ]
    return f"{method} [{', '.join(changed)}]" if changed else method


def labelled(table: "pd.DataFrame") -> "pd.DataFrame":
    """The table with the rules moved into the methods' names, so that each variant counts as a method."""
    if "order" not in table or table.empty:
        return table
    names = [label(row["method"], row) for row in table[["method", *DEFAULT_RULES]].to_dict("records")]
    return table.assign(method=names).drop(columns=list(DEFAULT_RULES))


def _listed(option: str, choices: Orders) -> list[tuple[str, OrderChoice]]:
    try:
        return list(name_methods(choices).items())
    except InputError:
        raise InputError(f"{option} must be one choice or a list of them, not {choices!r}") from None
