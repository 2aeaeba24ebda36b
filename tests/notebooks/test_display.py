"""How instances and results show in Jupyter."""

from xml.etree import ElementTree

import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool, Result, ScheduledJob


def page(value):
    return ElementTree.fromstring(value._repr_html_())


def text(element):
    return "".join(element.itertext())


def rows(table):
    head, *body = ([text(cell) for cell in row] for row in table.iter("tr"))
    return [dict(zip(head, cells, strict=True)) for cells in body]


def one_host(jobs, name="host"):
    pools = [Pool(name=name, kind="cpu", capacity=1000, local_memory=64)]
    return Instance(name=name, datacenter=Datacenter(pools=pools), jobs=jobs)


def test_an_instance_shows_its_capacity_and_only_the_fields_in_use():
    jobs = [Job(name="a", work=7.5, demand={"cpu": 2}), Job(name="b", work=100, release=3)]
    hardware, listed = map(rows, page(one_host(jobs)).iter("table"))
    assert hardware == [
        {"kind": "cpu", "pools": "1", "total capacity": "1,000 cores", "total local memory": "64 GB"}
    ]
    assert listed == [
        {"job": "a", "work": "7.5", "demand": "cpu 2", "release": ""},
        {"job": "b", "work": "100", "demand": "", "release": "3"},
    ]


def test_a_long_list_is_cut_and_says_so():
    instance = one_host([Job(name=f"j{n}", work=1, demand={"cpu": 1}) for n in range(500)])
    for value in (instance, ddcopt.solve(instance, "ff")):
        assert len(value._repr_html_()) < 5000
        assert "488 more jobs" in text(page(value))


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", '"><img src=x>&amp;', r"$x^2$ \(y\)"])
def test_names_stay_text(name):
    instance = one_host([Job(name=name, work=1, demand={"cpu": 1, name: 1})], name)
    row = ScheduledJob(job=name, start=0, end=1, pools={name: name})
    texts = dict.fromkeys(("instance", "method", "bound_source", "reason"), name)
    result = Result(status="optimal", makespan=1, lower_bound=1, notes=[name], schedule=[row], **texts)
    for value, times in ((instance, 3), (result, 7)):
        shown = page(value)
        assert text(shown).count(name) == times
        assert not {"script", "img"} & {element.tag for element in shown.iter()}
        assert all(piece.count("$") < 2 and "\\(" not in piece for piece in shown.itertext())


def test_an_open_gap_is_rounded_up_and_shown_as_a_limit():
    shown = text(page(Result(status="feasible", makespan=100_001, lower_bound=100_000)))
    assert "at most 0.1% above the optimum" in shown
    assert "above" not in text(page(Result(status="optimal", makespan=5, lower_bound=5)))
    assert "above" not in text(page(Result(status="feasible", makespan=5, lower_bound=0)))


def test_a_result_without_a_schedule_gives_the_reason():
    result = ddcopt.solve(one_host([Job(name="huge", work=1, demand={"cpu": 2000})]), "ff")
    assert "infeasible" in text(page(result))
    assert result.reason in text(page(result))
    assert "0 jobs" in text(page(one_host([])))
