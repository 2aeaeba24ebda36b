"""What a reader must know before believing the rows of a gap table."""

import pandas as pd

RESCUE_MARK = "†"
_LATE_SHARE = 0.1  # of the best makespan; from there on, gaps from tick 0 are smaller by a tenth or more


def caveats(table: pd.DataFrame) -> list[str]:
    """A sentence for each way in which the figures of a table from `compare` or `bench` could mislead."""
    return [*_late_clock(table), *_rescues(table)]


def starts_late(table: pd.DataFrame) -> pd.Series:
    """By row, whether the first release is so late that gaps counted from tick 0 hide the differences."""
    if "first_release" not in table:
        return pd.Series(False, table.index)
    return (table["first_release"] > _LATE_SHARE * table["optimum_max"]).fillna(False).astype(bool)


def marked(method: str, rescued: float | None) -> str:
    """A method's name, with a mark if the rescue rule started some of its jobs."""
    return f"{method} {RESCUE_MARK}" if pd.notna(rescued) and rescued else method


def rescue_note(method: str, instance: str, rescued: int, jobs: int) -> str:
    """What it means that the queue had to start jobs which the policy refused on an idle data centre."""
    measured = "and not the policy" if 2 * rescued > jobs else "as well as the policy"
    return (
        f"{method} on {instance}: {rescued:,} of {jobs:,} jobs were rescued, "
        f"so its figures measure the rescue rule {measured}."
    )


def _late_clock(table: pd.DataFrame) -> list[str]:
    late = table[starts_late(table)].drop_duplicates("instance")
    if late.empty:
        return []
    first = late.iloc[0]
    others = f", and {len(late) - 1} more instances start late too" if len(late) > 1 else ""
    return [
        f"{first.instance}: the first release is at tick {first.first_release:,}{others}. Gaps counted from "
        "tick 0 then hide the differences, so read those from the first release "
        "(gap_min_from_release, gap_max_from_release)."
    ]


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
