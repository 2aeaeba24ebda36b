"""The papers' data centres: dReDBox (Zervas), RISA (Kabir), CXL (Vedula), and servers to compare with."""

from collections import Counter
from decimal import ROUND_FLOOR, Decimal
from fractions import Fraction
from itertools import product
from math import ceil, prod
from typing import Annotated, Self

from pydantic import model_validator

from ddcopt.generators.recipe import UNIT, Count, Preset, parameter
from ddcopt.problem.datacenter import Datacenter, Pool, Switch
from ddcopt.problem.fields import THOUSANDTH, Amount, Positive, Radix, Share, Time, whole_between

_KINDS = tuple(UNIT)
_LARGEST_REQUEST_UNITS = 8  # 32 cores or 32 GB, which a shrunk pool must still hold
_SCALED = "Gb/s; by default {}, in proportion to the units below it."
_RackType = Annotated[int, whole_between(1, 3)]


class Dredbox(Preset):
    """Racks of boxes of bricks. Each brick is a pool."""

    racks: Count = parameter(12, "Racks.")
    boxes: Count = parameter(6, "Boxes in a rack.")
    bricks: Count = parameter(8, "Bricks in a box.")
    units: Count = parameter(16, "Units in a brick; a unit is 4 cores, 4 GB, or 64 GB of storage.")
    rack_type: _RackType = parameter(3, "The kinds cycle over racks (1), boxes (2) or a rack's bricks (3).")
    brick_bandwidth: Positive | None = parameter(None, "A brick's uplink, " + _SCALED.format(200))
    box_bandwidth: Positive | None = parameter(None, "A box's uplink, " + _SCALED.format(800))
    rack_bandwidth: Positive | None = parameter(None, "A rack's uplink, " + _SCALED.format("4,800"))
    box_latency: Time = parameter(15, "Round trip inside a box, ns.")
    rack_latency: Time = parameter(95, "Round trip inside a rack, ns.")
    core_latency: Time = parameter(315, "Round trip between racks, ns.")

    @model_validator(mode="after")
    def _require_every_kind(self) -> Self:
        what, count = self._cycle()
        if count < len(_KINDS):
            raise ValueError(f"rack type {self.rack_type} needs at least 3 {what}, one for each kind")
        return self

    def _cycle(self) -> tuple[str, int]:
        """What the kinds cycle over, and how many of these there are."""
        cycles = [
            ("racks", self.racks),
            ("boxes in a rack", self.boxes),
            ("bricks in a rack", self.boxes * self.bricks),
        ]
        return cycles[self.rack_type - 1]

    def pool_count(self) -> int:
        return self.racks * self.boxes * self.bricks

    def totals(self) -> dict[str, Decimal]:
        _, length = self._cycle()
        steps = Counter(_KINDS[step % 3] for step in range(length))
        units_in_a_step = self.pool_count() // length * self.units
        return {kind: Decimal(steps[kind] * units_in_a_step * UNIT[kind]) for kind in _KINDS}

    def smallest(self) -> dict[str, int]:
        racks, boxes, bricks = {1: (3, 1, 1), 2: (2, 3, 1), 3: (2, 1, 3)}[self.rack_type]
        return {"racks": racks, "boxes": boxes, "bricks": bricks, "units": _LARGEST_REQUEST_UNITS}

    def build(self) -> Datacenter:
        brick_size = Fraction(self.units, 16)
        box_size = brick_size * self.bricks / 8
        brick_uplink = self.brick_bandwidth or _scaled(200, brick_size)
        box_uplink = self.box_bandwidth or _scaled(800, box_size)
        rack_uplink = self.rack_bandwidth or _scaled(4800, box_size * self.boxes / 6)
        switches = [Switch(name="core", latency=self.core_latency)]
        pools = []
        for r in range(self.racks):
            rack = f"r{r}"
            switches.append(
                Switch(
                    name=rack, level="rack", parent="core", bandwidth=rack_uplink, latency=self.rack_latency
                )
            )
            for b in range(self.boxes):
                box = f"{rack}b{b}"
                switches.append(
                    Switch(name=box, level="box", parent=rack, bandwidth=box_uplink, latency=self.box_latency)
                )
                for brick in range(self.bricks):
                    kind = _KINDS[(r, b, b * self.bricks + brick)[self.rack_type - 1] % 3]
                    pools.append(
                        Pool(
                            name=f"{box}-{kind}{brick}",
                            kind=kind,
                            capacity=self.units * UNIT[kind],
                            parent=box,
                            bandwidth=brick_uplink,
                        )
                    )
        return Datacenter(switches=switches, pools=pools)


