import csv
import re
import signal
from pathlib import Path

import pytest

import ddcopt
from tests.support.cases import on_one_pool
from tests.support.enumeration import SUMS, optimum, small_instance
from tests.support.studies import near_and_far, only_near

OPTIONS = {"objective": "inter-rack", "method": "cpsat", "workers": 1}


def test_the_whole_frontier_of_a_small_instance():
    table = ddcopt.frontier(near_and_far(), policies=["ff", only_near], **OPTIONS)
    assert set(zip(table["makespan"], table["value"], strict=True)) == {(2, 2), (4, 1), (6, 0)}
    for row in table.itertuples():
        assert row.value_bound == row.value == 3 - row.finish_by // 2
        assert ddcopt.check(near_and_far(), row.result) == [] and row.result.makespan == row.makespan
    ff, near = table.attrs["policies"]
    assert ddcopt.reports.plot_frontier(table).get_xlabel() == "makespan (s)"
    assert (ff["value"], ff["optimum_min"], near["makespan"], table.attrs["makespan_bound"]) == (3, 2, 6, 2)


@pytest.mark.parametrize(("seed", "objective"), list(enumerate(2 * SUMS)))
def test_every_point_and_every_policy_against_enumeration(seed, objective):
    instance, options = small_instance(seed), {"objective": objective, "workers": 1}
    table = ddcopt.frontier(instance, points=4, policies="ff,score", method="cpsat", **options)
    for point in table.itertuples():
        assert (point.value_bound,) == optimum(instance, (objective,), point.finish_by) == (point.value,)
    assert (table["finish_by"].iloc[0],) == optimum(instance, ("makespan",))
    assert (table["value"].iloc[-1],) == optimum(instance, (objective,))
    for policy in table.attrs["policies"]:
        (least,) = optimum(instance, (objective,), policy["makespan"])
        assert policy["optimum_min"] <= least <= policy["optimum_max"]
    for row in ddcopt.compare(instance, "ff,score,cpsat", **options).to_dict("records"):
        deadline = row.get("finish_by")
        assert (row["optimum_min"],) == optimum(instance, (objective,), deadline) == (row["optimum_max"],)


def test_points_and_the_last_deadline_limit_it():
    assert list(ddcopt.frontier(near_and_far(), points=2, policies="ff", **OPTIONS)["finish_by"]) == [2, 6]
    table = ddcopt.frontier(near_and_far(), points=2, finish_by="100%", policies="ff", **OPTIONS)
    assert table[["finish_by", "value"]].to_numpy().tolist() == [[2, 2], [4, 1]]
    table = ddcopt.frontier(near_and_far(), finish_by=1, policies="ff", **OPTIONS)
    assert table.empty and any("no schedule ends by" in note for note in table.attrs["notes"])


def test_a_stop_keeps_what_was_found():
    def stop_at_the_second_solve(moment):
        if " by 2:" in moment.activity:
            signal.raise_signal(signal.SIGINT)

    table = ddcopt.frontier(near_and_far(), policies="ff", progress=stop_at_the_second_solve, **OPTIONS)
    assert table.attrs["interrupted"] and list(table["finish_by"]) == [2, 6]
    assert list(table["status"]) == ["feasible", "optimal"]


def test_the_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    near_and_far().write("in.json")
    options = "--objective", "latency", "--method", "cpsat", "--workers", 1, "--points", 3
    outcome = cli("frontier", "in.json", *options, "--csv", "points.csv", "--schedules", "plans")
    assert outcome.code == 0 and Path("frontier.png").read_bytes().startswith(b"\x89PNG")
    points = list(csv.DictReader(Path("points.csv").read_text().splitlines()))
    assert (points[0]["value"], points[-1]["value"]) == ("700000", "300000")
    assert {file.stem for file in Path("plans").iterdir()} == {f"by-{point['finish_by']}" for point in points}
    assert cli("check", "in.json", "plans/by-2.json").code == 0
    on_one_pool(1, (1, 2)).write("in.json")
    outcome = cli("frontier", "in.json", "--objective", "flow")
    assert outcome.code == 1 and outcome.out.count("j0") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "makespan"}, "against one of flow, "),
        ({"points": 1}, "from 2 to"),
        ({"method": "risa"}, "is traced by"),
        ({"policies": "auto"}, "no policy"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ddcopt.InputError, match=message):
        ddcopt.frontier(near_and_far(), **options)


def test_past_the_time_limit_only_the_last_deadline_is_solved():
    started = set()
    table = ddcopt.frontier(
        near_and_far(),
        finish_by=20,
        policies="ff",
        time_limit=1e-9,
        progress=lambda moment: started.update(re.findall(r"cpsat by (\d+)", moment.activity)),
        **OPTIONS,
    )
    assert started == {"20"}
    for point in table.itertuples():
        assert point.value_bound <= max(0, 3 - point.finish_by // 2) <= point.value
