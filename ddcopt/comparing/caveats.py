"""What a reader must know before believing the rows of a gap table."""

from math import inf

import pandas as pd

from ddcopt.comparing.rule_sets import labelled

RESCUE_MARK = "†"
GAP_IN_TWO_PARTS = (
    "The gap has two parts: what a better order of the queue would recover, and what remains with the best "
    "order found. The second is an upper limit on what placement costs, since a still better order may exist."
)
REAL_SCHEDULER = "real scheduler (logged, not checked)"
LOGGED_IN_NO_GAP = (
    "The real scheduler's figures are logged and not checked, and they enter no gap: the real machine had "
    "other hardware and rules, and also ran the jobs that the import left out."
)


def caveats(table: pd.DataFrame) -> list[str]:
    """A sentence for each way in which the figures of a table from `compare` or `bench` could mislead."""
    table = labelled(table)
    return [*_rescues(table), *_durations(table), *_orders(table), *_logged(table), *_no_ratio(table)]


def marked(method: str, rescued: float | None) -> str:
    """A method's name, with a mark if the rescue rule started some of its jobs."""
    return f"{method} {RESCUE_MARK}" if pd.notna(rescued) and rescued else method


def yes_or_no(answer: bool | None) -> str:
    """A cell for a fact that older results did not record."""
    return "?" if pd.isna(answer) else "yes" if answer else "no"


def beside_the_log(table: pd.DataFrame) -> pd.DataFrame:
    """For each instance from a log: the real scheduler's makespan and mean wait, then each method's."""
    columns = ["makespan", "mean_wait"]
    parts = []
    for instance, runs in labelled(table).dropna(subset="logged_makespan").groupby("instance", sort=False):
        logged = runs[["logged_makespan", "logged_mean_wait"]].head(1).set_axis(columns, axis="columns")
        ours = runs.groupby("method", sort=False)[[*columns, "rescued"]].mean().reset_index()
        ours["method"] = list(map(marked, ours["method"], ours["rescued"]))
        parts.append(pd.concat([logged.assign(method=REAL_SCHEDULER), ours]).assign(instance=instance))
    return pd.concat(parts, ignore_index=True)[["instance", "method", *columns]]


def rescue_note(method: str, instance: str, rescued: int, jobs: int) -> str:
    """What it means that the queue had to start jobs which the policy refused on an idle data centre."""
    measured = "and not the policy" if 2 * rescued > jobs else "as well as the policy"
    return (
        f"{method} on {instance}: {rescued:,} of {jobs:,} jobs were rescued, "
        f"so its figures measure the rescue rule {measured}."
    )


def _rescues(table: pd.DataFrame) -> list[str]:
    notes = []
    for method, runs in table[table["rescued"].fillna(0) > 0].groupby("method", sort=False):
        worst = runs.loc[(runs["rescued"] / runs["jobs"]).idxmax()]
        others = runs["instance"].nunique() - 1
        note = rescue_note(method, worst.instance, worst.rescued, worst.jobs)
        notes.append(
            f"{RESCUE_MARK} {note}" + (f" Other instances with rescues: {others}." if others else "")
        )
    return notes


def _durations(table: pd.DataFrame) -> list[str]:
    used = table.dropna(subset="used_durations").groupby("method", sort=False)["used_durations"].any()
    if used.all():
        return []
    return [f"The optimum uses every job's duration. These used none: {', '.join(used.index[~used])}."]


def _no_ratio(table: pd.DataFrame) -> list[str]:
    names = table.loc[table["gap_min"] == inf, "instance"].unique()
    if not len(names):
        return []
    others = f" and {len(names) - 1} more instances" if len(names) > 1 else ""
    return [f"On {names[0]}{others} the optimum is 0, so a gap has no ratio: read the difference from it."]


def _logged(table: pd.DataFrame) -> list[str]:
    return [LOGGED_IN_NO_GAP] if "logged_makespan" in table else []


def _orders(table: pd.DataFrame) -> list[str]:
    if "best_order" not in table:
        return []
    cut_short = table[table["orders_cut_short"].fillna(False)]
    if cut_short.empty:
        return [GAP_IN_TWO_PARTS]
    return [
        GAP_IN_TWO_PARTS,
        f"The search for an order was cut short in {len(cut_short)} of {table['best_order'].count()} runs, "
        f"after as few as {cut_short['shuffles'].min()} random orders. A higher time limit gives it more.",
    ]
