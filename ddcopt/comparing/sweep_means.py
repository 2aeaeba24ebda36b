"""A column's mean at each value of a swept parameter, with a confidence interval over instances."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from ddcopt.comparing.choices import DEFAULT_RULES, is_optimiser, labelled
from ddcopt.comparing.statistics import base_instances
from ddcopt.errors import InputError, did_you_mean
from ddcopt.objectives import find_objective

CONFIDENCE = 0.95
_SWEPT = r"^(generate|datacenter|policy)\."
_NO_RESULTS = ("seed", "tick", "jobs", "first_release", "finish_by")
_IN_TICKS = re.compile(r".*(makespan|_wait)|mean_(flow|delay)|best_order|shuffled_mean")
OF_THE_OBJECTIVE = ("value", "excess", "optimum", "lower_bound", "root_bound")  # columns in its unit
OBJECTIVES_MEANS = ("mean_value", "least_mean")  # the same for each job


def sweep_means(
    table: pd.DataFrame,
    parameter: str,
    column: str = "gap",
    *,
    where: Mapping[str, object] | None = None,
    by: str | None = None,
) -> pd.DataFrame:
    """One row for each method and each value of a parameter, with the mean of a column of a study's table.

    The mean lies from `mean_min` to `mean_max`, which differ where it rests on an open optimum. The same goes
    for `median_min` and `median_max`. Student's 95% interval for the mean runs from `low` to `high`. It
    counts `instances`: the seeds of a method are averaged first, and then the variants that the other
    parameters make of one base instance. One instance gives no interval.
    `failed_runs` have no schedule and enter no mean, and `unproven_runs` are an optimiser's that ended
    without a proof. Times are in seconds. `attrs["averaged"]` has the parameters that the means mix.

    Args:
        parameter: a swept one, such as "generate.rack_latency" or just "rack_latency"; or "order", "queue",
            "durations", "family", "jobs" or "instance". A method without a policy's parameter stands at
            each of its values.
        column: any numeric one, such as "makespan" or "blocking". "gap" stands for gap_min to gap_max.
        where: keep only the rows with these values of other parameters.
        by: another parameter, whose values are kept apart.
    """
    parameter = find_parameter(table, parameter)
    keys = [parameter] if by is None else list(dict.fromkeys([find_parameter(table, by), parameter]))
    ends = _ends_of(table, column)
    runs = _compared_runs(rows_where(table, where), keys)
    quantity = re.sub("_(min|max)$", "", column)
    objective = table.attrs.get("objective", "blocking" if "blocking" in table else None)
    unit, factor = _unit_of(quantity, objective, runs.get("tick"))
    failed = runs["value"].isna()
    figures = runs[[*keys, "method"]].assign(
        base_instance=base_instances(runs),
        variant=runs["instance"],
        mean_min=(runs[ends[0]].astype(float) * factor).mask(failed),
        mean_max=(runs[ends[1]].astype(float) * factor).mask(failed),
        failed_runs=failed,
        unproven_runs=runs["method"].map(is_optimiser) & (runs["status"] == "feasible"),
        rescued=runs["rescued"].fillna(0),
    )
    if quantity == "optimum":  # without a bound, it may be anything up to the best known value
        figures["mean_min"] = figures["mean_min"].fillna(0).where(figures["mean_max"].notna())
    point = [*keys, "method"]
    how = dict.fromkeys(["mean_min", "mean_max", "rescued"], "mean")
    how |= dict.fromkeys(["failed_runs", "unproven_runs"], "sum")
    for level in ([*point, "base_instance", "variant"], [*point, "base_instance"]):
        figures = figures.groupby(level, sort=False).agg(how).reset_index()
    groups = figures.groupby(point, sort=False)
    means = groups.agg(how)
    means.insert(0, "instances", groups["mean_min"].count())
    means[["median_min", "median_max"]] = groups[["mean_min", "mean_max"]].median()
    means["low"] = means["mean_min"] - _margin(groups["mean_min"].sem(), means["instances"])
    means["high"] = means["mean_max"] + _margin(groups["mean_max"].sem(), means["instances"])
    if not (figures["mean_min"] < 0).any():
        means["low"] = means["low"].clip(lower=0)
    if quantity == "blocking":
        means["high"] = means["high"].clip(upper=1)
    is_mixed = runs.groupby(point)[varied_parameters(runs)].nunique(dropna=False).gt(1).any()
    averaged = {name: list(runs[name].dropna().unique()) for name in is_mixed.index[is_mixed]}
    means = means.reset_index()
    means = means.sort_values(
        [key for key in keys if is_number(means[key])], kind="stable", ignore_index=True
    )
    means.attrs = {"keys": keys, "column": column, "quantity": quantity, "unit": unit}
    means.attrs |= {"objective": objective, "averaged": averaged}
    means.attrs["fixed"] = {find_parameter(table, name): value for name, value in (where or {}).items()}
    return means


def varied_parameters(table: pd.DataFrame) -> list[str]:
    """The swept parameters that have several values, but for the generator's seed, which makes instances."""
    swept = table.filter(regex=_SWEPT).drop(columns="generate.seed", errors="ignore")
    return [name for name in swept if swept[name].nunique() > 1]


