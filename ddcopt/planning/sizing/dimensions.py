"""What can be sized. Along each dimension, a larger size keeps every schedule of a smaller one.

That is what lets a refutation hold for all smaller sizes, and models/sizing.md proves it case by case.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from math import ceil
from typing import TypeVar

from ddcopt.errors import InputError, did_you_mean
from ddcopt.formats.quantities import BYTES, PLAIN, RATE, Measure, measure_of_kind, quantity
from ddcopt.planning.sizing.counts import hosts_by_rack, racks_of, subtree, with_count
from ddcopt.problem.datacenter import Datacenter, Node
from ddcopt.problem.fields import THOUSANDTH, ZERO, exact_number
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_AMOUNT, MAX_POOLS, MAX_SWITCHES
from ddcopt.problem.topology import Topology, in_kind_order

Step = Decimal | float | str | None
SomeNode = TypeVar("SomeNode", bound=Node)
_OTHER_WORDS = {
    **dict.fromkeys(("gpu", "gpus", "accelerators"), "accelerator"),
    **dict.fromkeys(("cores", "cpus", "host", "hosts"), "cpu"),
    **dict.fromkeys(("pool", "pools", "pooled_memory"), "memory"),
    "racks": "rack",
}
_UNITS = {"cpu": "cores", "memory": "GB", "storage": "GB"}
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

    def datacenter(self, steps: int) -> Datacenter:
        """The data centre of this many steps."""
        return self.build(steps * self.step)

    def text(self, steps: int) -> str:
        """A size with its unit."""
        return f"{(steps * self.step).normalize():,f} {self.unit}".strip()

    def rising(self) -> Iterator[int]:
        """Sizes from today's up to the last, in ever larger leaps."""
        steps = max(self.first, self.present, 1)
        factor = 2
        while steps < self.last:
            yield steps
            steps = steps * factor
            factor = factor * factor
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
        return _local_memory(instance, step)
    if word.partition(":")[0] == "bandwidth":
        return _bandwidth(instance, what.partition(":")[2].strip(), step)
    for kind in kinds:
        if kind.lower() in (word, _OTHER_WORDS.get(word)):
            return _capacity(instance, kind, step)
    known = [*kinds, "local_memory", "hosts", "racks", *(f"bandwidth:{name}" for name in _link_classes(site))]
    raise InputError(
        f"{instance.name}: cannot size {what!r}; choose from {', '.join(known)}" + did_you_mean(what, known)
    )


def step_of(step: Step, measure: Measure, default: int = 1) -> Decimal:
    """A step as users give it, such as 32 or "32GB", in ddcopt's own unit."""
    try:
        given = quantity(step, measure) if isinstance(step, str) else step
        amount = exact_number(default if given is None else given, MAX_AMOUNT, positive=True)
    except ValueError as error:
        raise InputError(f"the step {step!r} {error}") from None
    if amount % THOUSANDTH:
        raise InputError(f"the step {step!r} is {amount}, and must be a whole number of thousandths")
    return amount


def total_demand(instance: Instance, kind: str) -> Decimal:
    """What all jobs demand of a kind. No pool ever needs more."""
    return sum((job.demand.get(kind, ZERO) for job in instance.jobs), ZERO)


def with_values(site: Datacenter, field: str, values: dict[str, Decimal]) -> Datacenter:
    """The data centre with other values of one field, by the name of the node."""

    def changed(nodes: Sequence[SomeNode]) -> list[SomeNode]:
        return [node.replace(**{field: values[node.name]}) if node.name in values else node for node in nodes]

    return site.replace(pools=changed(site.pools), switches=changed(site.switches))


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
    words = (f"capacity of each {kind} pool", _UNITS.get(kind, ""))
    pools = [pool for pool in site.pools if pool.kind == kind]
    amount = step_of(step, measure_of_kind(kind))
    return _amount(site, pools, "capacity", words, amount, total_demand(instance, kind))


def _local_memory(instance: Instance, step: Step) -> Dimension:
    site = instance.datacenter
    words = ("local memory of each host", "GB")
    hosts = [pool for pool in site.pools if pool.kind == "cpu"]
    if not hosts:
        raise InputError(f"{instance.name}: cannot size local_memory: there is no cpu pool")
    return _amount(site, hosts, "local_memory", words, step_of(step, BYTES), total_demand(instance, "memory"))


def _link_classes(site: Datacenter) -> dict[str, list[Node]]:
    """The nodes that have an uplink, by the pool's kind or the switch's level."""
    classes: dict[str, list[Node]] = defaultdict(list)
    for pool in site.pools:
        if pool.parent is not None:
            classes[pool.kind].append(pool)
    for switch in site.switches:
        if switch.parent is not None:
            classes[switch.level or "switch"].append(switch)
    return dict(classes)


def _bandwidth(instance: Instance, chosen: str, step: Step) -> Dimension:
    classes = _link_classes(instance.datacenter)
    linked = [node for nodes in classes.values() for node in nodes]
    if not chosen:
        nodes = [node for node in linked if node.bandwidth is not None]
        name = "each limited uplink"
    elif any(word in classes for word in _spellings(chosen)):
        word = next(word for word in _spellings(chosen) if word in classes)
        nodes = classes[word]
        name = f"each {word} uplink"
    else:
        nodes = [node for node in linked if node.name == chosen]
        name = f"the uplink of {chosen}"
    if not nodes:
        known = ", ".join(f"bandwidth:{word}" for word in classes)
        cause = (
            f"no kind, level or node with an uplink is called {chosen!r}"
            if chosen
            else "no uplink has a limit"
        )
        raise InputError(
            f"{instance.name}: cannot size bandwidth: {cause}" + (known and f"; choose from {known}")
        )
    background = max(node.background for node in nodes)
    enough = background + sum((rate for job in instance.jobs for rate in job.bandwidth.values()), ZERO)
    if background and any(job.sensitivity or job.max_latency is not None for job in instance.jobs):
        enough = Decimal(MAX_AMOUNT)  # congestion falls for as long as the link grows
    words = f"bandwidth of {name}", "Gb/s"
    return _amount(instance.datacenter, nodes, "bandwidth", words, step_of(step, RATE), enough)


def _spellings(word: str) -> tuple[str, ...]:
    return word, word.lower(), _OTHER_WORDS.get(word.lower(), word)


def _count(instance: Instance, what: str, step: Step) -> Dimension:
    """The number of hosts in each rack, or of racks."""
    topology = Topology(instance.datacenter)
    amount = step_of(step, PLAIN)
    if amount % 1:
        raise InputError(f"the step {step!r} must be a whole number of {what}s")
    groups = hosts_by_rack(topology) if what == "host" else [racks_of(topology)]
    if not any(groups):
        lacking = "cpu pool" if what == "host" else "switch"
        raise InputError(f"{instance.name}: cannot size the number of {what}s: there is no {lacking}")
    longest = max(map(len, groups))
    # A job uses one pool of each kind, so this many give each job its own copies of whatever it uses.
    enough = longest * sum(len(job.demand) for job in instance.jobs)
    nodes_per_count = sum(max(len(subtree(topology, top)) for top in group) for group in groups)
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
        build=partial(with_count, topology, groups),
        is_exhaustive=last * amount >= enough,
        adds_nodes=True,
    )
