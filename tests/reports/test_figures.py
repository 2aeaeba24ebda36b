"""Every plot is fit to print in one column, on a figure of its own or on the user's axes."""

import io
from functools import cache, partial
from itertools import combinations
from math import inf, nan

import matplotlib
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

import ddcopt
from ddcopt import reports
from ddcopt.cli.options import figure_options
from ddcopt.comparing.worst_case import WorstCase
from ddcopt.reports.schedule_plot import plot_side_by_side
from ddcopt.reports.series import nth_series
from ddcopt.reports.units import ENERGY, time_axis, unit_axis
from tests.support.cases import on_one_pool
from tests.support.studies import five


@cache
def solved(method, objective="makespan"):
    return ddcopt.solve(five(), method, objective=objective, workers=1)


@cache
def sizes():
    return ddcopt.size(five(), "cpu", finish_by=8, methods="cpsat,ff,bf", workers=1)


@cache
def frontier():
    return ddcopt.frontier(five(), "flow", points=2, policies="ff,bf", method="cpsat", workers=1)


def pooling(*searches):
    """The table of one optimiser, from the bound and the best total at each pooled part."""
    table = pd.DataFrame(searches, columns=["total_bound", "total"])
    table = table.assign(method="auto", pooled=table.index / 10, untried=nan)
    table.attrs = {"trials": [], "instance": "mine", "requirement": "no job waits"}
    return table


PLOTS = {
    "schedule": lambda: partial(ddcopt.plot, five(), solved("cpsat", "flow"), history=True),
    "simulation": lambda: partial(reports.plot_simulation, ddcopt.simulate("cxl-small")),
    "datacenter": lambda: partial(reports.plot_datacenter, "cxl-small"),
    "pooling": lambda: partial(reports.plot_size, pooling((900, 900), (700, 800), (600, nan), (inf, nan))),
    "history": lambda: partial(reports.plot_history, [solved("ff"), solved("cpsat")]),
    "size": lambda: partial(reports.plot_size, sizes()),
    "frontier": lambda: partial(reports.plot_frontier, frontier()),
    "worst case": lambda: partial(reports.plot_worst_case, WorstCase(five(), solved("ff"), solved("cpsat"))),
}


def legend_of(axes):
    return [text.get_text() for text in axes.figure.legends[0].texts]


def drawn_texts(figure, monkeypatch):
    """Each text that reaches the page, with its size in points and its box in pixels."""
    figure.draw_without_rendering()
    found = {}
    draw = Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            found[text] = (text.get_text(), text.get_fontsize(), text.get_window_extent(renderer))

    monkeypatch.setattr(Text, "draw", record)
    figure.draw_without_rendering()
    return list(found.values())


@pytest.mark.parametrize("name", PLOTS)
def test_in_one_column_no_text_is_small_or_clipped_or_under_another(name, monkeypatch):
    figure = PLOTS[name]()(size=3.3).figure
    assert figure.get_figwidth() == 3.3
    texts = drawn_texts(figure, monkeypatch)
    assert len(texts) > 5
    for text, points, box in texts:
        assert points >= 7 and all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()), text
    for (one, _, box), (other, _, other_box) in combinations(texts, 2):
        assert not box.padded(-1).overlaps(other_box.padded(-1)), (one, other)
    for legend in figure.legends:
        assert not any(legend.get_window_extent().overlaps(axes.bbox) for axes in figure.axes)


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_keeps_to_the_users_axes(name):
    settings = matplotlib.rcParams.copy()
    figure = Figure((7, 6))
    ours, theirs = figure.subplots(1, 2)
    space = ours.get_position().padded(1e-6)
    place = theirs.get_position().bounds
    assert PLOTS[name]()(ax=ours) is ours
    assert ours.has_data() and not figure.legends and not figure.texts
    for axes in set(figure.axes) - {theirs}:
        assert all(space.contains(*corner) for corner in axes.get_position().corners())
    assert not theirs.has_data() and theirs.get_position().bounds == place
    assert dict.items(matplotlib.rcParams) == dict.items(settings)


