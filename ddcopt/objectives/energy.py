"""The optical energy of docs/simulator.md. Each flow's energy is rounded up to whole millijoules."""

from dataclasses import asdict
from fractions import Fraction
from functools import cache, partial
from math import lcm, log2

from ddcopt.errors import InputError
from ddcopt.objectives.objective import (
    JobCost,
    Objective,
    Route,
    Tariff,
    sum_objective,
    trivial_without_deadline,
)
from ddcopt.problem.instance import Instance
from ddcopt.problem.optics import Energy
from ddcopt.problem.tables import Problem

_NANO = Fraction(1, 10**9)
_SHORT_JOB_SECONDS = 0.1  # a flow draws about a watt, so rounding it to millijoules then adds 1%


def energy_objective(model: Energy) -> Objective:
    """The objective for these parameters of the energy model."""
    cost = JobCost("energy", tariff=partial(_tariff, model), follows_from_pace=False)
    return sum_objective(
        cost,
        " mJ",
        readable_unit=("J", 1000),
        parameters={"energy": asdict(model)},
        require_valid=_require_energy_model,
        notes=_notes,
    )


def _tariff(model: Energy, problem: Problem, route: Route) -> Tariff:
    if model not in problem.derived:
        problem.derived[model] = _Meter(problem, model)
    meter = problem.derived[model]
    charges = [meter.charge(*flow) for flow in route.flows]
    if route.traffic:  # it pays for the transceivers alone, since it has no one path through the switches
        charges.append(meter.charge_on(0, 1, route.traffic))
    return Tariff(0, tuple([charge for charge in charges if charge[0] or charge[1]]))


class _Meter:
    """The energy of flows in one problem, in exact millijoules."""

    def __init__(self, problem: Problem, model: Energy) -> None:
        self._topology = topology = problem.topology
        exact = {name: Fraction(repr(value)) for name, value in asdict(model).items()}
        seconds = Fraction(problem.instance.tick)
        self._switching = exact["switching_mw"] * exact["switching_ns"] * _NANO / 2  # for a cell
        self._trimming = exact["sharing"] * exact["trimming_mw"] * seconds  # for a cell and a tick
        self._carrying = exact["pj_per_bit"] / 1000 * seconds  # for 1 Mb/s, a link and a tick
        # In a rounded problem one switch stands for a group whose radices may differ, so it gets the least.
        self._ports: dict[int, int] = {}
        for node, switch in enumerate(topology.datacenter.switches, topology.pool_count):
            group = topology.orbit[node]
            ports = switch.ports or 0
            self._ports[group] = min(self._ports.get(group, ports), ports)
        self._path = cache(self._path_between)
        self.charge_on = cache(self._charge_on)

    def charge(self, one: int, other: int, rate: int) -> tuple[int, int, int]:
        """A flow's charge, as `Tariff` has it."""
        return self.charge_on(*self._path(one, other), rate)

    def _path_between(self, one: int, other: int) -> tuple[int, int]:
        """The Beneš cells between two pools, in billionths, and the links."""
        topology = self._topology
        links = self._topology.links(one, other)
        switches = {topology.parent[topology.node_of(link)] for link in links}
        radices = (self._ports[topology.orbit[switch]] for switch in switches)
        return sum(2 * round(Fraction(log2(ports)) * 10**9) - 10**9 for ports in radices if ports), len(links)

    def _charge_on(self, billionths: int, links: int, rate: int) -> tuple[int, int, int]:
        cells = billionths * _NANO
        once = cells * self._switching
        per_tick = cells * self._trimming + links * rate * self._carrying
        divisor = lcm(once.denominator, per_tick.denominator)
        return int(once * divisor), int(per_tick * divisor), divisor


def _require_energy_model(instance: Instance) -> None:
    """Only a flow across a link costs energy. Without one, any schedule would be called optimal at 0 mJ."""
    site = instance.datacenter
    linked_kinds = {pool.kind for pool in site.pools if pool.parent is not None}
    if not any(site.remote_shares):
        linked_kinds.discard("memory")
    if not instance.jobs or any(linked_kinds.intersection(job.bandwidth) for job in instance.jobs):
        return
    if "cpu" in linked_kinds and any(job.workers > 1 and job.traffic for job in instance.jobs):
        return
    cause = "the data centre has no energy model: no switch has `ports`, and"
    if any(switch.ports for switch in site.switches):
        cause = "the energy model has nothing to count:"
    raise InputError(
        f"{instance.name}: {cause} no job has a `bandwidth` that crosses a link; "
        "choose another objective, such as flow or latency"
    )


def _notes(problem: Problem, has_deadline: bool) -> list[str]:
    notes = trivial_without_deadline(problem, has_deadline)
    works = [job.work for job in problem.jobs if job.bandwidth]
    if not any(switch.ports for switch in problem.instance.datacenter.switches):
        notes.append("no switch has `ports`, so switches have no energy model and only transceivers count")
    if works and sum(works) * problem.instance.tick / len(works) < _SHORT_JOB_SECONDS:
        notes.append(
            f"the jobs last less than {_SHORT_JOB_SECONDS} s on average, so rounding each flow up to whole "
            "millijoules may make up much of the value"
        )
    return notes


ENERGY = energy_objective(Energy())
