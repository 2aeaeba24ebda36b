"""Summaries of a table from `compare` or `bench`, and their caveats.

The unit is the instance: seeds are averaged first. In tests and intervals, so are the variants of one base
instance, such as its jobs on several data centres.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import combinations
from math import inf, nan

import numpy as np
import pandas as pd

from ddcopt.comparing.choices import labelled
from ddcopt.comparing.outcomes import ORDER_GAPS
from ddcopt.problem.logged import LOGGED

RESCUE_MARK = "†"
GAP_IN_TWO_PARTS = (
    "The gap has two parts: what a better order of the queue would recover, and what remains with the best "
    "order found. The second is an upper limit on what placement costs, since a still better order may exist."
)
_REAL_SCHEDULER = "real scheduler (logged, not checked)"
LOGGED_IN_NO_GAP = (
    "The real scheduler's figures are logged and not checked, and they enter no gap. The log does not "
    "say which pools a job had, and the real machine may have had other hardware, rules and jobs."
)

_LOGGED_ROW = (
    f"The row `{LOGGED}` has the log's own start times, which pass the checker. The real scheduler also had "
    "rules of its own, and any jobs that the import left out."
)
_NEGLIGIBLE_SHARE = 0.01  # of a makespan
_SIGNIFICANCE = 0.05
SUM_FIGURES = ["excess_min", "excess_max", "mean_flow", "mean_wait", "mean_bounded_slowdown"]
_FEWEST_TO_CALL_EQUAL = 5  # instances, on all of which two methods tie
_MOST_FOR_THE_EXACT_TEST = 50  # differences; SciPy's own limit for the exact distribution
_MAIN_FIGURES = ["gap_min", "gap_max", "seconds", "inter_rack", "mean_latency", "rescued"]
_FURTHER_FIGURES = [*ORDER_GAPS, *SUM_FIGURES, "value", "makespan"]
_SIZES = {30: "up to 30 jobs", 200: "31 to 200 jobs", 1000: "201 to 1,000 jobs", np.inf: "over 1,000 jobs"}
_PAIR_COLUMNS = ["first", "second", "instances", "difference", "low", "high", "wins", "ties", "losses"]
_PAIR_COLUMNS += ["median", "typical", "confidence", "p", "p_holm", "verdict"]


def gap_summary(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each method: its mean, median and worst gaps, and the number of runs that these leave out.

    The mean is also given apart for the instances whose optimum is proven, and for those where it is open.
    """
    rows = []
    for method, runs in by_instance(table).groupby("method", sort=False):
        own = runs[runs["value"].notna()]
        proven = own[own["proven"]]
        bounded = own[~own["proven"]]
        rows.append(
            {"method": method, "instances": len(own), "failed_runs": int(runs["failed_runs"].sum())}
            | dict(own[_MAIN_FIGURES].mean())
            | {"worst_gap_min": own["gap_min"].max(), "worst_gap_max": own["gap_max"].max()}
            | {"proven_instances": len(proven), "proven_gap": proven["gap_min"].mean()}
            | {"open_instances": len(bounded), "open_gap_min": bounded["gap_min"].mean()}
            | {"open_gap_max": bounded["gap_max"].mean(), "optimal": int((own["gap_max"] == 0).sum())}
            | {"median_gap_min": own["gap_min"].median(), "median_gap_max": own["gap_max"].median()}
            | {"used_durations": own["used_durations"].max()}
            | dict(own.filter(_FURTHER_FIGURES).mean())
        )
    return pd.DataFrame(rows)


