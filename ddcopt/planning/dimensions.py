"""What can be sized. Along each dimension, a larger size keeps every schedule of a smaller one.

That is what lets a refutation hold for all smaller sizes, and models/sizing.md proves it case by case.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Decimal
from fractions import Fraction
from functools import partial
from math import ceil
from typing import TypeVar

from ddcopt.errors import InputError, did_you_mean
from ddcopt.formats.quantities import BYTES, PLAIN, RATE, Measure, measure_of_kind, quantity
from ddcopt.planning.wiring import cables
from ddcopt.problem.datacenter import Datacenter, Node, Pool, Switch
from ddcopt.problem.fields import THOUSANDTH, ZERO, exact_number
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_AMOUNT, MAX_POOLS, MAX_SWITCHES
from ddcopt.problem.topology import NONE, Topology, in_kind_order

Step = Decimal | float | str | None
SomeNode = TypeVar("SomeNode", bound=Node)
_OTHER_WORDS = {
    **dict.fromkeys(("gpu", "gpus", "accelerators"), "accelerator"),
    **dict.fromkeys(("cores", "cpus", "host", "hosts"), "cpu"),
    **dict.fromkeys(("pool", "pools", "pooled_memory"), "memory"),
    "racks": "rack",
}
UNITS = {"cpu": "cores", "memory": "GB", "storage": "GB"}
_SERVER_LEVELS = {"server", "servers", "host", "hosts", "node", "nodes"}
_MOST_NODES_TRIED = 4000  # in a data centre with more hosts or racks, unless today's is about as large


@dataclass(frozen=True)
class Dimension:
    """A family of data centres, one for each whole number of steps from `first` to `last`.

    Attributes:
        name: what is sized, in words.
        unit: of a size.
        step: a size is a multiple of it.
        copies: the number of nodes, or of racks, that get the size.
        today: the present total over them; None if a link has no limit.
        present: the fewest steps that hold all of the present hardware, as far as they can.
        is_exhaustive: whether no legal size does better than the last.
        adds_nodes: whether sizes differ in their nodes, and not only in amounts.
        pooled: for the total memory, the part of it that lies in the pools.
        host_weights: if hosts may differ in memory, today's proportions. `build` then gives every host all
            of the hosts' part, which `unequal_hosts` divides.
        is_unwired: for the total memory, whether the pools' wiring is taken away, as a yardstick for it.
        build: the data centre of a size.
    """

    name: str
    unit: str
    step: Decimal
    copies: int
    today: Decimal | None
    first: int
    present: int
    last: int
    build: Callable[[Decimal], Datacenter]
    is_exhaustive: bool = True
    adds_nodes: bool = False
    pooled: Decimal | None = None
    host_weights: tuple[int, ...] = ()
    is_unwired: bool = False

    def datacenter(self, steps: int) -> Datacenter:
        """The data centre of this many steps."""
        return self.build(steps * self.step)

    def text(self, steps: int) -> str:
        """A size with its unit."""
        return amount_text(steps * self.step, self.unit)

    def rising(self) -> Iterator[int]:
        """Sizes from today's up to the last, in ever larger leaps."""
        steps = max(self.first, self.present, 1)
        factor = 2
        while steps < self.last:
            yield steps
            steps *= factor
            factor *= factor
        yield self.last


def find_dimension(instance: Instance, what: str, step: Step) -> Dimension:
    """The dimension that users call `what`."""
    site = instance.datacenter
    word = what.strip().lower().replace("-", "_").replace(" ", "_")
    kinds = in_kind_order(pool.kind for pool in site.pools)
    if what in kinds:
        return _capacity(instance, what, step)
    if word in ("host", "hosts", "rack", "racks"):
        return _count(instance, word.removesuffix("s"), step)
    if word == "local_memory":
        if "cpu" not in kinds:
            raise InputError(f"{instance.name}: cannot size local_memory: there is no cpu pool")
        words = ("local memory of each host", "GB")
        return _amount(
            site, pools_of(site, "cpu"), word, words, _step_of(step, BYTES), _total_demand(instance, "memory")
        )
    if word.partition(":")[0] == "bandwidth":
        return _bandwidth(instance, what.partition(":")[2].strip(), step)
    for kind in kinds:
        if kind.lower() in (word, _OTHER_WORDS.get(word)):
            return _capacity(instance, kind, step)
    known = [*kinds, "local_memory", "hosts", "racks", *(f"bandwidth:{name}" for name in _link_classes(site))]
    raise InputError(
        f"{instance.name}: cannot size {what!r}; choose from {', '.join(known)}" + did_you_mean(what, known)
    )