@pytest.mark.parametrize(("name", "first"), [("history", "cpsat"), ("size", "bf"), ("frontier", "bf")])
def test_labels_and_order_reach_the_legend_as_text(name, first):
    legend = "|".join(legend_of(PLOTS[name]()(labels={"ff": "$FF$", first: "_one"}, order=[first, "ff"])))
    assert legend.index("_one") < legend.index(r"\$FF\$")
    with pytest.raises(ddcopt.InputError, match=r"'fff'.*methods are .*ff"):
        PLOTS[name]()(labels={"fff": "FF"})


def test_labels_and_order_name_a_worst_cases_sides():
    figure = PLOTS["worst case"]()(labels={"ff": "First fit"}, order=["optimum"]).figure
    assert [axes.get_title().splitlines()[0] for axes in figure.axes] == ["the optimum", "First fit"]


def test_files_have_exactly_the_size_and_no_type_3_font(tmp_path):
    with matplotlib.rc_context({"savefig.bbox": "tight", "svg.fonttype": "none"}):
        axes = PLOTS["pooling"]()(tmp_path / "a.png", size=(3, 2))
        reports.save_figure(axes.figure, tmp_path / "a.eps")
        reports.save_figure(axes.figure, tmp_path / "a.svg")
        axes.figure.savefig(tmp_path / "a.pdf")
    assert Image.open(tmp_path / "a.png").size == (900, 600)
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert b"/Type3" not in pdf and b"/FontFile2" in pdf and b"[ 0 0 216 144 ]" in pdf
    eps = (tmp_path / "a.eps").read_bytes()
    assert b"/FontType 42" in eps and b"/FontType 3 " not in eps
    assert "<text" not in (tmp_path / "a.svg").read_text()
    assert Image.open(io.BytesIO(axes._repr_png_())).width > 300


@pytest.mark.parametrize("size", [0, -3, nan, (3, 2, 1), "wide", (3, 1000)])
def test_a_bad_size_is_refused(size):
    with pytest.raises(ddcopt.InputError, match="size"):
        PLOTS["pooling"]()(size=size)


def test_ten_series_differ_without_their_colours():
    looks = [nth_series(number) for number in range(10)]
    for trait in ("dashes", "marker", "hatch"):
        assert len({getattr(series, trait) for series in looks}) == 10


def test_pooling_draws_only_a_proven_total_as_a_result():
    axes = PLOTS["pooling"]()()
    marks = [line for line in axes.lines if len(line.get_xdata()) == 1]
    assert [line.get_marker() for line in marks] == ["o", "o", "$?$", "x"]
    assert [line.get_markerfacecolor() == "white" for line in marks[:2]] == [False, True]
    intervals = [list(line.get_ydata()) for line in axes.lines if len(line.get_xdata()) == 2]
    assert intervals[0] == [700, 800] and intervals[1][0] == 600 and len(intervals) == 2
    assert [text.split(":")[0] for text in legend_of(axes)[1:4]] == ["proven", "open", "open"]


def test_a_policy_with_untried_sizes_is_open_under_pooling():
    table = pooling((nan, 1000), (nan, 800)).assign(
        method="ff",
        status="feasible",
        untried=[0, 3],
        excess_max=500,
        pooling_saving_min=[nan, 0.2],
        pooling_saving_max=[nan, 0.25],
    )
    axes = reports.plot_size(table)
    assert [list(line.get_ydata()) for line in axes.lines if len(line.get_xdata()) == 2] == [[750, 800]]


