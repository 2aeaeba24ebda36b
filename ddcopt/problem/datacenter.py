"""A data centre: a forest whose inner nodes are switches and whose leaves are pools."""

import reprlib
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from ddcopt.errors import did_you_mean
from ddcopt.problem.fields import (
    ZERO,
    Amount,
    Name,
    Part,
    Positive,
    Radix,
    Share,
    Time,
    at_most,
    round_capacity,
    round_load,
)
from ddcopt.problem.limits import MAX_POOLS, MAX_SWITCHES, MAX_TREE_DEPTH


class Node(Part):
    """What switches and pools share: a name and at most one uplink."""

    name: Name
    parent: Name | None = Field(None, description="The switch above; a root has none.")
    bandwidth: Positive | None = Field(None, description="Gb/s of the uplink; unlimited if absent.")
    background: Amount = Field(ZERO, description="Gb/s on the uplink from outside the instance.")

    @model_validator(mode="after")
    def _check_uplink(self, info: ValidationInfo) -> Self:
        if self.bandwidth is None:
            if self.background:
                raise ValueError("background needs a bandwidth")
            return self
        if self.parent is None:
            raise ValueError("bandwidth is that of the uplink, and a node without a parent has none")
        if self.background > self.bandwidth:
            raise ValueError(f"background {self.background} is above the bandwidth {self.bandwidth}")
        bandwidth = round_capacity(self.bandwidth, f"{self.name!r}: bandwidth", info)
        if not bandwidth:
            raise ValueError(f"bandwidth must be at least 0.001, not {self.bandwidth}")
        background = round_load(self.background, f"{self.name!r}: background", info)
        self._settle("bandwidth", bandwidth)
        self._settle("background", min(background, bandwidth))
        return self


class Switch(Node):
    """An inner node of the data centre."""

    misplaced: ClassVar = dict.fromkeys(
        ("kind", "capacity", "labels", "within", "speed", "local_memory", "local_latency"),
        "belongs on a pool, and this is a switch",
    )

    latency: Time | None = Field(
        None, description="Round trip in ns of a path that turns here; if absent, the largest below."
    )
    level: Name | None = Field(None, description="A label; 'rack' marks a rack.")
    ports: Radix | None = Field(None, description="Radix, for the energy model.")


class Pool(Node):
    """A divisible stock of one kind of resource."""

    misplaced: ClassVar = dict.fromkeys(("level", "ports"), "belongs on a switch, and this is a pool")

    kind: Name = Field(description="cpu, memory, storage, accelerator or any other word.")
    capacity: Amount
    labels: tuple[Name, ...] = Field((), description="Words that jobs can require.")
    within: Name | tuple[Name, ...] | None = Field(
        None,
        description="A switch above, or a list of switches and cpu pools of the same tree: "
        "only jobs whose cpu pool is one of them, or lies below one, may use this pool.",
    )
    speed: Positive = Field(Decimal(1), description="cpu pools: work done per tick.")
    local_memory: Amount = Field(ZERO, description="cpu pools: GB attached to this host.")
    local_latency: Time = Field(ZERO, description="cpu pools: ns to the local memory.")
    latency: Time = Field(ZERO, description="memory pools: the device's own ns, added to the path's.")

    @property
    def within_names(self) -> tuple[str, ...]:
        """The nodes that `within` names, whether it is one name or a list. Empty if there is no limit."""
        return (self.within,) if isinstance(self.within, str) else self.within or ()

    @field_validator("within", mode="before")
    @classmethod
    def _check_names(cls, within: Any) -> Any:
        names = within if isinstance(within, list | tuple) else [within]
        if not names:
            raise ValueError("must list at least one switch or cpu pool; leave it out for no limit")
        if within is not None and not all(isinstance(name, str) and name for name in names):
            raise ValueError(f"must be a name or a list of names, not {reprlib.repr(within)}")
        return within

    @model_validator(mode="after")
    def _check_kind(self, info: ValidationInfo) -> Self:
        owners = {"speed": "cpu", "local_memory": "cpu", "local_latency": "cpu", "latency": "memory"}
        for field, kind in owners.items():
            if field in self.model_fields_set and self.kind != kind:
                raise ValueError(f"{field} belongs on a {kind} pool, and this one's kind is {self.kind!r}")
        if self.kind == "cpu" and self.within is not None:
            raise ValueError("within does not apply to a cpu pool")
        if self.kind == "memory" and self.parent is None:
            raise ValueError("a memory pool needs a parent")
        for field in ("capacity", "local_memory"):
            self._settle(field, round_capacity(getattr(self, field), f"{self.name!r}: {field}", info))
        return self


