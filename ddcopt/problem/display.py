"""Instances and results as HTML, for Jupyter. Only the first rows are shown, whatever the size."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from html import escape
from itertools import islice
from math import ceil, isfinite
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ddcopt.problem.datacenter import Pool
    from ddcopt.problem.instance import Instance
    from ddcopt.problem.job import Job
    from ddcopt.problem.result import Result, ScheduledJob

_MOST_ROWS = 12
_LONGEST_CELL = 120
_LONGEST_NOTE = 600
_UNITS = {"cpu": "cores", "memory": "GB", "storage": "GB"}
_BAR_PIXELS = 200


class _Html(str):
    """Markup of our own, which is not escaped again."""


def instance_html(instance: "Instance") -> str:
    """An instance's pools by kind and its first jobs, as Jupyter shows them."""
    pools = instance.datacenter.pools
    jobs = instance.jobs
    by_kind: dict[str, list[Pool]] = defaultdict(list)
    for pool in pools:
        by_kind[pool.kind].append(pool)
    counts = [_count(len(jobs), "job"), _count(len(pools), "pool")]
    counts.append(_count(len(instance.datacenter.switches), "switch", "switches"))
    tick = "" if instance.tick == 1 else f"; a tick is {instance.tick:f} s"
    return _page(
        f"<p><b>{_text(instance.name)}</b>: {', '.join(counts)}{tick}</p>",
        _table((_kind_row(*group) for group in by_kind.items()), len(by_kind), "kind"),
        _table(map(_job_row, jobs), len(jobs), "job"),
    )


def result_html(result: "Result") -> str:
    """A result's figures, its notes and the first rows of its schedule, as Jupyter shows them."""
    facts: list[str] = [result.status + (" under side constraints" if result.constrained else "")]
    if result.makespan is not None:
        facts.append(f"makespan {result.makespan:,}")
    if result.lower_bound is not None:
        source = f" ({result.bound_source})" if result.bound_source else ""
        facts.append(f"lower bound {result.lower_bound:,}{source}")
    if result.objective != "makespan" and result.value is not None:
        facts.append(f"{result.objective} {result.value:,}")
        if result.value_bound is not None:
            facts.append(f"bound {result.value_bound:,}")
    if result.second_value is not None:
        facts.append(f"then {result.then} {result.second_value:,}")
    if result.finish_by is not None:
        facts.append(f"deadline {result.finish_by:,}")
    if (gap := result.gap) and isfinite(gap):
        facts.append(f"at most {ceil(round(1000 * gap, 9)) / 10}% above the optimum")
    if result.rescued:
        facts.append(f"{_count(result.rescued, 'job')} rescued")
    notes = islice(filter(None, (result.reason, *result.notes)), _MOST_ROWS)
    horizon = max((row.end for row in result.schedule), default=0)
    rows = (_schedule_row(row, horizon or 1) for row in result.schedule)
    heading = f"<b>{_text(result.method or 'result')}</b> on <b>{_text(result.instance or 'an instance')}</b>"
    return _page(
        f"<p>{heading}: {_text(', '.join(facts), _LONGEST_NOTE)}</p>",
        *(f'<p style="white-space:pre-wrap">{_text(note, _LONGEST_NOTE)}</p>' for note in notes),
        _table(rows, len(result.schedule), "job"),
    )


def _kind_row(kind: str, pools: Sequence["Pool"]) -> dict[str, str]:
    local = sum(pool.local_memory for pool in pools)
    return {
        "kind": kind,
        "pools": f"{len(pools):,}",
        "total capacity": f"{_number(sum(pool.capacity for pool in pools))} {_UNITS.get(kind, '')}",
        "total local memory": f"{_number(local)} GB" if local else "",
    }


def _job_row(job: "Job") -> dict[str, str]:
    hot = job.hot_share and job.hot_access and f"{job.hot_share:%} get {job.hot_access:%}"
    return {
        "job": job.name,
        "work": _number(job.work),
        "demand": _amounts(job.demand),
        "sensitivity": _number(job.sensitivity or None),
        "max latency (ns)": _number(job.max_latency),
        "bandwidth (Gb/s)": _amounts(job.bandwidth),
        "hot pages": hot or "",
        "requires": ", ".join(f"{kind} {' or '.join(labels)}" for kind, labels in job.requires.items()),
        "release": _number(job.release or None),
        "after": ", ".join(job.after),
        "due": _number(job.due),
        "estimate": _number(job.estimate),
    }


def _schedule_row(row: "ScheduledJob", horizon: int) -> dict[str, str]:
    left, width = (_BAR_PIXELS * ticks / horizon for ticks in (row.start, row.end - row.start))
    bar = f"margin-left:{left:.0f}px;width:{max(1, width):.0f}px;height:10px;background:#0072B2"
    return {
        "job": row.job,
        "start": f"{row.start:,}",
        "end": f"{row.end:,}",
        "pools": ", ".join(row.pools.values()),
        "remote share": _number(row.remote_share or None),
        "time": _Html(f'<div style="width:{_BAR_PIXELS}px"><div style="{bar}"></div></div>'),
    }


def _page(*parts: str) -> str:
    # The classes stop MathJax from reading a name with two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(rows: Iterable[dict[str, str]], total: int, noun: str) -> str:
    """A column that is empty in every row shown is left out."""
    if not (shown := list(islice(rows, _MOST_ROWS))):
        return ""
    columns = [column for column in shown[0] if any(row[column] for row in shown)]
    head = "".join(f"<th>{column}</th>" for column in columns)
    body = "".join(f"<tr>{''.join(f'<td>{_text(row[c])}</td>' for c in columns)}</tr>" for row in shown)
    rest = f"<p>… and {_count(total - len(shown), f'more {noun}')}</p>" if total > len(shown) else ""
    return f'<table style="margin-left:0"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{rest}'


def _text(text: str, longest: int = _LONGEST_CELL) -> str:
    if isinstance(text, _Html):
        return text
    # Some front ends drop the classes of `_page`, but MathJax never looks for a formula across elements.
    plain = escape(text if len(text) <= longest else text[: longest - 1] + "…")
    return plain.replace("\\", "<span>\\</span>").replace("$", "<span>$</span>")


def _amounts(by_kind: Mapping[str, Decimal]) -> str:
    return ", ".join(f"{kind} {_number(amount)}" for kind, amount in by_kind.items())


def _number(value: Decimal | int | None) -> str:
    return "" if value is None else f"{Decimal(value):,f}"


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
