"""Kabir's model of what the optical switches and the transceivers draw."""

from dataclasses import dataclass, fields
from functools import cache
from math import log2

import numpy as np

from ddcopt.simulation.parameters import check_number_field
from ddcopt.simulation.trace import Trace


@dataclass(frozen=True)
class Energy:
    """The parameters of the energy model.

    The first four defaults are assumptions; the transceivers' figure is in Kabir's slides.
    """

    switching_mw: float = 13.75  # P_swcell
    trimming_mw: float = 22.67  # P_trimcell
    sharing: float = 0.9  # α: two paths can share a cell
    switching_ns: float = 10.0  # lat_sw
    pj_per_bit: float = 22.5  # on each link crossed

    def __post_init__(self) -> None:
        for field in fields(self):
            check_number_field(self, field.name, most=1 if field.name == "sharing" else 10**9)


def joules(trace: Trace, model: Energy) -> np.ndarray:
    """A row for each holding of the trace: the energy in switches, and that in transceivers."""
    topology = trace.problem.topology

    @cache
    def path(one: int, other: int) -> tuple[float, int]:
        """The Beneš cells and the links between two pools."""
        links = topology.links(one, other)
        switches = {topology.parent[topology.node_of(link)] for link in links}
        radices = (topology.datacenter.switches[node - topology.pool_count].ports for node in switches)
        return sum(2 * log2(ports) - 1 for ports in radices if ports), len(links)

    rows = []
    for _, start, end, footprint, migration in trace.holdings:
        pools = footprint.pools
        flows = [(pools[one], pools[other], rate) for one, other, rate in footprint.split.flows]
        cells, carried = 0.0, 0
        for one, other, rate in [*flows, migration] if migration else flows:
            on_path, links = path(one, other)
            cells, carried = cells + on_path, carried + rate * links
        rows.append((end - start, cells, carried) if end > start else (0, 0, 0))  # no time, no circuit
    ticks, cell_count, megabits = np.array(rows, dtype=float).reshape(-1, 3).T
    seconds = ticks * float(trace.problem.instance.tick)
    switching = cell_count / 2 * model.switching_mw * 1e-3 * model.switching_ns * 1e-9
    trimming = model.sharing * cell_count * model.trimming_mw * 1e-3 * seconds
    return np.column_stack([switching + trimming, model.pj_per_bit * 1e-12 * megabits * 1e6 * seconds])
