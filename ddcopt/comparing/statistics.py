"""Summaries of a table from `compare` or `bench`. The unit is the instance: seeds are averaged first."""

from itertools import combinations
from math import nan, sqrt

import pandas as pd
from scipy.special import stdtrit

_AVERAGED = ["value", "gap_min", "gap_max", "seconds", "inter_rack", "mean_latency", "rescued"]


def by_instance(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each instance and method that has a schedule."""
    runs = table[table["value"].notna()].astype(dict.fromkeys(_AVERAGED, float))
    runs = runs.assign(proven=(runs["optimum_min"] == runs["optimum_max"]).fillna(False).astype(bool))
    how = {column: "mean" if column in _AVERAGED else "first" for column in runs.columns}
    del how["instance"], how["method"]
    return runs.groupby(["instance", "method"], sort=False).agg(how).reset_index()


def gap_summary(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each method: mean gaps over all, proven and open instances, and the runs left out."""
    solved, rows = by_instance(table), []
    for method, runs in table.groupby("method", sort=False):
        own = solved[solved["method"] == method]
        proven, bounded = own[own["proven"]], own[~own["proven"]]
        rows.append(
            {"method": method, "instances": len(own), "failed_runs": int(runs["value"].isna().sum())}
            | {column: own[column].mean() for column in _AVERAGED[1:]}
            | {"worst_gap_min": own["gap_min"].max(), "worst_gap_max": own["gap_max"].max()}
            | {"proven_instances": len(proven), "proven_gap": proven["gap_min"].mean()}
            | {"open_instances": len(bounded), "open_gap_min": bounded["gap_min"].mean()}
            | {"open_gap_max": bounded["gap_max"].mean(), "optimal": int((own["gap_max"] == 0).sum())}
        )
    return pd.DataFrame(rows)


def gaps_by(solved: pd.DataFrame, column: str) -> pd.DataFrame:
    """Mean gaps for each value of a column and each method, from the rows of `by_instance`."""
    groups = solved.groupby([column, "method"], sort=False)
    return groups.agg(
        instances=("instance", "nunique"), gap_min=("gap_min", "mean"), gap_max=("gap_max", "mean")
    ).reset_index()


def paired(table: pd.DataFrame) -> pd.DataFrame:
    """Each pair of methods, on the instances where both have a schedule.

    `difference` is the mean of (first's gap - second's) to the best known schedule, which needs no proof
    of the optimum. `low` and `high` are its 95% interval by Student's t.
    """
    solved = by_instance(table)
    excess = solved.pivot(index="instance", columns="method", values="gap_min")
    rows = []
    for first, second in combinations(solved["method"].unique(), 2):
        differences = (excess[first] - excess[second]).dropna().round(12)
        count, mean = len(differences), differences.mean()
        margin = stdtrit(count - 1, 0.975) * differences.std() / sqrt(count) if count > 1 else nan
        scores = (differences < 0).sum(), (differences == 0).sum(), (differences > 0).sum()
        rows.append((first, second, count, mean, mean - margin, mean + margin, *scores))
    columns = ["first", "second", "instances", "difference", "low", "high", "wins", "ties", "losses"]
    return pd.DataFrame(rows, columns=columns)