def paired(table: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """Each pair of methods, on the instances where both have a schedule.

    An instance's difference is the first method's gap to the best known schedule less the second's, which
    needs no proof of the optimum. Where that schedule's value is 0, the difference between two unequal values
    is infinite. `difference` and `median` sum these up. `p` is that of Wilcoxon's two-sided signed-rank test,
    and `p_holm` is corrected for the number of pairs. `verdict` names the better method if `p_holm` is below
    0.05, and says why there is none otherwise. The variants of one `base_instance` count as one instance,
    with the mean of their differences.

    `typical` is Hodges and Lehmann's estimate of the difference, over the instances on which the two differ.
    Its interval from `low` to `high` holds all that the same test does not reject at the `confidence` that
    Holm's correction asks of the pair. So it lies on one side of 0 exactly when the verdict names a method.

    Args:
        by: "family", "size" or another column, to compare within each of its values apart.
    """
    means = by_instance(table)
    if by is None:
        return _pairs(means)
    groups = [_pairs(own).assign(**{by: value}) for value, own in means.groupby(by, sort=False)]
    return pd.concat(groups, ignore_index=True)[[by, *_PAIR_COLUMNS]]


def by_instance(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each instance and method, with the means over its seeds.

    A policy under other rules than the default counts as a method of its own, such as `risa [order=area]`.
    Of the `runs`, the `failed_runs` have no schedule. Where that is all of them, the means are NaN.
    """
    averaged = [column for column in _MAIN_FIGURES + _FURTHER_FIGURES if column in table]
    failed = table["value"].isna()
    runs = labelled(table).astype(dict.fromkeys(averaged, float)).assign(base_instance=base_instances(table))
    runs.loc[failed, averaged] = nan
    runs["runs"] = 1
    runs["failed_runs"] = failed.astype(int)
    runs["proven"] = (runs["optimum_min"] == runs["optimum_max"]).fillna(False).astype(bool)
    runs["size"] = pd.cut(runs["jobs"], [-1, *_SIZES], labels=list(_SIZES.values())).astype(str)
    how = dict.fromkeys(runs.columns.drop(["instance", "method"]), "first") | dict.fromkeys(averaged, "mean")
    how |= {"runs": "sum", "failed_runs": "sum"}
    return runs.groupby(["instance", "method"], sort=False).agg(how).reset_index()


def base_instances(table: pd.DataFrame) -> pd.Series:
    """For each row, the name that it shares with all rows that are no independent evidence beside it."""
    return table.get("base_instance", table["instance"]).fillna(table["instance"])


def proof_shares(runs: pd.DataFrame) -> pd.Series:
    """The share of its instance that each run stands for, among its method's seeds and deadlines."""
    return 1 / runs.groupby(["instance", "method"])["status"].transform("size")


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


def with_unchecked_log(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the instances that come from a log whose own start times have no row."""
    checked = table.loc[table["method"] == LOGGED, "instance"]
    has_log = table["logged_makespan"].notna() if "logged_makespan" in table else False
    return table[~table["instance"].isin(checked) & has_log]


def set_by_arrivals(table: pd.DataFrame) -> list[str]:
    """The instances of a table of makespans whose best one is hardly longer than if no job ever waited."""
    if "first_release" not in table or "undelayed_makespan" not in table:
        return []
    runs = table.dropna(subset=["undelayed_makespan", "optimum_max"])
    added = runs["optimum_max"] - runs["undelayed_makespan"]
    is_negligible = added <= _NEGLIGIBLE_SHARE * (runs["undelayed_makespan"] - runs["first_release"])
    return list(runs.loc[is_negligible, "instance"].unique())


def wait_summary(table: pd.DataFrame, objective: str, by: list[str]) -> pd.DataFrame:
    """The waits in seconds, for each value of the columns `by`: means over instances, but the longest of all.

    Seeds are averaged first. `times_least_min` and `_max` are the objective's mean over the least possible.
    """
    runs = labelled(table).dropna(subset="mean_delay")
    means = list(runs.filter(["mean_value", "least_mean_min", "least_mean_max"]))
    times = ["mean_delay", "median_wait", "p95_wait", "max_wait"]
    for column in times if objective == "slowdown" else times + means:
        runs = runs.assign(**{column: runs[column] * runs["tick"]})
    how = dict.fromkeys([*times, *means, "rescued"], "mean") | {"weighted": "any"}
    each = runs.groupby(["instance", "method"], sort=False).agg(how).assign(instances=1)
    summary = each.groupby(by, sort=False).agg(how | {"max_wait": "max", "instances": "sum"}).reset_index()
    if means:
        # 0 over 0 is a schedule without delay, which is as good as the best.
        summary["times_least_min"] = (summary["mean_value"] / summary["least_mean_max"]).fillna(1)
        summary["times_least_max"] = (summary["mean_value"] / summary["least_mean_min"]).fillna(1)
    return summary


def beside_the_log(table: pd.DataFrame) -> pd.DataFrame:
    """For the rows of `with_unchecked_log`: the real makespan and mean wait, and then each method's."""
    columns = ["makespan", "mean_wait"]
    parts = []
    for instance, runs in labelled(with_unchecked_log(table)).groupby("instance", sort=False):
        logged = runs[["logged_makespan", "logged_mean_wait"]].head(1).set_axis(columns, axis="columns")
        ours = runs.groupby("method", sort=False)[[*columns, "rescued"]].mean().reset_index()
        ours["method"] = list(map(marked, ours["method"], ours["rescued"]))
        parts.append(pd.concat([logged.assign(method=_REAL_SCHEDULER), ours]).assign(instance=instance))
    return pd.concat(parts, ignore_index=True)[["instance", "method", *columns]]


def caveats(table: pd.DataFrame) -> Iterator[str]:
    """A sentence for each way in which the figures of a table from `compare` or `bench` could mislead."""
    table = labelled(table)
    for method, runs in table[table["rescued"].fillna(0) > 0].groupby("method", sort=False):
        worst = runs.loc[(runs["rescued"] / runs["jobs"]).idxmax()]
        others = runs["instance"].nunique() - 1
        note = rescue_note(method, worst.instance, worst.rescued, worst.jobs)
        yield f"{RESCUE_MARK} {note}" + (f" Other instances with rescues: {others}." if others else "")

    if (bases := base_instances(table).nunique()) < (instances := table["instance"].nunique()):
        yield (
            f"Instances with the same jobs or the same generator seed are not independent, so tests and "
            f"intervals count these {instances} as {bases}."
        )

    used = table.dropna(subset="used_durations").groupby("method", sort=False)["used_durations"].any()
    if not used.all():
        yield f"The optimum uses every job's duration. These used none: {', '.join(used.index[~used])}."

    if "best_order" in table:
        yield GAP_IN_TWO_PARTS
        cut_short = table[table["orders_cut_short"].fillna(False)]
        if len(cut_short):
            yield (
                f"The search for an order was cut short in {len(cut_short)} of {table['best_order'].count()} "
                f"runs, after as few as {cut_short['shuffles'].min()} random orders. "
                "A higher time limit gives it more."
            )

    if (table["method"] == LOGGED).any():
        yield _LOGGED_ROW
    if len(with_unchecked_log(table)):
        yield LOGGED_IN_NO_GAP

    if idle := set_by_arrivals(table):
        others_too = f" and {len(idle) - 1} more instances" if len(idle) > 1 else ""
        gaps = table.loc[table["instance"].isin(idle) & (table["method"] != LOGGED), "gap_min"]
        worth = "little" if gaps.max() > _NEGLIGIBLE_SHARE else "nothing"
        yield (
            f"On {idle[0]}{others_too} the arrivals set the makespan, so it says {worth} about the policies. "
            "--objective flow judges them by their waits."
        )

    names = table.loc[table["gap_min"] == inf, "instance"].unique()
    if len(names):
        more = f" and {len(names) - 1} more instances" if len(names) > 1 else ""
        yield f"On {names[0]}{more} the optimum is 0, so a gap has no ratio: read the difference from it."


def marked(method: str, rescued: float | None) -> str:
    """A method's name, with a mark if the rescue rule started some of its jobs."""
    return f"{method} {RESCUE_MARK}" if pd.notna(rescued) and rescued else method


def yes_or_no(answer: bool | None) -> str:
    """A cell for a fact that older results did not record."""
    return "?" if pd.isna(answer) else "yes" if answer else "no"


def rescue_note(method: str, instance: str, rescued: int, jobs: int) -> str:
    """What it means that the queue had to start jobs which the policy refused on an idle data centre."""
    measured = "and not the policy" if 2 * rescued > jobs else "as well as the policy"
    return (
        f"{method} on {instance}: {rescued:,} of {jobs:,} jobs were rescued, "
        f"so its figures measure the rescue rule {measured}."
    )


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction of p-values for having made that many tests."""
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(corrected, 1)


def _pairs(means: pd.DataFrame) -> pd.DataFrame:
    by_method = means.dropna(subset="value").set_index("instance").groupby("method", sort=False)
    pairs = {
        (first, second): _differences(first_runs, second_runs)
        for (first, first_runs), (second, second_runs) in combinations(by_method, 2)
    }
    p_values = np.array([_signed_rank_p(differences[differences != 0]) for differences in pairs.values()])
    corrected = holm(p_values)
    # Holm's procedure tests the least p at 0.05 / pairs, the next at 0.05 / (pairs - 1), and so on.
    # It stops at the first that fails, whose level then stands for all the rest.
    steps = np.minimum(p_values.argsort().argsort(), (corrected < _SIGNIFICANCE).sum())
    levels = _SIGNIFICANCE / (len(pairs) - steps)
    rows = [
        _pair(*names, differences, level, p_holm < _SIGNIFICANCE, len(pairs))
        for (names, differences), p_holm, level in zip(pairs.items(), corrected, levels, strict=True)
    ]
    return pd.DataFrame(rows, columns=_PAIR_COLUMNS).assign(p=p_values, p_holm=corrected)


def _differences(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    """By base instance that both solved. Where both gaps are infinite, the values tell who is ahead."""
    by_value = (first["value"] - second["value"]).dropna()
    infinite = np.copysign(inf, by_value).where(by_value != 0, 0)
    differences = (first["gap_min"] - second["gap_min"]).fillna(infinite).dropna()
    return differences.groupby(first["base_instance"], sort=False).mean().fillna(0).round(12)


def _signed_rank_p(unequal: pd.Series, **options: str) -> float:
    from scipy.stats import wilcoxon  # slow to load, and only `paired` needs it

    return wilcoxon(unequal.to_numpy(), **options).pvalue if len(unequal) > 1 else 1.0


@np.errstate(invalid="ignore")  # infinite differences of both signs have no mean
def _pair(
    first: str, second: str, differences: pd.Series, level: float, is_significant: bool, pairs: int
) -> dict:
    unequal = differences[differences != 0]
    signed_ranks = np.sign(unequal) * unequal.abs().rank()
    side = np.sign(signed_ranks.sum()) if is_significant else 0
    if side:
        verdict = first if side < 0 else second
    elif unequal.empty and len(differences) >= _FEWEST_TO_CALL_EQUAL:
        verdict = "always equal"
    else:
        # If one method won on every instance where the two differ, p would be 2 / 2**(such instances).
        least_p = 2 * 0.5 ** len(unequal) * pairs
        verdict = "too few instances" if least_p >= _SIGNIFICANCE else "no clear difference"
    # Walsh's averages are those of every two differences, and of each with itself.
    sums = np.add.outer(unequal.to_numpy(), unequal.to_numpy())[np.triu_indices(len(unequal))]
    averages = pd.Series(sums / 2).fillna(0)
    return {
        "first": first,
        "second": second,
        "instances": len(differences),
        "difference": differences.mean(),
        "median": differences.median(),
        "typical": averages.median(),
        "low": _lower_limit(unequal, averages, level, side > 0),
        "high": 0 - _lower_limit(-unequal, -averages, level, side < 0),
        "confidence": 1 - level,
        "wins": (unequal < 0).sum(),
        "ties": len(differences) - len(unequal),
        "losses": (unequal > 0).sum(),
        "verdict": verdict,
    }


def _lower_limit(unequal: pd.Series, averages: pd.Series, level: float, is_above_zero: bool) -> float:
    """The least shift of the differences that the signed-rank test does not reject as too low.

    The test's answer changes only at Walsh's averages, so a bisection tries shifts that lie between them.
    """
    edges = np.unique([0, *averages[np.isfinite(averages)].round(13)])
    shifts = [edges[0] - 1, *(edges[:-1] + edges[1:]) / 2, edges[-1] + 1]
    limits = [-inf, *edges, inf]
    zero = limits.index(0)
    searched = (zero, len(shifts)) if is_above_zero else (0, zero)
    # For a few differences with ties, "auto" lists every permutation, which is too slow to repeat.
    method = "exact" if len(unequal) <= _MOST_FOR_THE_EXACT_TEST else "auto"

    def is_accepted(shift: float) -> bool:
        return _signed_rank_p(unequal - shift, alternative="greater", method=method) >= level / 2

    return limits[bisect_left(shifts, True, *searched, key=is_accepted)]
