"""The table that `size` returns, and the sentences that go with it."""

from collections.abc import Iterator
from functools import partial
from math import inf, isfinite, isnan, nan
from statistics import fmean, median
from typing import Any

import numpy as np
import pandas as pd

from ddcopt.comparing.gaps import gap_text
from ddcopt.planning.dimensions import pools_of
from ddcopt.planning.size_searches import Narrowing, Scan, SizeSearch
from ddcopt.problem.instance import Instance
from ddcopt.problem.waits import time_text

_COLUMNS = [
    *("method", "status", "capacity", "capacity_bound", "total", "total_bound", "today", "saving_min"),
    *("saving_max", "excess_min", "excess_max", "makespan", "dropped", "mean_wait", "median_wait"),
    *("p95_wait", "max_wait", "fails_again", "untried", "seconds", "reason", "sized_instance", "result"),
]
_POOLING_COLUMNS = ["pooling_saving_min", "pooling_saving_max"]


def size_table(
    searches: list[SizeSearch], today: Instance, is_relative: bool, interrupted: bool
) -> pd.DataFrame:
    """One row for each search.

    `today` is the instance as the user gave it. The deadline `is_relative` if it comes from today's makespan.
    """
    without_wiring = [search for search in searches if search.sizes.dimension.is_unwired]
    searches = [search for search in searches if search not in without_wiring]
    rows = _rows(searches)
    sizes = searches[0].sizes
    dimension = sizes.dimension
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(
        dict.fromkeys(["makespan", "dropped", "untried"], "Int64")
    )
    notes = list(_notes(searches, today, is_relative))
    trials = []
    if dimension.pooled is None:
        trials = [
            {"method": search.name, "capacity": float(steps * dimension.step), "value": value, "bound": bound}
            for search in searches
            for steps, value, bound in search.trials
        ]
    else:
        table.insert(0, "pooled", [float(search.sizes.dimension.pooled or 0) for search in searches])
        sentences = _add_pooling_savings(table, [row["least_possible"] for row in rows])
        if without_wiring:
            without_pool = [search for search in searches if not search.sizes.dimension.pooled]
            sentences += _add_what_survives(table, _rows(without_pool + without_wiring))
        notes = sentences + notes
    table.attrs = {
        "instance": today.name,
        "what": dimension.name,
        "unit": dimension.unit,
        "step": float(dimension.step),
        "copies": dimension.copies,
        "requirement": sizes.requirement.text,
        "objective": sizes.requirement.objective.name,
        "limit": sizes.requirement.limit,
        "flow_without_waits": sizes.requirement.flow_without_waits,
        "tick": float(today.tick),
        "jobs": len(today.jobs),
        "trials": trials,
        "notes": notes,
        "interrupted": interrupted,
    }
    return table


def _rows(searches: list[SizeSearch]) -> list[dict[str, Any]]:
    return [_row(search, [peer for peer in searches if peer.sizes is search.sizes]) for search in searches]


def _row(search: SizeSearch, peers: list[SizeSearch]) -> dict[str, Any]:
    """`peers` are all the searches over the same sizes. A column that is left out is empty."""
    dimension = search.sizes.dimension
    best = search.best

    def amount(steps: int | None, copies: int = 1) -> float:
        if steps is not None and steps > dimension.last and dimension.is_exhaustive:
            return inf
        return nan if steps is None else float(steps * dimension.step * copies)

    total_of = partial(amount, copies=dimension.copies)
    steps = None if best is None else best.steps
    total = total_of(steps)
    today = nan if dimension.today is None else float(dimension.today)
    row = {
        "method": search.name,
        "status": "unknown" if best is None else "feasible",
        "capacity": amount(steps),
        "total": total,
        "today": today,
        "saving_min": _saving(total, today),
        "excess_min": total - total_of(min((peer.best.steps for peer in peers if peer.best), default=None)),
        "excess_max": total - total_of(max(peer.low for peer in peers)),
        "seconds": round(search.seconds, 3),
        "reason": search.failure,
        "sized_instance": best and best.instance,
        "result": best and best.result,
    }
    if isinstance(search, Scan):
        row |= {
            "saving_max": row["saving_min"],
            "least_possible": amount(search.least_possible),
            "fails_again": amount(search.fails_again),
            "untried": search.untried,
        }
    if isinstance(search, Narrowing):
        search.require_sound()
        row |= {
            "saving_max": _saving(total_of(search.low), today),
            "least_possible": amount(search.low),
            "capacity_bound": amount(search.low),
            "total_bound": total_of(search.low),
        }
        if steps == search.low:
            row["status"] = "optimal"
    if best is not None:
        row |= {"makespan": best.result.makespan, "dropped": len(best.result.dropped)}
        waits = best.waits or [0]
        row |= {"mean_wait": fmean(waits), "median_wait": median(waits), "max_wait": max(waits)}
        row["p95_wait"] = np.percentile(waits, 95, method="inverted_cdf")
    elif search.low <= dimension.last:
        row["reason"] = search.failure or _why_not_found(search)
    elif dimension.is_exhaustive:
        row |= {"status": "infeasible", "reason": f"no amount would do: {search.sizes.what_binds}"}
    else:
        row["reason"] = (
            f"no amount up to {dimension.text(dimension.last)} would do: {search.sizes.what_binds}"
        )
    return row


