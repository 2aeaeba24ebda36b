"""Kabir's model of what the optical switches and the transceivers draw."""

from functools import cache
from math import log2

import numpy as np

from ddcopt.problem.optics import Energy as Energy
from ddcopt.simulation.trace import Trace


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
        cells = 0.0
        carried = 0
        for one, other, rate in [*flows, migration] if migration else flows:
            on_path, links = path(one, other)
            cells = cells + on_path
            carried = carried + rate * links
        rows.append((end - start, cells, carried) if end > start else (0, 0, 0))  # no time, no circuit
    ticks, cell_count, megabits = np.array(rows, dtype=float).reshape(-1, 3).T
    seconds = ticks * float(trace.problem.instance.tick)
    switching = cell_count / 2 * model.switching_mw * 1e-3 * model.switching_ns * 1e-9
    trimming = model.sharing * cell_count * model.trimming_mw * 1e-3 * seconds
    return np.column_stack([switching + trimming, model.pj_per_bit * 1e-12 * megabits * 1e6 * seconds])