def pools_of(site: Datacenter, kind: str) -> list[Pool]:
    """The pools of one kind."""
    return [pool for pool in site.pools if pool.kind == kind]


def amount_text(amount: Decimal, unit: str) -> str:
    """Such as "1,024 GB"."""
    return f"{amount.normalize():,f} {unit}".strip()


def with_values(site: Datacenter, field: str, values: dict[str, Decimal]) -> Datacenter:
    """The data centre with other values of one field, by the name of the node."""

    def changed(nodes: Sequence[SomeNode]) -> list[SomeNode]:
        return [node.replace(**{field: values[node.name]}) if node.name in values else node for node in nodes]

    return site.replace(pools=changed(site.pools), switches=changed(site.switches))


def total_memory(instance: Instance, pooled: Decimal, step: Step, equal_hosts: bool) -> Dimension:
    """The total memory, of which the part `pooled` lies in the pools, in proportion to their size.

    With `equal_hosts`, the hosts share the rest in proportion to their memory today, or else to their cores.
    """
    site = instance.datacenter
    hosts = pools_of(site, "cpu")
    pools = pools_of(site, "memory")
    local = _portions(hosts, 1 - pooled, "local_memory", "capacity")
    remote = _portions(pools, pooled, "capacity")
    amount = _step_of(step, BYTES, default=len(hosts))
    today = sum((pool.capacity for pool in pools), ZERO) + sum(host.local_memory for host in hosts)
    smallest = min(portion for portion in (*local.values(), *remote.values()) if portion)
    enough = ceil((_total_demand(instance, "memory") + THOUSANDTH) / smallest / amount)
    last = min(enough, int(MAX_AMOUNT // amount))
    host_weights: tuple[int, ...] = ()
    if not equal_hosts and len(hosts) > 1:
        host_weights = tuple(round(portion * 10**9) for portion in local.values())
        local = dict.fromkeys(local, 1 - pooled)

    def build(total: Decimal) -> Datacenter:
        def amounts(portions: dict[str, Decimal]) -> dict[str, Decimal]:
            # A portion such as a third is a little short, which must not cost a whole thousandth.
            exact = {name: round(total * portion, 12) for name, portion in portions.items()}
            return {name: value.quantize(THOUSANDTH, ROUND_FLOOR) for name, value in exact.items()}

        return with_values(with_values(site, "local_memory", amounts(local)), "capacity", amounts(remote))

    present = min(last, ceil(today / amount))
    dimension = Dimension("total memory", "GB", amount, 1, today, 0, present, last, build, last == enough)
    return replace(dimension, pooled=pooled, host_weights=host_weights)


def _step_of(step: Step, measure: Measure, default: int = 1) -> Decimal:
    """A step as users give it, such as 32 or "32GB", in ddcopt's own unit."""
    try:
        given = quantity(step, measure) if isinstance(step, str) else step
        amount = exact_number(default if given is None else given, MAX_AMOUNT, positive=True)
    except ValueError as error:
        raise InputError(f"the step {step!r} {error}") from None
    if amount % THOUSANDTH:
        raise InputError(f"the step {step!r} is {amount}, and must be a whole number of thousandths")
    return amount


def _total_demand(instance: Instance, kind: str) -> Decimal:
    """What all jobs demand of a kind. No pool ever needs more."""
    return sum((job.workers * job.demand.get(kind, ZERO) for job in instance.jobs), ZERO)


def _amount(
    site: Datacenter,
    nodes: Sequence[Node],
    field: str,
    words: tuple[str, str],
    step: Decimal,
    enough: Decimal,
) -> Dimension:
    """The same value of one field on all these nodes. A value above `enough` gains nothing."""
    values = [getattr(node, field) for node in nodes]
    first = 0
    if field == "bandwidth":  # it must be above 0, and must carry the background load
        first = max(1, ceil(max(node.background for node in nodes) / step))
    last = min(max(first, ceil(enough / step)), int(MAX_AMOUNT // step))
    if first > last:
        raise InputError(f"no multiple of the step {step} up to {MAX_AMOUNT:,} carries the background load")
    present = last if None in values else min(last, max(first, ceil(max(values) / step)))

    def build(size: Decimal) -> Datacenter:
        return with_values(site, field, {node.name: size for node in nodes})

    today = None if None in values else sum(values, ZERO)
    return Dimension(*words, step, len(nodes), today, first, present, last, build)


def _capacity(instance: Instance, kind: str, step: Step) -> Dimension:
    site = instance.datacenter
    words = (f"capacity of each {kind} pool", UNITS.get(kind, ""))
    amount = _step_of(step, measure_of_kind(kind))
    return _amount(site, pools_of(site, kind), "capacity", words, amount, _total_demand(instance, kind))


def _link_classes(site: Datacenter) -> dict[str, list[Node]]:
    """The nodes that have an uplink, by the pool's kind or the switch's level."""
    classes: dict[str, list[Node]] = defaultdict(list)
    for node in (*site.pools, *site.switches):
        if node.parent is not None:
            classes[node.kind if isinstance(node, Pool) else _level(node) or "switch"].append(node)
    return classes


def _bandwidth(instance: Instance, chosen: str, step: Step) -> Dimension:
    classes = _link_classes(instance.datacenter)
    linked = [node for nodes in classes.values() for node in nodes]
    spellings = (chosen, chosen.lower(), _OTHER_WORDS.get(chosen.lower(), chosen))
    cause = f"no kind, level or node with an uplink is called {chosen!r}"
    if not chosen:
        nodes = [node for node in linked if node.bandwidth is not None]
        name = "each limited uplink"
        cause = "no uplink has a limit"
    elif word := next((word for word in spellings if word in classes), None):
        nodes = classes[word]
        name = f"each {word} uplink"
    else:
        nodes = [node for node in linked if node.name == chosen]
        name = f"the uplink of {chosen}"
    if not nodes:
        known = ", ".join(f"bandwidth:{word}" for word in classes)
        raise InputError(
            f"{instance.name}: cannot size bandwidth: {cause}" + (known and f"; choose from {known}")
        )
    background = max(node.background for node in nodes)
    enough = background + sum(
        job.workers * sum(job.bandwidth.values()) + job.traffic for job in instance.jobs
    )
    if background and any(job.sensitivity or job.max_latency is not None for job in instance.jobs):
        enough = Decimal(MAX_AMOUNT)  # congestion falls for as long as the link grows
    words = f"bandwidth of {name}", "Gb/s"
    return _amount(instance.datacenter, nodes, "bandwidth", words, _step_of(step, RATE), enough)


def _count(instance: Instance, what: str, step: Step) -> Dimension:
    """The number of hosts in each rack, or of racks."""
    topology = Topology(instance.datacenter)
    amount = _step_of(step, PLAIN)
    if amount % 1:
        raise InputError(f"the step {step!r} must be a whole number of {what}s")
    groups = _hosts_by_rack(topology) if what == "host" else [_racks_of(topology)]
    if not any(groups):
        lacking = "cpu pool" if what == "host" else "switch"
        raise InputError(f"{instance.name}: cannot size the number of {what}s: there is no {lacking}")
    if cable := _cable_into(topology, [top for group in groups for top in group]):
        raise InputError(
            f"{instance.name}: cannot size the number of {what}s: {cable} from outside that {what}, and "
            f"nothing says how another {what} would be wired; compare whole data centres with --datacenter"
        )
    longest = max(map(len, groups))
    # A worker uses one pool of each kind, so this many give each worker its own copies of whatever it uses.
    enough = longest * sum(job.workers * len(job.demand) for job in instance.jobs)
    nodes_per_count = sum(max(len(_subtree(topology, top)) for top in group) for group in groups)
    room = min(max(_MOST_NODES_TRIED, 4 * len(topology.nodes)), min(MAX_POOLS, MAX_SWITCHES) // 2)
    last = min(ceil(enough / amount), int(room // nodes_per_count // amount))
    return Dimension(
        name="number of hosts in each rack" if len(groups) > 1 else f"number of {what}s",
        unit=f"{what}s",
        step=amount,
        copies=len(groups),
        today=Decimal(sum(map(len, groups))),
        first=0,
        present=min(last, ceil(longest / amount)),
        last=last,
        build=partial(_with_count, topology, groups),
        is_exhaustive=last * amount >= enough,
        adds_nodes=True,
    )


def _cable_into(topology: Topology, tops: list[int]) -> str | None:
    """In words, a pool's cable that ends in one of these subtrees and does not start there."""
    top_of = {node: top for top in tops for node in _subtree(topology, top)}
    for number, pool in enumerate(topology.pools):
        for name in cables(pool):
            if top_of.get(topology.index[name]) not in (None, top_of.get(number)):
                return f"pool {pool.name} is wired to {name}"
    return None


def _level(node: Node) -> str:
    return getattr(node, "level", None) or ""


def _hosts_by_rack(topology: Topology) -> list[list[int]]:
    """A host is a cpu pool or, where that hangs on a server's own switch, the whole server."""
    groups: dict[int, dict[int, None]] = defaultdict(dict)
    for pool in topology.pools_of_kind.get("cpu", ()):
        lineage = topology.lineage[pool]
        host = next(
            (node for node in lineage if _level(topology.nodes[node]).lower() in _SERVER_LEVELS), pool
        )
        above = topology.lineage[host][1:]
        rack = next(
            (node for node in above if _level(topology.nodes[node]) == "rack"), above[-1] if above else NONE
        )
        groups[rack][host] = None
    hosts = {host for group in groups.values() for host in group}
    outermost = [[h for h in group if hosts.isdisjoint(topology.lineage[h][1:])] for group in groups.values()]
    return [group for group in outermost if group]


def _racks_of(topology: Topology) -> list[int]:
    """The outermost switches of the level `rack`. If there is none, each tree is a rack."""
    racks = {number for number, node in enumerate(topology.nodes) if _level(node) == "rack"}
    outermost = [node for node in sorted(racks) if racks.isdisjoint(topology.lineage[node][1:])]
    return outermost or [root for root in topology.children.get(NONE, ()) if root >= topology.pool_count]


def _subtree(topology: Topology, top: int) -> list[int]:
    """A node and all nodes below it."""
    return [top, *(node for child in topology.children.get(top, ()) for node in _subtree(topology, child))]


def _with_count(topology: Topology, groups: list[list[int]], size: Decimal) -> Datacenter:
    """Keep the first subtrees of each group, and add copies of them in turn where there are too few."""
    count = int(size)
    mark = "+"
    while any(mark in name for name in topology.index):
        mark += "+"
    nodes = dict(enumerate(_with_stated_latencies(topology, [top for group in groups for top in group])))
    copies: list[Node] = []
    for group in groups:
        for top in group[count:]:
            for node in _subtree(topology, top):
                del nodes[node]
        for number in range(len(group), count):
            turn, place = divmod(number, len(group))
            copies += _renamed([topology.nodes[n] for n in _subtree(topology, group[place])], f"{mark}{turn}")
    every = [*nodes.values(), *copies]
    return topology.datacenter.replace(
        switches=[node for node in every if isinstance(node, Switch)],
        pools=[node for node in every if isinstance(node, Pool)],
    )


def _with_stated_latencies(topology: Topology, tops: list[int]) -> list[Node]:
    """All nodes. A latency that is left out follows the switches below, so removing some could lower it."""
    above = {node for top in tops if top >= topology.pool_count for node in topology.lineage[top][1:]}
    stated = {Fraction(s.latency): s.latency for s in topology.datacenter.switches if s.latency is not None}
    nodes = list(topology.nodes)
    for switch in above:
        nodes[switch] = nodes[switch].replace(latency=stated.get(topology.round_trip[switch]))
    return nodes


def _renamed(nodes: list[Node], suffix: str) -> list[Node]:
    inside = {node.name for node in nodes}
    copies = []
    for node in nodes:
        names = {field: getattr(node, field, None) for field in ("name", "parent", "within")}
        changes: dict[str, object] = {
            field: f"{name}{suffix}" for field, name in names.items() if name in inside
        }
        if isinstance(node, Pool) and cables(node):
            changes["within"] = tuple(name + suffix if name in inside else name for name in cables(node))
        copies.append(node.replace(**changes))
    return copies


def _portions(pools: list[Pool], whole: Decimal, *fields: str) -> dict[str, Decimal]:
    """`whole`, divided in proportion to the first of the fields that is above 0 for all, or else equally."""
    by_field = ([getattr(pool, field) for pool in pools] for field in fields)
    weights = next((weights for weights in by_field if all(weights)), [Decimal(1)] * len(pools))
    total = sum(weights)
    return {pool.name: whole * weight / total for pool, weight in zip(pools, weights, strict=True)}
