"""What a user chooses for a table: its methods, the rules of their queues, and what they are judged by."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from ddcopt.comparing.method_list import is_users_code, name_methods
from ddcopt.comparing.target import Target
from ddcopt.errors import InputError
from ddcopt.heuristics.orders import ORDERS, OrderChoice
from ddcopt.objectives import MAKESPAN, Objective
from ddcopt.simulation.rules import QueueRules

if TYPE_CHECKING:
    import pandas as pd

Orders = OrderChoice | Iterable[OrderChoice]
Choices = str | Iterable[str]
DEFAULT_RULES = QueueRules().as_text()
_MOST_SHUFFLES = 100_000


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


def check_shuffles(orders: int, criterion: Target) -> None:
    """Refuse a number of random orders that cannot be run."""
    if not isinstance(orders, int) or not 0 <= orders <= _MOST_SHUFFLES:
        raise InputError(f"orders is a number of random orders from 0 to {_MOST_SHUFFLES:,}, not {orders!r}")
    if orders and criterion.objective is not MAKESPAN:
        raise InputError(
            f"orders splits a gap in the makespan, and cannot be used for {criterion.objective.name}"
        )
    if orders and not criterion.is_plain_makespan:
        raise InputError("orders cannot be used with a deadline or a second objective")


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