class RisaRacks(Preset):
    """Racks of boxes, each box a switch over one pool."""

    racks: Count = parameter(18, "Racks.")
    boxes: Count = parameter(2, "Boxes of each kind in a rack.")
    units: Count = parameter(128, "Units in a box; a unit is 4 cores, 4 GB, or 64 GB of storage.")
    box_switch: bool = parameter(True, "If false, pools hang from the rack's switch directly.")
    box_bandwidth: Positive | None = parameter(None, "A box's uplink, " + _SCALED.format("3,200"))
    rack_bandwidth: Positive | None = parameter(None, "A rack's uplink, " + _SCALED.format("2,400"))
    rack_latency: Time = parameter(110, "Round trip inside a rack, ns.")
    core_latency: Time = parameter(330, "Round trip between racks, ns.")
    box_ports: Radix = parameter(64, "Ports of a box's switch.")
    rack_ports: Radix = parameter(256, "Ports of a rack's switch.")
    core_ports: Radix = parameter(512, "Ports of the switch between racks.")

    def pool_count(self) -> int:
        return self.racks * self.boxes * len(_KINDS)

    def totals(self) -> dict[str, Decimal]:
        return {kind: Decimal(self.racks * self.boxes * self.units * UNIT[kind]) for kind in _KINDS}

    def smallest(self) -> dict[str, int]:
        return {"racks": 2, "units": _LARGEST_REQUEST_UNITS, "boxes": 1}

    def build(self) -> Datacenter:
        box_size = Fraction(self.units, 128)
        box_uplink = self.box_bandwidth or _scaled(3200, box_size)
        rack_uplink = self.rack_bandwidth or _scaled(2400, box_size * self.boxes / 2)
        switches = [Switch(name="core", latency=self.core_latency, ports=self.core_ports)]
        pools = []
        for r in range(self.racks):
            rack = f"r{r}"
            switches.append(
                Switch(
                    name=rack,
                    level="rack",
                    parent="core",
                    bandwidth=rack_uplink,
                    latency=self.rack_latency,
                    ports=self.rack_ports,
                )
            )
            for kind, number in product(_KINDS, range(self.boxes)):
                name = f"{rack}-{kind}{number}"
                uplink = {"parent": rack, "bandwidth": box_uplink}
                if self.box_switch:
                    switches.append(Switch(name=f"{name}-box", level="box", ports=self.box_ports, **uplink))
                    uplink = {"parent": f"{name}-box"}
                pools.append(Pool(name=name, kind=kind, capacity=self.units * UNIT[kind], **uplink))
        return Datacenter(switches=switches, pools=pools)


class Servers(Preset):
    """Servers that share nothing. The defaults add up to the resources of `Dredbox`, rack for rack."""

    racks: Count = parameter(12, "Racks; they only count the servers.")
    servers: Count = parameter(32, "Servers in a rack.")
    cores: Amount = parameter(32, "Cores of a server.")
    server_memory: Amount = parameter(32, "GB of memory in a server.")
    server_storage: Amount = parameter(512, "GB of storage in a server.")
    local_latency: Time = parameter(0, "ns to a server's memory.")

    def pool_count(self) -> int:
        return 2 * self.racks * self.servers

    def totals(self) -> dict[str, Decimal]:
        each = self.cores, self.server_memory, self.server_storage
        return {kind: amount * self.racks * self.servers for kind, amount in zip(_KINDS, each, strict=True)}

    def smallest(self) -> dict[str, int]:
        return {"racks": 1, "servers": 2}

    def build(self) -> Datacenter:
        names = [f"r{r}s{s}" for r in range(self.racks) for s in range(self.servers)]
        pools = []
        for name in names:
            pools.append(
                Pool(
                    name=f"{name}-cpu",
                    kind="cpu",
                    capacity=self.cores,
                    parent=name,
                    local_memory=self.server_memory,
                    local_latency=self.local_latency,
                )
            )
            pools.append(Pool(name=f"{name}-disk", kind="storage", capacity=self.server_storage, parent=name))
        switches = [Switch(name=name, level="server") for name in names]
        return Datacenter(switches=switches, pools=pools, remote_shares=[0])


class _Hosts(Preset):
    """What the CXL data centre shares with its servers. Vedula gives only the latencies."""

    racks: Count = parameter(4, "Racks.")
    hosts: Count = parameter(4, "Hosts in a rack.")
    cores: Amount = parameter(64, "Cores of a host.")
    fast_speed: Positive = parameter(1.25, "Speed of each rack's first host; the others have 1.")
    local_memory: Amount = parameter(256, "GB attached to a host.")
    pooled_memory: Amount = parameter(768, "GB of CXL memory in a rack.")
    accelerators: Amount = parameter(32, "Accelerators in a rack.")
    local_latency: Time = parameter(85, "ns to local memory.")

    def totals(self) -> dict[str, Decimal]:
        return {
            "cpu": self.racks * self.hosts * self.cores,
            "memory": self.racks * (self.hosts * self.local_memory + self.pooled_memory),
            "accelerator": self.racks * self.accelerators,
        }

    def smallest(self) -> dict[str, int]:
        return {"racks": 1, "hosts": 2}

    def has_hosts_for(self, workers: int) -> bool:
        return workers <= self.racks * self.hosts

    def _host(self, rack: int, number: int, memory: Decimal, **uplink: object) -> Pool:
        return Pool(
            name=f"r{rack}-host{number}",
            kind="cpu",
            capacity=self.cores,
            speed=1 if number else self.fast_speed,
            local_memory=memory,
            local_latency=self.local_latency,
            **uplink,
        )


