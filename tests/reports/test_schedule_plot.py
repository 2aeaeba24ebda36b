from itertools import combinations

import pytest
from matplotlib.transforms import Bbox

import ddcopt
from ddcopt.problem.tables import Problem
from ddcopt.reports.usage_chart import UsageChart
from tests.support.cases import CASES, on_one_pool, two_jobs
from tests.support.studies import five, oddly_named, result_of


def bars(axes):
    return [path.get_extents() for path in axes.collections[0].get_paths()]


def test_simultaneous_jobs_on_one_pool_can_all_be_seen():
    instance = on_one_pool(8, (5, 2), (5, 2), (5, 2))
    axes = ddcopt.plot(instance, ddcopt.solve(instance, "ff"))
    assert [(bar.x0, bar.x1) for bar in bars(axes)] == [(0, 5)] * 3
    assert not any(Bbox.overlaps(*pair) for pair in combinations(bars(axes), 2))
    assert sorted(text.get_text() for text in axes.texts) == ["j0", "j1", "j2"]


@pytest.mark.parametrize("jobs", [[], [ddcopt.Job(name="idle", work=5)], [ddcopt.Job(name="none", work=0)]])
def test_no_jobs_or_no_demand_can_be_plotted(jobs, tmp_path):
    instance = five().replace(jobs=jobs)
    axes = ddcopt.plot(instance, ddcopt.solve(instance, "ff"), tmp_path / "plot.pdf")
    assert len(bars(axes)) == len(jobs)
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")


def test_use_is_drawn_against_capacity_for_pools_and_links():
    instance = two_jobs()
    use = UsageChart(Problem(instance), ddcopt.solve(instance, "ff").schedule)
    peaks = sorted(strip.fullest.max() for strip in use.strips)
    assert peaks == [192 / 512, 100 / 256, 100 / 256, 48 / 64, 1]


def test_a_crowded_schedule_keeps_every_job_and_fits_a_page():
    instance = ddcopt.load(CASES / "bench/risa-100-1.json")
    axes = ddcopt.plot(instance, ddcopt.solve(instance, "risa"))
    assert len(bars(axes)) >= 100 and axes.figure.get_figheight() < 9.5


def test_names_are_never_read_as_mathematics(tmp_path):
    instance = oddly_named()
    ddcopt.plot(instance, result_of(instance, [0, 3, 0, 2, 4]), tmp_path / "plot.svg")
    drawing = (tmp_path / "plot.svg").read_text()
    assert "<script>" not in drawing and "Oblique" not in drawing


def test_an_invalid_schedule_is_not_drawn():
    with pytest.raises(ddcopt.InputError, match="not valid"):
        ddcopt.plot(five(), result_of(five(), [0] * 5))