class Datacenter(Part):
    """Switches and pools, and the fractions of a job's memory that may be remote."""

    switches: Annotated[tuple[Switch, ...], at_most(MAX_SWITCHES, "switches")] = ()
    pools: Annotated[tuple[Pool, ...], at_most(MAX_POOLS, "pools")] = ()
    remote_shares: tuple[Share, ...] = tuple(map(Decimal, ("0", "0.25", "0.5", "0.75", "1")))

    @field_validator("remote_shares")
    @classmethod
    def _check_shares(cls, shares: tuple[Decimal, ...]) -> tuple[Decimal, ...]:
        if not shares:
            raise ValueError("must list at least one share")
        return shares

    @model_validator(mode="after")
    def _check_forest(self) -> Self:
        nodes: dict[str, Node] = {}
        for node in (*self.switches, *self.pools):
            if node.name in nodes:
                raise ValueError(f"the name {node.name!r} is used twice among switches and pools")
            nodes[node.name] = node
        above = {name: _switches_above(node, nodes) for name, node in nodes.items()}
        for pool in self.pools:
            for name in pool.within_names:
                if fault := _fault_in_within(pool, name, nodes, above):
                    raise ValueError(f"pool {pool.name!r}: within {name!r} {fault}")
        return self


def _fault_in_within(
    pool: Pool, name: str, nodes: dict[str, Node], above: dict[str, list[str]]
) -> str | None:
    """Why the pool's `within` cannot have this name, if it cannot. `above` has each node's switches."""
    switches = above[pool.name]
    if name in switches:
        return None
    if not switches:
        return "is not a switch above it; a pool without a parent serves every tree, so give it a parent"
    if name not in nodes:
        if isinstance(pool.within, str):
            return "is not a switch above it" + did_you_mean(name, switches)
        return "is not the name of a switch or a cpu pool" + did_you_mean(name, nodes)
    named = nodes[name]
    if isinstance(named, Pool) and named.kind != "cpu":
        return f"is a pool of kind {named.kind!r}, and must be a switch or a cpu pool"
    if switches[-1] not in above[name]:
        return "lies in another tree, and all pools of a job lie in one"
    if isinstance(pool.within, str):
        return "is not a switch above it; write other switches and cpu pools as a list"
    return None


def _switches_above(start: Node, nodes: dict[str, Node]) -> list[str]:
    above: list[str] = []
    node = start
    while node.parent is not None:
        if node.parent not in nodes:
            switches = (name for name, other in nodes.items() if isinstance(other, Switch))
            raise ValueError(
                f"{node.name!r}: unknown parent {node.parent!r}" + did_you_mean(node.parent, switches)
            )
        if isinstance(nodes[node.parent], Pool):
            raise ValueError(f"{node.name!r}: its parent {node.parent!r} is a pool, and must be a switch")
        if node.parent in above:
            cycle = [*above[above.index(node.parent) :], node.parent]
            raise ValueError("parent has a cycle: " + " -> ".join(map(repr, cycle)))
        if len(above) == MAX_TREE_DEPTH:
            raise ValueError(f"{start.name!r} is more than {MAX_TREE_DEPTH} switches deep, past the limit")
        above.append(node.parent)
        node = nodes[node.parent]
    return above