class Cxl(_Hosts):
    """Racks of hosts that share a CXL memory pool and an accelerator pool."""

    rack_latency: Time = parameter(190, "ns to the CXL memory of the host's own rack.")
    core_latency: Time = parameter(400, "ns to the CXL memory of another rack.")
    host_bandwidth: Positive = parameter(512, "A host's uplink, Gb/s.")
    pool_bandwidth: Positive = parameter(512, "A CXL pool's uplink, Gb/s.")
    accelerator_bandwidth: Positive = parameter(1024, "An accelerator pool's uplink, Gb/s.")
    rack_bandwidth: Positive = parameter(512, "A rack's uplink, Gb/s.")
    rack_background: Share = parameter(0.25, "Share of a rack's uplink that outside traffic takes.")
    pool_background: Share = parameter(0, "Share of a CXL pool's uplink that outside traffic takes.")
    device_hosts: Count | None = parameter(
        None, "Divide a rack's CXL memory into devices that are each cabled to so many of its hosts."
    )
    host_devices: Count | None = parameter(None, "Devices that a host reaches; by default device_hosts / 2.")

    @model_validator(mode="after")
    def _require_devices(self) -> Self:
        if self.host_devices and not self.device_hosts:
            raise ValueError("host_devices needs device_hosts")
        return self

    def pool_count(self) -> int:
        return self.racks * (self.hosts + 1 + prod(self._layers_and_devices()))

    def _layers_and_devices(self) -> tuple[int, int]:
        """A rack's devices form layers, and each host is cabled to one device in every layer."""
        if self.device_hosts is None:
            return 1, 1
        return self.host_devices or max(1, self.device_hosts // 2), ceil(self.hosts / self.device_hosts)

    def _memory_pools(self, rack: str) -> list[Pool]:
        """The rack's one pool, or devices with the same total. Each layer groups the hosts differently."""
        alike = {"kind": "memory", "parent": rack, **_loaded(self.pool_bandwidth, self.pool_background)}
        if self.device_hosts is None:
            return [Pool(name=f"{rack}-cxl", capacity=self.pooled_memory, **alike)]
        layers, devices = self._layers_and_devices()
        cabled: list[list[str]] = [[] for _ in range(layers * devices)]
        for layer, host in product(range(layers), range(self.hosts)):
            group, place = divmod(host, self.device_hosts)
            cabled[layer * devices + (group + layer * place) % devices].append(f"{rack}-host{host}")
        ends = [
            _in_thousandths(self.pooled_memory * number / len(cabled)) for number in range(len(cabled) + 1)
        ]
        return [
            Pool(name=f"{rack}-cxl{number}", capacity=ends[number + 1] - ends[number], within=hosts, **alike)
            for number, hosts in enumerate(cabled)
        ]

    def build(self) -> Datacenter:
        switches = [Switch(name="core", latency=self.core_latency)]
        pools = []
        for r in range(self.racks):
            rack = f"r{r}"
            switches.append(
                Switch(
                    name=rack,
                    level="rack",
                    parent="core",
                    latency=self.rack_latency,
                    **_loaded(self.rack_bandwidth, self.rack_background),
                )
            )
            for number in range(self.hosts):
                pools.append(
                    self._host(r, number, self.local_memory, parent=rack, bandwidth=self.host_bandwidth)
                )
            pools += [
                *self._memory_pools(rack),
                Pool(
                    name=f"{rack}-gpu",
                    kind="accelerator",
                    capacity=self.accelerators,
                    parent=rack,
                    bandwidth=self.accelerator_bandwidth,
                ),
            ]
        return Datacenter(switches=switches, pools=pools)


class CxlServers(_Hosts):
    """The same hosts as servers, over which each rack's pooled memory and accelerators are spread."""

    def pool_count(self) -> int:
        return 2 * self.racks * self.hosts

    def build(self) -> Datacenter:
        memory = self.local_memory + _in_thousandths(self.pooled_memory / self.hosts)
        accelerators = _in_thousandths(self.accelerators / self.hosts)
        switches = []
        pools = []
        for r, number in product(range(self.racks), range(self.hosts)):
            server = f"r{r}s{number}"
            switches.append(Switch(name=server, level="server"))
            pools += [
                self._host(r, number, memory, parent=server),
                Pool(name=f"r{r}-gpu{number}", kind="accelerator", capacity=accelerators, parent=server),
            ]
        return Datacenter(switches=switches, pools=pools, remote_shares=[0])


def _scaled(usual: int, size: Fraction) -> Decimal:
    """A preset's usual bandwidth, in proportion to what lies below the link, rounded down to thousandths."""
    return Decimal(int(usual * size * 1000)).scaleb(-3)


def _loaded(bandwidth: Decimal, share: Decimal) -> dict[str, Decimal]:
    """The fields of an uplink of which outside traffic takes this share."""
    return {"bandwidth": bandwidth, "background": _in_thousandths(bandwidth * share)}


def _in_thousandths(amount: Decimal) -> Decimal:
    return amount.quantize(THOUSANDTH, ROUND_FLOOR)
