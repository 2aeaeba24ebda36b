"""The table that `size` returns, and the sentences that go with it."""

from math import inf, isfinite, isnan, nan
from typing import Any

import pandas as pd

from ddcopt.comparing.gaps import gap_text
from ddcopt.planning.sizing.narrowing import Narrowing
from ddcopt.planning.sizing.question import HardwareQuestion
from ddcopt.planning.sizing.requirements import Deadline
from ddcopt.planning.sizing.scanning import Scan
from ddcopt.planning.sizing.turns import MethodWork
from ddcopt.problem.instance import Instance

OBJECT_COLUMNS = ["sized_instance", "result"]
_COLUMNS = [
    *("method", "status", "capacity", "capacity_bound", "total", "total_bound", "today", "saving_min"),
    *("saving_max", "excess_min", "excess_max", "makespan", "dropped", "fails_again", "untried", "seconds"),
    *("reason", *OBJECT_COLUMNS),
]
_POOLING_COLUMNS = ["pooling_saving_min", "pooling_saving_max"]


def size_table(entries: list[MethodWork], today: Instance, interrupted: bool) -> pd.DataFrame:
    """One row for each entry. `today` is the instance as the user gave it."""
    rows = [_row(entry, entries) for entry in entries]
    question = entries[0].work.question
    is_pooling = entries[0].pooled is not None
    table = pd.DataFrame(rows, columns=["pooled", *_COLUMNS] if is_pooling else _COLUMNS)
    table = table.astype(dict.fromkeys(["makespan", "dropped", "untried"], "Int64"))
    notes = _notes(entries, today)
    if is_pooling:
        notes = _add_pooling_savings(table, pd.Series([row["least_possible"] for row in rows])) + notes
    dimension = question.dimension
    requirement = question.requirement
    table.attrs = {
        "instance": today.name,
        "what": dimension.name,
        "unit": dimension.unit,
        "step": float(dimension.step),
        "copies": dimension.copies,
        "requirement": requirement.text,
        "objective": requirement.objective.name,
        "limit": requirement.limit,
        "jobs": len(today.jobs),
        "trials": [] if is_pooling else _trials(entries),
        "notes": notes,
        "interrupted": interrupted,
    }
    return table


def _row(entry: MethodWork, entries: list[MethodWork]) -> dict[str, Any]:
    work = entry.work
    question = entry.work.question
    dimension = question.dimension
    best = work.best
    peers = [other.work for other in entries if other.work.question is question]
    for peer in peers:
        if isinstance(peer, Narrowing):
            peer.require_sound()

    def amount(steps: int | None, copies: int = 1) -> float:
        if steps is not None and steps > dimension.last and dimension.is_exhaustive:
            return inf
        return nan if steps is None else float(steps * dimension.step * copies)

    steps = None if best is None else best.steps
    is_policy = isinstance(work, Scan)
    total = amount(steps, dimension.copies)
    today = nan if dimension.today is None else float(dimension.today)
    least_total = amount(steps if is_policy else work.low, dimension.copies)
    row = {
        "pooled": nan if entry.pooled is None else float(entry.pooled),
        "method": work.name,
        "status": "unknown"
        if best is None
        else "optimal"
        if steps == work.low and not is_policy
        else "feasible",
        "capacity": amount(steps),
        "capacity_bound": nan if is_policy else amount(work.low),
        "total": total,
        "total_bound": nan if is_policy else least_total,
        "today": today,
        "saving_min": _saving(total, today),
        "saving_max": _saving(least_total, today),
        "excess_min": total
        - amount(min((p.best.steps for p in peers if p.best), default=None), dimension.copies),
        "excess_max": total - amount(max(peer.low for peer in peers), dimension.copies),
        "least_possible": amount(work.least_possible if isinstance(work, Scan) else work.low),
        "fails_again": nan,
        "seconds": round(entry.seconds, 3),
        "reason": entry.failure,
        "sized_instance": best and best.instance,
        "result": best and best.result,
    }
    if best is not None:
        row |= {"makespan": best.result.makespan, "dropped": len(best.result.dropped)}
    if isinstance(work, Scan):
        row |= {"fails_again": amount(work.fails_again), "untried": work.untried}
    if best is None and work.low > dimension.last:
        row["status"] = "infeasible" if dimension.is_exhaustive else "unknown"
        row["reason"] = _why_none(question)
    elif best is None and entry.failure is None:
        row["reason"] = _why_not_found(work)
    return row


def _saving(total: float, reference: float) -> float:
    return 1 - total / reference if reference and isfinite(total + reference) else nan


def _why_none(question: HardwareQuestion) -> str:
    dimension = question.dimension
    which = "no amount" if dimension.is_exhaustive else f"no amount up to {dimension.text(dimension.last)}"
    return f"{which} would do: {question.what_binds}"


def _why_not_found(work: Narrowing | Scan) -> str:
    runs = [trial for trial in work.trials if trial.value is not None]
    if not runs:
        return "the time ran out"
    largest = max(trial.steps for trial in runs)
    best = min(trial.value or 0 for trial in runs)
    figure = f"dropped {best:,}" if work.question.requirement.objective.drops_jobs else f"ended at {best:,}"
    size = work.question.dimension.text(largest)
    return f"no size that was tried would do, up to {size}; the best run {figure}"


def _trials(entries: list[MethodWork]) -> list[dict[str, Any]]:
    step = entries[0].work.question.dimension.step
    return [
        {"method": entry.work.name, "capacity": float(steps * step), "value": value, "bound": bound}
        for entry in entries
        for steps, value, bound in entry.work.trials
    ]


def _notes(entries: list[MethodWork], today: Instance) -> list[str]:
    question = entries[0].work.question
    notes = []
    site = question.instance.datacenter
    dimension = question.dimension
    if site.remote_shares != today.datacenter.remote_shares:
        notes.append(f"Jobs were allowed the remote shares {', '.join(map(str, site.remote_shares))}.")
    adds_local_memory = entries[0].pooled is not None or dimension.name.startswith("local memory")
    hosts = [pool for pool in site.pools if pool.kind == "cpu"]
    if (
        adds_local_memory
        and any(job.sensitivity for job in today.jobs)
        and not any(h.local_latency for h in hosts)
    ):
        notes.append("The hosts state no local_latency, so their own memory counts as taking 0 ns.")
    if adds_local_memory and min(site.remote_shares) == 1:
        notes.append("The only remote share is 1, so no job can use local memory.")
    if isinstance(question.requirement, Deadline) and question.requirement.is_relative:
        scans = [entry.work for entry in entries if isinstance(entry.work, Scan)]
        if any(scan.best is None for scan in scans) and len({entry.work.name for entry in entries}) > 1:
            notes.append(
                "The deadline follows the best of the methods. To hold a policy to its own makespan on "
                "today's hardware, list it alone."
            )
    rescued = dict.fromkeys(e.work.name for e in entries if e.work.best and e.work.best.result.rescued)
    if rescued:
        notes.append(
            f"{', '.join(rescued)}: refused jobs on an idle data centre, which were then placed for it."
        )
    return notes


def _add_pooling_savings(table: pd.DataFrame, least: pd.Series) -> list[str]:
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