def test_an_open_size_or_point_of_a_frontier_is_marked():
    assert not any("open" in text for text in legend_of(reports.plot_size(sizes())))
    table = sizes().assign(capacity_bound=sizes().capacity_bound - 1, untried=sizes().untried + 1)
    legend = legend_of(reports.plot_size(table))
    assert {"open: least size lies here", "open: smaller sizes untried"} <= set(legend)
    assert not {"least size, proven", "a policy's least size"} & set(legend)
    legend = legend_of(reports.plot_frontier(frontier().assign(status="feasible", value_bound=1)))
    assert {"open: not proven", "optimum lies here"} <= set(legend) and "proven optimal" not in legend


def test_two_schedules_under_flow_show_the_waits_from_each_release():
    instance = on_one_pool(1, (5, 1), (1, 1))
    instance = instance.replace(jobs=[instance.jobs[0], instance.jobs[1].replace(release=1)])
    results = [ddcopt.solve(instance, method, objective="flow", workers=1) for method in ("ff", "cpsat")]
    figure = plot_side_by_side(instance, *results, ("ff", "optimum"))
    waits = [
        [tuple(bar.get_extents().intervalx) for bar in axes.collections[0].get_paths()]
        for axes in figure.axes
    ]
    assert waits == [[(0, 0), (1, 5)], [(0, 2), (1, 1)]]
    assert "makespan" not in legend_of(figure.axes[0])


def test_charts_on_shared_axes_show_the_longer_schedule_whole():
    left, right = Figure().subplots(1, 2, sharex=True)
    ddcopt.plot(five(), solved("ff"), usage=False, ax=left)
    ddcopt.plot(five(), solved("cpsat"), usage=False, ax=right)
    assert left.get_xlim()[1] >= solved("ff").makespan > solved("cpsat").makespan


@pytest.mark.parametrize(
    ("limits", "label_axis", "label", "last"),
    [
        ((0, 600), partial(time_axis, tick=60), "time (h)", "10"),
        ((0, 10 * 86_400), partial(time_axis, tick=1), "time (days)", "10"),
        ((0, 2_000_000), partial(time_axis, tick=None), "time (ticks)", "2,000,000"),
        (
            (10**9, 10**9 + 60),
            partial(time_axis, tick=1, start=10**9),
            "time since tick 1,000,000,000 (s)",
            "60",
        ),
        ((0, 7.2e6), partial(unit_axis, name="energy", units=ENERGY), "energy (kWh)", "2"),
    ],
)
def test_axes_carry_the_units_that_people_use(limits, label_axis, label, last):
    axes = Figure().add_subplot(xlim=limits)
    label_axis(axes.xaxis)
    assert axes.get_xlabel() == label
    assert axes.xaxis.get_major_formatter()(limits[1]) == last
    assert any(tick == pytest.approx(limits[1], abs=1e-3) for tick in axes.get_xticks())


def test_the_options_for_figures():
    assert figure_options("12.7 x 5.08 cm")["size"] == pytest.approx((5, 2))
    assert figure_options("3.3", ["score(a=1)=S, a=1"], "bf,score(a=1,b=2)") == {
        "size": 3.3,
        "labels": {"score(a=1)": "S, a=1"},
        "order": ["bf", "score(a=1,b=2)"],
    }


@pytest.mark.parametrize(
    "words",
    [
        "solve cxl-small --figure-size 3,3",
        "simulate cxl-small --figure-size 0x2",
        "describe cxl-small --figure-size 300x200",
        "size cxl-small --no-wait --label fff=FF",
        "frontier cxl-small --method-order auto",
        "worst-case --policy ff --out bad.json --label ff",
        "reproduce risa --out again --label rise=RISA",
    ],
)
def test_a_bad_option_is_refused_before_the_work(cli, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*words.split())
    assert outcome.code == 2 and not outcome.out and words.split()[-1].split("=")[0] in outcome.err
    assert not list(tmp_path.iterdir())


def test_a_command_draws_at_the_size_given(cli, tmp_path):
    cli("solve", "cxl-small", "--method", "ff", "--plot", tmp_path / "a.png", "--figure-size", "3.3x5")
    assert Image.open(tmp_path / "a.png").size == (990, 1500)
