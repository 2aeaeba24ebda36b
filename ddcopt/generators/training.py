"""A GPU cluster and its distributed training jobs. No paper gives them, so every number is an assumption."""

from decimal import Decimal
from itertools import product
from typing import Annotated

from pydantic import Field

from ddcopt.generators.recipe import Choices, Count, Draws, JobCount, Preset, Workload, arrivals, parameter
from ddcopt.problem.datacenter import Datacenter, Pool, Switch
from ddcopt.problem.fields import Amount, Positive, Share, Tick, Workers
from ddcopt.problem.instance import Job

_CORES_PER_GPU = 8  # of a server; a job takes half as many, so that the GPUs are what jobs wait for
_DOUBLINGS_OF_WORK = 4
_Values = Annotated[Choices, Field(min_length=1)]


class GpuServers(Preset):
    """Racks of servers, each with GPUs that only its own host may use."""

    racks: Count = parameter(4, "Racks.")
    servers: Count = parameter(8, "Servers in a rack.")
    gpus: Count = parameter(8, "GPUs in a server.")
    server_bandwidth: Positive = parameter(400, "A server's uplink, Gb/s.")
    rack_bandwidth: Positive = parameter(400, "A rack's uplink, Gb/s.")

    def pool_count(self) -> int:
        return 2 * self.racks * self.servers

    def totals(self) -> dict[str, Decimal]:
        gpus = Decimal(self.racks * self.servers * self.gpus)
        return {"cpu": gpus * _CORES_PER_GPU, "accelerator": gpus}

    def smallest(self) -> dict[str, int]:
        return {"racks": 2, "servers": 2}

    def has_hosts_for(self, workers: int) -> bool:
        return workers <= self.racks * self.servers

    def build(self) -> Datacenter:
        switches = [Switch(name="core")]
        switches += [
            Switch(name=f"r{r}", level="rack", parent="core", bandwidth=self.rack_bandwidth)
            for r in range(self.racks)
        ]
        pools = []
        for r, number in product(range(self.racks), range(self.servers)):
            server = f"r{r}s{number}"
            switches.append(
                Switch(name=server, level="server", parent=f"r{r}", bandwidth=self.server_bandwidth)
            )
            pools += [
                Pool(name=f"{server}-cpu", kind="cpu", capacity=self.gpus * _CORES_PER_GPU, parent=server),
                Pool(
                    name=f"{server}-gpu", kind="accelerator", capacity=self.gpus, parent=server, within=server
                ),
            ]
        return Datacenter(switches=switches, pools=pools)


class TrainingJobs(Workload):
    """Jobs on a part of one server, and gangs whose workers each take half a server or a whole one."""

    jobs: JobCount = parameter(200, "Jobs.")
    gpus: Count = parameter(8, "GPUs in a server.")
    gang_share: Share = parameter(0.5, "Share of the jobs that have several workers.")
    max_workers: Workers = parameter(8, "Gangs have 2, 4, 8, ... workers up to this; each is half as common.")
    traffic: _Values = parameter((50, 100, 200), "Gb/s between a gang's workers, to draw from.")
    cross_rack_slowdown: _Values = parameter((0.1, 0.25, 0.5), "Extra work on several racks, to draw from.")
    mean_gap: Amount = parameter(4, "Mean of the exponential gaps between arrivals, in ticks.")
    lifetime: Tick = parameter(10, "The least work; the most is 32 times this.")

    def build(self, *, all_placeable: bool) -> list[Job]:
        mix, widths, sizes, works, rates, losses = (
            Draws(self.seed, each) for each in ("gang", "workers", "size", "work", "traffic", "slowdown")
        )
        jobs = []
        for number, release in zip(range(self.jobs), arrivals(self.seed, self.mean_gap), strict=False):
            gang = {
                "workers": self._width(widths),
                "traffic": rates.choice(self.traffic),
                "cross_rack_slowdown": losses.choice(self.cross_rack_slowdown),
            }
            is_gang = mix.uniform() < float(self.gang_share) and self.max_workers > 1
            gpus = max(1, self.gpus // sizes.choice((1, 1, 2) if is_gang else (1, 2, 4, 8)))
            shortest = self.lifetime * 2 ** works.integer(0, _DOUBLINGS_OF_WORK)
            job = Job(
                name=f"j{number}",
                work=works.integer(shortest, 2 * shortest),
                demand={"cpu": gpus * _CORES_PER_GPU // 2, "accelerator": gpus},
                release=release,
                **(gang if is_gang else {}),
            )
            jobs.append(job)
        return jobs

    def _width(self, widths: Draws) -> int:
        """A power of two from 2 to `max_workers`, each half as likely as the one before."""
        doublings = self.max_workers.bit_length() - 1
        ticket = widths.integer(1, max(1, 2**doublings - 1))
        return 2 << max(0, doublings - ticket.bit_length())
