"""Waits in results, tables and reports, on cases that can be worked out by hand."""

import shlex
from math import inf

import pytest

import ddcopt
from ddcopt.problem.waits import range_text, time_text


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def queue(logged_starts=(), weights=(1, 1, 1), name="queue", tick=60):
    """One core. In the order of arrival the waits are 0, 9 and 9 minutes; the least are 3, 0 and 0."""
    jobs = [
        {"name": name, "work": work, "release": release, "weight": weight, "due": 4, "demand": {"cpu": 1}}
        for name, work, release, weight in zip("abc", (10, 1, 1), (0, 1, 2), weights, strict=True)
    ]
    for job, start in zip(jobs, logged_starts, strict=False):
        job |= {"logged_start": start, "logged_end": start + job["work"]}
    pools = [{"name": "host", "kind": "cpu", "capacity": 1}]
    return ddcopt.Instance(name=name, tick=tick, datacenter={"pools": pools}, jobs=jobs)


def words(text):
    return " ".join(text.split())


def test_times_take_a_readable_unit_and_ranges_are_rounded_outward():
    assert [time_text(each) for each in (0, 0.02, 45, 3611, 9000)] == [
        "0 s",
        "20 ms",
        "45 s",
        "60 min",
        "2.5 h",
    ]
    assert time_text(18.9 * 60, 21.1 * 60) == "18 to 22 min"
    assert (range_text(0.1 + 0.2, 1.2341), range_text(2.999, inf)) == ("0.3 to 1.24", "at least 2.99")


def test_a_result_has_its_waits_and_only_flow_bounds_the_delay(tmp_path):
    best = ddcopt.solve(queue(), "cpsat", objective="flow", workers=1)
    assert best.describe_waits() == [
        "mean delay 60 s; the least possible is 60 s",
        "median wait 0 s, 95th percentile 3 min, longest 3 min",
    ]
    assert "the least possible is 60 s" in best._repr_html_()
    best.write(tmp_path / "best.json")
    assert ddcopt.read_result(tmp_path / "best.json").waits == best.waits
    assert ddcopt.solve(queue(), "cpsat", workers=1).least_mean is None
    weighted = ddcopt.solve(queue(weights=(8, 1, 1)), "ff")
    assert weighted.describe_waits()[0] == "weighted mean delay 108 s"


def test_a_slow_placement_is_a_delay_but_no_wait():
    pools = [{"name": f"host{speed}", "kind": "cpu", "capacity": 1, "speed": speed} for speed in (1, 2)]
    jobs = [{"name": "a", "work": 10, "demand": {"cpu": 1}}]
    waits = ddcopt.solve(
        ddcopt.Instance(datacenter={"pools": pools}, jobs=jobs), "ff", objective="flow"
    ).waits
    assert (waits.mean_delay, waits.max_wait) == (5, 0)


@pytest.mark.parametrize(
    ("objective", "cells"),
    [("flow", "6 min 60 s 6"), ("tardiness", "6 min 7 min 3 min 2.33"), ("slowdown", "6 min 7 1.1 6.36")],
)
def test_compare_says_how_many_times_the_least_a_policy_has(cli, objective, cells):
    queue().write("queue.json")
    printed = cli("compare", "queue.json", "--methods", "ff,cpsat", "--objective", objective, "--workers", 1)
    assert f"queue ff {cells} 9 min 9 min 9 min" in words(printed.out)


def test_compare_names_the_command_for_waits_only_if_the_arrivals_set_the_makespan(cli):
    busy = queue()
    busy.write("busy.json")
    assert "arrivals set" not in cli("compare", "busy.json", "--methods", "ff,cpsat", "--workers", 1).out
    busy.replace(jobs=[*busy.jobs, busy.jobs[1].replace(name="d", release=99)]).write("my log.json")
    printed = cli("compare", "my log.json", "--methods", "ff,cpsat", "--queue", "easy", "--workers", 1).out
    assert "says nothing about the policies" in printed and "95th percentile" in printed
    command = shlex.split(printed.splitlines()[-1].partition(": ddcopt ")[2])
    assert "ff [queue=easy] 4.5 min 45 s 6" in words(cli(*command).out)


def test_logged_starts_are_a_row_or_a_reason():
    table = ddcopt.compare(queue((4, 1, 2)), "ff,cpsat", objective="flow", workers=1)
    assert list(table["method"]) == ["logged", "ff", "cpsat"]
    assert list(table["mean_delay"]) == pytest.approx([4 / 3, 6, 1])
    table = ddcopt.compare(queue((0, 1, 2)), "ff,cpsat", workers=1)
    assert list(table["method"]) == ["ff", "cpsat"]
    assert any("fail the checker" in note and "host" in note for note in table.attrs["notes"])


def test_a_report_averages_waits_in_seconds_and_draws_them(tmp_path):
    instances = [queue((4, 1, 2)), queue(name="quick", tick=20)]
    ddcopt.bench(instances, "ff,cpsat", objective="flow", out=tmp_path / "study")
    assert not any(ddcopt.studies.check_study(tmp_path / "study").values())
    files = ddcopt.reports.report(tmp_path / "study", tmp_path / "report.html", figures="svg")
    table = (files / "waits-by-method.md").read_text()
    assert (
        "| ff | 2 | 4 min | 40 s | 6 | 6 min | 6 min | 9 min |" in table and "| logged | 1 | 80 s |" in table
    )
    assert (files / "waits-2.svg").exists()
