"""A CXL data centre after Vedula, and servers with the same totals. The paper gives only the latencies."""

from decimal import ROUND_FLOOR, Decimal

from ddcopt.generators.recipe import Count, Preset, parameter
from ddcopt.problem.datacenter import Datacenter, Pool, Switch
from ddcopt.problem.fields import THOUSANDTH, Amount, Positive, Share, Time


class _Hosts(Preset):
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

    def pool_count(self) -> int:
        return self.racks * (self.hosts + 2)

    def build(self) -> Datacenter:
        rack_uplink = _loaded(self.rack_bandwidth, self.rack_background)
        pool_uplink = _loaded(self.pool_bandwidth, self.pool_background)
        switches = [Switch(name="core", latency=self.core_latency)]
        pools = []
        for r in range(self.racks):
            rack = f"r{r}"
            switches.append(
                Switch(name=rack, level="rack", parent="core", latency=self.rack_latency, **rack_uplink)
            )
            for number in range(self.hosts):
                pools.append(
                    self._host(r, number, self.local_memory, parent=rack, bandwidth=self.host_bandwidth)
                )
            pools += [
                Pool(
                    name=f"{rack}-cxl", kind="memory", capacity=self.pooled_memory, parent=rack, **pool_uplink
                ),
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
        for r in range(self.racks):
            for number in range(self.hosts):
                server = f"r{r}s{number}"
                switches.append(Switch(name=server, level="server"))
                pools += [
                    self._host(r, number, memory, parent=server),
                    Pool(name=f"r{r}-gpu{number}", kind="accelerator", capacity=accelerators, parent=server),
                ]
        return Datacenter(switches=switches, pools=pools, remote_shares=[0])


def _loaded(bandwidth: Decimal, share: Decimal) -> dict[str, Decimal]:
    return {"bandwidth": bandwidth, "background": _in_thousandths(bandwidth * share)}


def _in_thousandths(amount: Decimal) -> Decimal:
    return amount.quantize(THOUSANDTH, ROUND_FLOOR)
