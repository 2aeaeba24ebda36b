"""The plots of a study, and the rule that only independent instances count as evidence."""

from math import inf, nan

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import ddcopt
from ddcopt import reports
from ddcopt.comparing.gaps import Reference
from ddcopt.comparing.outcomes import RunOutcome, gap_row, gap_table
from ddcopt.comparing.statistics import wait_summary
from ddcopt.objectives import MAKESPAN
from ddcopt.reports.study_tables import proofs_table
from ddcopt.studies import gap_summary, paired, read_study, sweep_means
from tests.support.cases import CASES, on_one_pool

LATENCY = "generate.rack_latency"
FROZEN = CASES / "study-1"


def run(method, makespan, seed=1, latency=150, memory=64, bound=100, **more):
    """A row on the instance of this generator's seed, whose best known makespan is 100."""
    status = "timeout" if makespan is None else "optimal" if makespan == bound else "feasible"
    outcome = RunOutcome(status=status, seconds=1, value=makespan, makespan=makespan, rescued=0, tick=60)
    row = gap_row(f"cxl {seed} {latency} {memory}", method, outcome, Reference(100, "", bound))
    swept = {"generate.seed": seed, LATENCY: latency, "generate.pooled_memory": memory}
    return row | swept | {"base_instance": f"cxl {seed}"} | more


def table_of(rows):
    more = sorted({name for row in rows for name in row if "." in name})
    table = gap_table(rows, MAKESPAN, more)
    table.attrs["objective"] = "makespan"
    return table


def sweep(memories=(64,)):
    return table_of(
        [
            run(method, 100 + step * seed + latency // 50 * (step > 0), seed, latency, memory)
            for method, step in (("ff", 5), ("risa", 2), ("cpsat", 0))
            for seed in range(1, 8)
            for latency in (150, 250)
            for memory in memories
        ]
    )


def drawn(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines if line.get_label()[0] != "_"}


def legend(axes):
    return [text.get_text() for text in axes.figure.legends[0].texts]


def test_repeats_change_no_count_interval_test_or_profile():
    once = sweep()
    repeated = pd.concat([once, *[once[once["generate.seed"] > 4]] * 9], ignore_index=True)
    for summary in (
        gap_summary,
        paired,
        lambda table: sweep_means(table, LATENCY),
        lambda table: proofs_table(table).cells,
    ):
        pd.testing.assert_frame_equal(summary(once), summary(repeated))
    profiles = [drawn(reports.plot_profile(table))["ff"] for table in (once, repeated)]
    assert profiles[0] == pytest.approx(profiles[1])


def test_a_random_methods_longest_wait_does_not_grow_with_its_seeds():
    waits = dict.fromkeys(["mean_delay", "median_wait", "p95_wait", "weighted"], 1)
    table = table_of([run("ff", 100, max_wait=longest, **waits) for longest in (1, 3)])
    assert wait_summary(table, "makespan", ["method"])["max_wait"].tolist() == [120]


def test_variants_of_one_instance_are_no_further_evidence():
    one, three = sweep(), sweep(memories=(64, 128, 256))
    pd.testing.assert_frame_equal(sweep_means(one, LATENCY), sweep_means(three, LATENCY))
    pd.testing.assert_frame_equal(paired(one), paired(three))
    assert set(paired(three)["instances"]) == {7}


def test_the_interval_is_students_over_the_instances_and_times_are_in_seconds():
    point = sweep_means(sweep(), "rack_latency", "makespan").iloc[0]
    seconds = 60 * (103 + 5 * np.arange(1, 8))
    assert (point[LATENCY], point.method, point.instances) == (150, "ff", 7)
    assert (point.low, point.high) == pytest.approx(stats.ttest_1samp(seconds, 0).confidence_interval())


def test_other_parameters_are_named_fixed_or_split():
    table = sweep(memories=(64, 128))
    mixed = reports.plot_sweep(table, LATENCY, "makespan")
    assert "Averaged over pooled memory (GB): 64, 128" in mixed.get_title()
    assert (mixed.get_xlabel(), mixed.get_ylabel()) == ("rack latency (ns)", "makespan (min)")
    fixed = reports.plot_sweep(table, LATENCY, where={"pooled_memory": "128.0"}).get_title()
    assert "At pooled memory (GB): 128.0" in fixed and "Averaged" not in fixed
    split = reports.plot_sweep(table, LATENCY, by="pooled_memory")
    assert [axes.get_title().rpartition(" ")[2] for axes in split.figure.axes] == ["64", "128"]
    assert "Averaged" not in split.get_title()


def test_a_policys_other_parameters_and_rules_are_never_averaged():
    rows = [
        run(f"score(a={a},b={b})", 100 + a + b, **{"policy.a": a, "policy.b": b, "order": order})
        for a in (1, 2)
        for b in (10, 20)
        for order in ("own", "area")
    ]
    table = table_of([*rows, run("ff", 150)])
    lines = drawn(reports.plot_sweep(table, "a", "gap"))
    assert len(lines) == 5
    assert lines["score(b=20) [order=area]"].tolist() == [[1, 0.21], [2, 0.22]]
    assert lines["ff"].tolist() == [[1, 0.5], [2, 0.5]]
    by_order = reports.plot_sweep(table, "order", where={"a": 1, "b": 10})
    assert [tick.get_text() for tick in by_order.get_xticklabels()] == ["own", "area"]
    assert legend(by_order) == ["score(a=1,b=10)", "ff"]


@pytest.mark.parametrize("column", ["gap", "seconds"])
def test_a_failed_run_is_never_drawn_as_a_result(column):
    makespans = {(1, 100): 110, (2, 100): 120, (1, 200): 110, (2, 200): None, (1, 300): None, (2, 300): None}
    table = table_of([run("ff", makespan, *where) for where, makespan in makespans.items()])
    means = sweep_means(table, LATENCY, column)
    assert means[["instances", "failed_runs"]].to_numpy().tolist() == [[2, 0], [1, 1], [0, 2]]
    assert means["low"].isna().tolist() == [False, True, True]
    axes = reports.plot_sweep(table, LATENCY, column)
    assert np.isnan(drawn(axes)["ff"][2, 1])
    assert [line.get_xdata().tolist() for line in axes.lines if line.get_mfc() == "white"] == [[200]]
    assert legend(axes) == ["ff", "failed runs left out", "no point: all runs failed"]


def test_an_open_optimum_gives_a_range_and_one_instance_no_interval():
    table = table_of([run("ff", 120, bound=80), run("ff", 120, latency=250, gap_min=inf, gap_max=inf)])
    point = sweep_means(table, LATENCY).iloc[0]
    assert point[["mean_min", "mean_max", "low"]].tolist() == pytest.approx([0.2, 0.5, nan], nan_ok=True)
    axes = reports.plot_sweep(table, LATENCY)
    assert axes.get_title() == "One instance, so no intervals"
    assert axes.collections[0].get_segments()[0].tolist() == [[150, 0.2], [150, 0.5]]
    assert legend(axes)[1:] == ["possible: the optimum is open", "no point: an optimum is 0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameter": "rack_latncy"}, "choose from generate.pooled_memory, generate.rack_latency"),
        ({"column": "status"}, "no numeric column 'status': choose from makespan, gap, seconds"),
        ({"where": {"pooled_memory": 32}}, "choose from 64"),
        ({"by": "colour"}, "no parameter 'colour'"),
        ({"labels": {"rsia": "RISA"}}, "ff, risa, cpsat"),
    ],
)
def test_a_wrong_name_is_refused_with_the_choices(options, message):
    with pytest.raises(ddcopt.InputError, match=message):
        reports.plot_sweep(sweep(), **{"parameter": LATENCY} | options)