def find_parameter(table: pd.DataFrame, name: str) -> str:
    """The column of the parameter that a user names, in full or by its end."""
    known = [*table.filter(regex=_SWEPT), *table.filter([*DEFAULT_RULES, "family", "jobs", "instance"])]
    wanted = str(name).strip().replace("-", "_")
    found = [name] if name in known else [each for each in known if f".{each}".endswith(f".{wanted}")]
    if len(found) > 1:
        raise InputError(f"the parameter {name!r} could be {' or '.join(found)}; give its whole name")
    if not found:
        raise _unknown("parameter", name, known)
    return found[0]


def rows_where(table: pd.DataFrame, where: Mapping[str, object] | None) -> pd.DataFrame:
    """The rows with these values of parameters, and those of the methods that have no such parameter."""
    for name, value in (where or {}).items():
        parameter = find_parameter(table, name)
        texts = table[parameter].dropna().map(value_text)
        is_kept = texts.map(_plain) == _plain(value_text(value))
        if not is_kept.any():
            raise _unknown(f"value of {parameter}", value_text(value), texts.unique())
        table = table[is_kept.reindex(table.index, fill_value=_is_of_a_method(parameter))]
    return table


def value_text(value: object) -> str:
    """A parameter's value as a user would type it. In a column with gaps, 8 has become 8.0."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def is_number(values: pd.Series) -> bool:
    """Whether a parameter's values lie on a scale, and are not just names."""
    return values.dtype.kind in "iuf"


def _plain(text: str) -> object:
    with suppress(ValueError):
        return float(text)
    return text.casefold().replace(" ", "")


def _is_of_a_method(parameter: str) -> bool:
    return parameter.startswith("policy.") or parameter in DEFAULT_RULES


def _unknown(what: str, name: str, known: Collection[str]) -> InputError:
    choices = f"choose from {', '.join(known)}" if len(known) else "there are none"
    return InputError(f"the study has no {what} {name!r}: {choices}" + did_you_mean(str(name), known))


def _ends_of(table: pd.DataFrame, column: str) -> tuple[str, str]:
    """The columns between which a figure lies. They are the same one unless it rests on the optimum."""
    numeric = table.select_dtypes(["number", "bool"]).dropna(axis="columns", how="all")
    known = [name for name in numeric if not re.match(_SWEPT, name) and name not in _NO_RESULTS]
    if f"{column}_max" in known:
        return f"{column}_min", f"{column}_max"
    if column not in known:
        raise _unknown("numeric column", column, dict.fromkeys(re.sub("_(min|max)$", "", n) for n in known))
    return column, column


def _compared_runs(table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """The runs that have these parameters, under method names that leave them out."""
    runs = table.assign(method=_method_names(table, keys))
    # The rules that are not among the keys go into the names, so that they are never averaged.
    named = labelled(runs.assign(**{key: None for key in keys if key in DEFAULT_RULES}))
    runs = runs.assign(method=named["method"])
    for key in keys:
        own = runs.dropna(subset=key)
        others = runs[runs[key].isna() & _is_of_a_method(key)]
        runs = pd.concat([own, *(others.assign(**{key: value}) for value in own[key].unique())])
        if runs.empty:
            raise InputError(f"none of the chosen runs has the parameter {key}")
    return runs.sort_index(kind="stable").reset_index(drop=True)


def _method_names(table: pd.DataFrame, keys: Sequence[str]) -> pd.Series:
    """`score(a=1,b=2)` is `score(b=2)` in a sweep of a, or `score` if b has no other value."""
    swept = table[[key for key in keys if key.startswith("policy.")]].notna().any(axis="columns")
    names = table["method"].copy()
    policies = names[swept].str.replace(r"\(\w+=.*\)$", "", regex=True)
    for policy, own in table[swept].filter(regex=r"^policy\.").groupby(policies):
        varied = [name for name in own if name not in keys and own[name].nunique(dropna=False) > 1]
        for index, row in own[varied].iterrows():
            texts = [f"{name.partition('.')[2]}={value_text(value)}" for name, value in row.dropna().items()]
            names[index] = f"{policy}({','.join(texts)})" if texts else policy
    return names


def _unit_of(quantity: str, objective: str | None, tick: pd.Series | None) -> tuple[str, pd.Series | float]:
    """The unit in which people think of a column, or "share" or "", and the factor that gives it."""
    unit = ""
    per_unit = 1
    shares = ("blocking", "excess", "inter_rack") if objective == "blocking" else ()
    if quantity.endswith("gap") or quantity in shares:
        unit = "share"
    elif quantity.endswith("seconds"):
        unit = "s"
    elif quantity == "mean_latency":
        unit = "ns"
    elif _IN_TICKS.fullmatch(quantity) or (
        quantity in OBJECTIVES_MEANS and objective in ("flow", "tardiness")
    ):
        unit = "ticks"
    elif quantity in OF_THE_OBJECTIVE and objective:
        unit, per_unit = ("jobs", 1) if objective == "blocking" else find_objective(objective).readable_unit
    return ("s", tick) if unit == "ticks" and tick is not None else (unit, 1 / per_unit)


def _margin(standard_error: pd.Series, instances: pd.Series) -> pd.Series:
    from scipy.stats import t  # slow to load

    return standard_error * t.ppf((1 + CONFIDENCE) / 2, np.where(instances > 1, instances - 1, np.nan))
