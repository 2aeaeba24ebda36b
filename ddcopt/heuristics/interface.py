"""What a policy declares about itself, what it may weigh, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from ddcopt.problem.ledger import Ledger

Declaring = TypeVar("Declaring", bound=Callable[..., Any])
Choice = Mapping[str, str]  # the name of a pool for each kind, or for some of them so far


def filter_queue(policy: Declaring) -> Declaring:
    """Ask for the queue filter, so that a long queue costs the policy few calls.

    The policy then need not be offered a waiting job that has no usable placement, nor one of a shape that
    it has just refused. A job's *shape* is its demand, bandwidth, labels, latency limit and hot pages. No
    decision changes if the policy refuses by shape and by what is free, and remembers no refusal.
    Where it puts a gang's workers may depend on no more than that, and on their durations.

    A subclass or a wrapper may depend on more, so it inherits no declaration and must make its own.
    """
    setattr(policy, f"_{filter_queue.__name__}", policy)
    return policy


def ignores_durations(policy: Declaring) -> Declaring:
    """Declare that the policy reads no job's work, estimate or duration. Results then say so."""
    setattr(policy, f"_{ignores_durations.__name__}", policy)
    return policy


def declares(policy: Callable[..., Any], decorator: Callable[..., Any]) -> bool:
    """Whether this very function or class, or this object's own class, has the decorator."""
    decorated = getattr(policy, f"_{decorator.__name__}", None)
    return decorated is policy or decorated is type(policy)


class Resource:
    """A pool, a host's local memory or a limited uplink. Amounts are in the instance's units.

    Attributes:
        number: its position in `FreeCapacity.resources`.
        node: the name of the pool or switch that it belongs to.
        group: what resources of the same sort share: a kind, "local memory", or a name such as
            "cpu uplink" or "rack uplink".
        capacity: for an uplink, what its background load leaves.
        is_link: whether it is an uplink.
    """

    __slots__ = ("_free", "_index", "capacity", "group", "is_link", "node", "number")

    def __init__(self, ledger: Ledger, index: int, number: int) -> None:
        topology = ledger.topology
        position = topology.node_of(index)
        node = topology.nodes[position]
        self._free = ledger.free
        self._index = index
        self.number = number
        self.is_link = index >= topology.uplink(0)
        self.node: str = node.name
        self.capacity = ledger.problem.capacity[index] / 1000
        sort = getattr(node, "kind", None) or getattr(node, "level", None)
        self.group: str = sort or f"depth {len(topology.lineage[position]) - 1}"
        if self.is_link:
            self.group += " uplink"
        elif index != position:
            self.group = "local memory"

    @property
    def free(self) -> float:
        """What is free now."""
        return self._free[self._index] / 1000

    def __repr__(self) -> str:
        return f"<{self.group} of {self.node}: {self.free:g} of {self.capacity:g} free>"


@dataclass(frozen=True, slots=True)
class Placement:
    """Start the job now on `pools` (names by kind), with this fraction of its memory remote."""

    pools: Choice
    remote_share: Decimal | float = 0


@dataclass(frozen=True, slots=True)
class GangPlacement:
    """Start the gang now, with a placement for each of its `workers` that has none yet."""

    workers: Sequence[Placement]


@dataclass(frozen=True, slots=True)
class Blocked:
    """Do not start the job now. The cause is a kind, "latency", "network" or a word of your own."""

    cause: str

    def __bool__(self) -> bool:
        return False


Answer = Placement | Blocked


class Option(NamedTuple):
    """A usable placement, with the job's duration on it and the amount that it takes of each resource."""

    placement: Placement | GangPlacement
    duration: int
    needs: tuple[tuple[Resource, float], ...]