@pytest.mark.parametrize("name", ["gaps", "profile", "proofs", "waits", "sweep"])
def test_each_plot_takes_axes_labels_and_an_order(name):
    plot = getattr(reports, f"plot_{name}")
    arguments = [read_study(FROZEN), *["jobs"] * (name == "sweep")]
    given = Figure(figsize=(3.3, 4), layout="constrained").add_subplot()
    assert plot(*arguments, ax=given) is given
    axes = plot(*arguments, labels={"cpsat": "CP-SAT"}, order=["cpsat"])
    names = [tick.get_text() for tick in axes.get_yticklabels()] if name == "gaps" else legend(axes)
    assert names[0] == "CP-SAT" and axes.figure.get_figwidth() == 3.3


def test_histories_take_the_labels_of_a_whole_study(tmp_path):
    table = ddcopt.bench("worst-risa", "ff,cpsat", out=tmp_path, cold=True)
    assert "CP-SAT" in legend(reports.plot_histories(table, labels={"ff": "FF", "cpsat": "CP-SAT"}))[0]
    with pytest.raises(ddcopt.InputError, match="reads stored runs"):
        reports.plot_histories(sweep())


def test_a_study_of_flow_is_drawn_in_times_and_not_in_ticks(tmp_path):
    instance = on_one_pool(1, (30, 1), (10, 1)).replace(tick=3600)
    table = ddcopt.bench(instance, "ff,cpsat", objective="flow", out=tmp_path / "study")
    assert reports.plot_histories(table).get_ylabel() == "flow (h)"
    files = reports.report(tmp_path / "study", tmp_path / "report.html", figures="svg")
    drawn = (files / "worst-1.svg").read_text().replace("\N{NO-BREAK SPACE}", " ")
    assert "ff: total flow 70 h" in drawn and "optimum: total flow 50 h" in drawn


def test_the_figure_beside_each_bar_lies_within_its_panel():
    axes = reports.plot_gaps(FROZEN, labels={"ff": "First fit, under a name that is far too long"})
    axes.figure.draw_without_rendering()
    assert max(text.get_window_extent().x1 for text in axes.texts) <= axes.bbox.x1


def test_the_report_applies_labels_order_size_and_sweeps_to_figures_and_tables(cli, tmp_path):
    options = "--label", "cpsat=CP & SAT", "--method-order", "cpsat", "--figure-size", "4x3"
    sweeps = "--against", "jobs", "--columns", "makespan"
    assert (
        cli("report", FROZEN, "--out", tmp_path / "r.html", "--figures", "svg", *options, *sweeps).code == 0
    )
    for name in ("gaps", "sweep-1-makespan"):
        assert 'width="288pt" height="216pt"' in (tmp_path / f"r-files/{name}.svg").read_text()
        assert r"CP \& SAT" in (tmp_path / f"r-files/{name}.tex").read_text().splitlines()[5]
    assert "cpsat" not in (tmp_path / "r-files/pairs.md").read_text()
    for wrong, message in (("cpsta=X", "methods are"), ("cpsat=ff", "same label")):
        assert message in cli("report", FROZEN, "--out", tmp_path / "r.html", "--label", wrong).err
