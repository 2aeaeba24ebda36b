"""One decision of a policy, on a drawing of the racks."""

from itertools import islice

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

import ddcopt
from course.presenting import COLOURS
from ddcopt.simulation import Decision

_USED, _NEW, _WIRE = "#c4c4c4", COLOURS[1], "#999999"
_UNITS = {"cpu": "cores", "memory": "GB", "storage": "GB"}
_RACK_HEIGHT, _CORE_HEIGHT = 1.3, 1.6


def nth_decision(instance: ddcopt.Instance, policy: object, number: int, on_block: str = "drop") -> Decision:
    """Replay a run up to one decision, counted from 1. Its `free` is what the policy saw."""
    return next(islice(ddcopt.simulation.steps(instance, policy, on_block), number - 1, None))


def draw_decision(decision: Decision, title: str = "", axes: Axes | None = None) -> None:
    """Each pool is a tank: grey is in use, orange is this job, and the number is what was free before it."""
    free, job, placement = decision.free, decision.job, decision.placement
    pools = free.to_frame().sort_values("rack", key=lambda racks: racks.map(free.racks.index), kind="stable")
    pools["x"] = [place + 0.6 * free.racks.index(rack) for place, rack in enumerate(pools.rack)]
    taken = {}
    if placement:
        request = next(r for r in free.requests(job) if r.share == placement.remote_share)
        taken = {pool: request.amount(kind) for kind, pool in placement.pools.items()}
    if axes is None:
        figure, axes = plt.subplots(figsize=(8, 2.5))
        key = [Patch(color=_USED, label="in use"), Patch(color=_NEW, label="this job")]
        key.append(Patch(facecolor="white", edgecolor="#333", label="free (number: before this job)"))
        figure.legend(handles=key, loc="outside lower center", ncols=3)
    _draw_wires(axes, pools, taken)
    for pool in pools.itertuples():
        used, left = 1 - pool.free / pool.capacity, pool.x - 0.35
        axes.bar(pool.x, used, 0.7, color=_USED)
        axes.bar(pool.x, taken.get(pool.pool, 0) / pool.capacity, 0.7, bottom=used, color=_NEW)
        axes.add_patch(Rectangle((left, 0), 0.7, 1, fill=False, edgecolor="#333", linewidth=0.8))
        label = f"{pool.pool}\n{pool.free:g} {_UNITS.get(pool.kind, '')}"
        axes.text(pool.x, -0.06, label, ha="center", va="top", size=8)
    wants = " and ".join(f"{amount} {_UNITS.get(kind, kind)}" for kind, amount in job.demand.items())
    outcome = " + ".join(taken) or (f"blocked ({decision.cause})" if decision.cause else "?")
    axes.set_title(f"{title}{': ' * bool(title)}{job.name} wants {wants} → {outcome}", parse_math=False)
    axes.set(xlim=(-0.6, pools.x.max() + 0.6), ylim=(-0.45, 1.75))
    axes.set_axis_off()


def _draw_wires(axes: Axes, pools: pd.DataFrame, taken: dict[str, float]) -> None:
    def wire(xs: list[float], ys: list[float], lit: bool) -> None:
        axes.plot(xs, ys, color=_NEW if lit else _WIRE, linewidth=2.5 if lit else 0.8, zorder=1 + lit)

    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "#333"}
    racks_used = set(pools.rack[pools.pool.isin(list(taken))])
    centre = pools.x.mean()
    for rack, members in pools.groupby("rack", sort=False):
        middle = members.x.mean()
        for pool in members.itertuples():
            wire([pool.x, pool.x, middle], [1, 1.08, _RACK_HEIGHT], pool.pool in taken)
        lit = rack in racks_used and len(racks_used) > 1
        wire([middle, middle, centre], [_RACK_HEIGHT, _CORE_HEIGHT, _CORE_HEIGHT], lit)
        axes.text(middle, _RACK_HEIGHT, rack, ha="center", va="center", size=8, bbox=box)
    axes.text(centre, _CORE_HEIGHT + 0.04, "core switch", ha="center", va="center", size=8, bbox=box)