def _saving(total: float, reference: float) -> float:
    return 1 - total / reference if reference and isfinite(total + reference) else nan


def _why_not_found(search: SizeSearch) -> str:
    runs = [(steps, value) for steps, value, _ in search.trials if value is not None]
    if not runs:
        return "the time ran out"
    largest = search.sizes.dimension.text(max(runs)[0])
    requirement = search.sizes.requirement
    best = min(value for _, value in runs)
    text = f"no size that was tried would do, up to {largest}"
    if requirement.objective.cost is None:
        return (
            f"{text}; the best run {'dropped' if requirement.objective.drops_jobs else 'ended at'} {best:,}"
        )
    if requirement.objective.name == "flow" and best > requirement.limit:
        mean_wait = (best - requirement.flow_without_waits) / len(requirement.problem.jobs)
        return f"{text}; the least mean wait was {time_text(mean_wait * float(search.sizes.instance.tick))}"
    return text


def _notes(searches: list[SizeSearch], today: Instance, is_relative: bool) -> Iterator[str]:
    sizes = searches[0].sizes
    site = sizes.instance.datacenter
    if site.remote_shares != today.datacenter.remote_shares:
        yield f"Jobs were allowed the remote shares {', '.join(map(str, site.remote_shares))}."
    if sizes.dimension.name.startswith(("local memory", "total memory")):
        if any(job.sensitivity for job in today.jobs) and not any(
            host.local_latency for host in pools_of(site, "cpu")
        ):
            yield "The hosts state no local_latency, so their own memory counts as taking 0 ns."
        if min(site.remote_shares) == 1:
            yield "The only remote share is 1, so no job can use local memory."
    a_policy_missed = any(isinstance(search, Scan) and search.best is None for search in searches)
    if is_relative and a_policy_missed and len({search.name for search in searches}) > 1:
        yield (
            "The limits follow the best of the methods. To hold a policy to its own result on "
            "today's hardware, list it alone."
        )
    rescued = dict.fromkeys(search.name for search in searches if search.best and search.best.result.rescued)
    if rescued:
        yield f"{', '.join(rescued)}: refused jobs on an idle data centre, which were then placed for it."


def _add_pooling_savings(table: pd.DataFrame, least: list[float]) -> list[str]:
    """Set each row against the same method without a pool. Gives a sentence for each method.

    `least` is the least total that might do for each row. For a policy, that counts the untried sizes.
    """
    savings = pd.DataFrame(nan, table.index, _POOLING_COLUMNS)
    sentences = []
    for method, rows in table.groupby("method", sort=False):
        plain, *pooled = rows.index
        for row in pooled:
            savings.loc[row] = (
                _saving(table.total[row], least[plain]),
                _saving(least[row], table.total[plain]),
            )
        low, high = savings.loc[pooled].max()
        if not isnan(low) and not isnan(high):
            part = table.pooled[savings.pooling_saving_min[pooled].idxmax()]
            sentences.append(
                f"{method}: pooling saves {gap_text(low, high)} of the memory; "
                f"the least known total with a pool has {100 * part:g}% in it."
            )
    for position, column in enumerate(_POOLING_COLUMNS, list(table.columns).index("today")):
        table.insert(position, column, savings[column])
    return sentences


def _add_what_survives(table: pd.DataFrame, rows: list[dict[str, Any]]) -> list[str]:
    """Set the savings beside those of `rows`, which are the same without the wiring. Gives sentences."""
    shared = pd.DataFrame(rows, columns=_COLUMNS).assign(pooled=table.pooled)
    _add_pooling_savings(shared, [row["least_possible"] for row in rows])
    for column in ("total", "total_bound", *_POOLING_COLUMNS):
        table.insert(list(table.columns).index("today"), f"unwired_{column}", shared[column])
    sentences = []
    for method, own in table.groupby("method", sort=False):
        low, high = own[_POOLING_COLUMNS].max().clip(lower=0)
        shared_low, shared_high = shared.loc[own.index, _POOLING_COLUMNS].max()
        if isnan(low + high + shared_low + shared_high):
            continue
        survives = "so no saving is proven that the wiring could lose"
        if shared_low > 0:
            # The optimum cannot gain from the wiring, but a policy can.
            most = 1 if own.untried.isna().all() else inf
            survives = (
                f"and {gap_text(low / shared_high, min(most, high / shared_low))} of that survives the wiring"
            )
        sentences.append(
            f"{method}: if every host reached every pool, it would save {gap_text(shared_low, shared_high)}, "
            f"{survives}."
        )
    return sentences
