"""Summaries of a table from `compare` or `bench`. The unit is the instance: seeds are averaged first."""

from itertools import combinations
from math import nan, sqrt

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ddcopt.comparing.outcomes import ORDER_GAPS
from ddcopt.comparing.rule_sets import labelled

SIGNIFICANCE = 0.05
SUM_FIGURES = ["excess_min", "excess_max", "mean_flow", "mean_wait", "mean_bounded_slowdown"]
_FEWEST_FOR_A_BOOTSTRAP = 5
_AVERAGED = ["value", "makespan", "gap_min", "gap_max", "seconds", "inter_rack", "mean_latency", "rescued"]
_AVERAGED += ["gap_min_from_release", "gap_max_from_release", *ORDER_GAPS, *SUM_FIGURES]
_SIZES = {30: "up to 30 jobs", 200: "31 to 200 jobs", 1000: "201 to 1,000 jobs", np.inf: "over 1,000 jobs"}
_PAIR_COLUMNS = ["first", "second", "instances", "difference", "low", "high", "wins", "ties", "losses"]
_PAIR_COLUMNS += ["median", "bootstrap_low", "bootstrap_high", "p", "p_holm", "verdict"]


def by_instance(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each instance and method, with the means over its seeds.

    A policy under other rules than the default counts as a method of its own, such as `risa [order=area]`.
    `failed_runs` counts the seeds without a schedule. Where that is all of them, the means are NaN.
    """
    averaged, failed = [column for column in _AVERAGED if column in table], table["value"].isna()
    runs = labelled(table).astype(dict.fromkeys(averaged, float))
    runs.loc[failed, averaged] = nan
    runs["failed_runs"] = failed.astype(int)
    runs["proven"] = (runs["optimum_min"] == runs["optimum_max"]).fillna(False).astype(bool)
    runs["size"] = pd.cut(runs["jobs"], [-1, *_SIZES], labels=list(_SIZES.values())).astype(str)
    how = dict.fromkeys(runs.columns.drop(["instance", "method"]), "first") | dict.fromkeys(averaged, "mean")
    return runs.groupby(["instance", "method"], sort=False).agg(how | {"failed_runs": "sum"}).reset_index()


def gap_summary(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each method: its mean, median and worst gaps, and the number of runs that these leave out.

    The mean is also given apart for the instances whose optimum is proven, and for those where it is open.
    """
    rows = []
    for method, runs in by_instance(table).groupby("method", sort=False):
        own = runs[runs["value"].notna()]
        proven, bounded = own[own["proven"]], own[~own["proven"]]
        rows.append(
            {"method": method, "instances": len(own), "failed_runs": int(runs["failed_runs"].sum())}
            | {column: own[column].mean() for column in _AVERAGED[2:8]}
            | {"worst_gap_min": own["gap_min"].max(), "worst_gap_max": own["gap_max"].max()}
            | {"proven_instances": len(proven), "proven_gap": proven["gap_min"].mean()}
            | {"open_instances": len(bounded), "open_gap_min": bounded["gap_min"].mean()}
            | {"open_gap_max": bounded["gap_max"].mean(), "optimal": int((own["gap_max"] == 0).sum())}
            | {"median_gap_min": own["gap_min"].median(), "median_gap_max": own["gap_max"].median()}
            | {"used_durations": own["used_durations"].max()}
            | {column: own[column].mean() for column in [*_AVERAGED[8:], *_AVERAGED[:2]] if column in own}
        )
    return pd.DataFrame(rows)


def gaps_by(means: pd.DataFrame, column: str) -> pd.DataFrame:
    """Mean and median gaps for each value of a column and each method, from the rows of `by_instance`."""
    groups = means.groupby([column, "method"], sort=False)
    return groups.agg(
        instances=("gap_min", "count"),
        gap_min=("gap_min", "mean"),
        gap_max=("gap_max", "mean"),
        median_gap_min=("gap_min", "median"),
        median_gap_max=("gap_max", "median"),
        failed_runs=("failed_runs", "sum"),
    ).reset_index()


def paired(table: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """Each pair of methods, on the instances where both have a schedule.

    An instance's difference is the first method's gap to the best known schedule less the second's, which
    needs no proof of the optimum. `difference` and `median` sum these up. The mean has a 95% interval by the
    bootstrap (`bootstrap_low`, `bootstrap_high`) and one by Student's t (`low`, `high`). `p` is that of
    Wilcoxon's two-sided signed-rank test, and `p_holm` is corrected for the number of pairs. `verdict` names
    the better method if `p_holm` is below 0.05, and says why there is none otherwise.

    Args:
        by: "family", "size" or another column, to compare within each of its values apart.
    """
    means = by_instance(table)
    if by is None:
        return _pairs(means)
    groups = [_pairs(own).assign(**{by: value}) for value, own in means.groupby(by, sort=False)]
    return pd.concat(groups, ignore_index=True)[[by, *_PAIR_COLUMNS]]


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction of p-values for having made that many tests."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(corrected, 1)


def _pairs(means: pd.DataFrame) -> pd.DataFrame:
    gaps = means.pivot(index="instance", columns="method", values="gap_min").replace(np.inf, nan)
    methods = means.loc[means["value"].notna(), "method"].unique()
    rows = [_pair(first, second, gaps[first] - gaps[second]) for first, second in combinations(methods, 2)]
    for row, corrected in zip(rows, holm(np.array([row["p"] for row in rows])), strict=True):
        # If one method won on every instance where the two differ, p would be 2 / 2**(such instances).
        least_p = 2 * 0.5 ** (row["wins"] + row["losses"]) * len(rows)
        if corrected < SIGNIFICANCE:
            row["verdict"] = row["ahead"]
        elif row["ties"] == row["instances"] >= _FEWEST_FOR_A_BOOTSTRAP:
            row["verdict"] = "always equal"
        else:
            row["verdict"] = "too few instances" if least_p >= SIGNIFICANCE else "no clear difference"
        row["p_holm"] = corrected
    return pd.DataFrame(rows, columns=_PAIR_COLUMNS)


def _pair(first: str, second: str, differences: pd.Series) -> dict:
    from scipy.stats import wilcoxon

    differences = differences.dropna().round(12)
    count, mean, unequal = len(differences), differences.mean(), differences[differences != 0]
    margin = stdtrit(count - 1, 0.975) * differences.std() / sqrt(count) if count > 1 else nan
    signed_ranks = np.sign(unequal) * unequal.abs().rank()
    return (
        {"first": first, "second": second, "instances": count, "median": differences.median()}
        | {"difference": mean, "low": mean - margin, "high": mean + margin}
        | {"wins": (unequal < 0).sum(), "ties": count - len(unequal), "losses": (unequal > 0).sum()}
        | dict(zip(("bootstrap_low", "bootstrap_high"), _bootstrap(differences.to_numpy()), strict=True))
        | {"p": wilcoxon(unequal.to_numpy()).pvalue if len(unequal) > 1 else 1.0}
        | {"ahead": first if signed_ranks.sum() < 0 else second}
    )


def _bootstrap(differences: np.ndarray) -> tuple[float, float]:
    """The 95% interval of the mean, bias-corrected and accelerated. The seed is fixed, so it repeats."""
    from scipy.stats import bootstrap

    if len(differences) < _FEWEST_FOR_A_BOOTSTRAP:
        return nan, nan
    if differences.min() == differences.max():
        return differences[0], differences[0]
    low, high = bootstrap([differences], np.mean, batch=500, random_state=0).confidence_interval
    return low, high
