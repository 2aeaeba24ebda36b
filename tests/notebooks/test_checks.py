"""Each exercise's check turns down likely mistakes. The solutions show that it can be passed."""

import statistics
from math import ceil
from pathlib import Path

import matplotlib
import pyomo.environ as pyo
import pytest

from ddcopt import Job, heuristics

COURSE = Path(__file__).parents[2] / "notebooks"


@pytest.fixture
def course(monkeypatch):
    monkeypatch.syspath_prepend(COURSE)
    import course

    with matplotlib.rc_context():
        yield course


def unchanged(model, *_):
    return model


def start_after_the_release(model, data):
    model.order = pyo.ConstraintList()
    for job in data.instance.jobs:
        model.order.add(model.S[job.name] >= job.release + 1)
    return model


def order_all_jobs(model):
    for one, other in zip(model.data.jobs, model.data.jobs[1:], strict=False):
        model.add(model.S[one] <= model.S[other])
    return model


def count_halves_as_large(model):
    data = model.data
    for r, capacity in data.capacity.items():
        modes = [(mode, x) for j in data.jobs for mode, x in zip(data.modes[j], model.x[j], strict=True)]
        model.add(sum(m.duration * x for m, x in modes if 2 * m.uses.get(r, 0) >= capacity) <= model.T)
    return model


def ignore_speed(instance):
    area = sum(job.demand["cpu"] * job.work for job in instance.jobs)
    return area / sum(pool.capacity for pool in instance.datacenter.pools)


class ShortestFirst:
    def order(self, jobs, free):
        return sorted(jobs, key=lambda job: job.work)

    def __call__(self, job, free):
        return heuristics.nalb(job, free)


MISTAKES = [
    ("1a", lambda free, cores: free.free_local_memory[free.free <= cores].sum(), "you count"),
    ("1b", dict.fromkeys("pqrst", ("A", 0)), "checker objects"),
    ("1b", {job: ("A", 50 * n) for n, job in enumerate("pqrst")}, "a shorter one exists"),
    ("1b", dict.fromkeys("pqrst", "A"), "needs a server and a whole second"),
    ("1c", [Job(name="small", work=10, demand={"cpu": 1, "memory": 1})], "10 s with the pool"),
    ("1c", [Job(name="huge", work=10, demand={"cpu": 99})], "infeasible"),
    ("2a", lambda ns: ns / 190, "not 85"),
    ("2a", lambda ns: None, "A number is wanted"),
    ("2b", lambda *_: 0.5, "ddcopt allows"),
    ("2c", lambda work, beta: (work + 2 * beta * 85) / (beta * 137.5) - 0.9, "apart takes"),
    ("3a", unchanged, "allows too much"),
    ("3a", start_after_the_release, "no solution"),
    ("3b", unchanged, "allows too much"),
    ("3c", unchanged, "An area row"),
    ("4a", unchanged, "allows too much"),
    ("4b", unchanged, "your model allows 2"),
    ("4b", order_all_jobs, "forbids too much"),
    ("4c", unchanged, "bound is still"),
    ("4c", count_halves_as_large, "forbids too much"),
    ("5a", {"cpu": "C-cpu1", "memory": "C-mem1"}, "scarcest kind"),
    ("5b", heuristics.ff, "and bf"),
    ("5c", [(4, 8)], "ff admits 1 and risa 1"),
    ("6a", lambda z, ends, bounds: (z / min(ends) - 1, z / max(bounds) - 1), r"\(110,"),
    ("6b", ignore_speed, "no bound"),
    ("6b", lambda instance: 0, "the area proves"),
    ("6c", lambda values, margin: ceil((1.96 * statistics.stdev(values) / margin) ** 2), "Student's t"),
    ("6c", lambda *_: 1000, "Fewer would do"),
    ("7a", [Job(name="alone", work=5, demand={"cpu": 8})], "careful takes 5"),
    ("7b", ShortestFirst, "start last"),
    ("7c", heuristics.ff, "crosses racks|although"),
    ("7c", lambda *_: heuristics.Blocked("never"), "although one rack"),
    ("8a", lambda outcome: outcome.blocking, "You say"),
    ("8b", 1 / 2, "That pool rejects"),
    ("8c", lambda job: job.replace(max_latency=85 * 1.03), "slower"),
    ("8d", (4096, 256), "Less memory"),
    ("9a", lambda schedules: schedules, "you keep"),
    ("9b", lambda deadline, schedules, bounds: (80, 90), "later deadline"),
    ("9b", lambda *_: (0, 1000), "That is true"),
    ("9c", lambda front: [], "straight line"),
    ("10a", lambda today, upgraded: (today[0] - upgraded[0], today[1] - upgraded[1]), "either of its ends"),
    ("10a", lambda today, upgraded: (today[0] - upgraded[1], today[1] - upgraded[0]), "never makes"),
    ("10a", lambda *_: (0, 1000), "That is true"),
    ("10b", lambda job: job.release, "out of the way"),
    ("10b", lambda job: job.work, "out of the way"),
    ("10c", 6, "With 6 servers"),
    ("10c", 12, "Fewer would do"),
]


@pytest.mark.parametrize(("exercise", "answer", "hint"), MISTAKES, ids=[mistake[0] for mistake in MISTAKES])
def test_a_mistake_gets_its_hint(course, exercise, answer, hint):
    with pytest.raises(AssertionError, match=hint):
        course.require(exercise, answer)


def test_every_exercise_has_a_mistake_above():
    count = sum(
        path.read_text(encoding="utf-8").count("def exercise_") for path in COURSE.glob("course/*/*.py")
    )
    assert len({mistake[0] for mistake in MISTAKES}) == count


def test_check_prints_where_require_raises(course, capsys):
    course.check("5c", ...)
    course.check("5c", [(4, 8)])
    assert [line[:22] for line in capsys.readouterr().out.splitlines()] == [
        "Exercise 5c: no answer",
        "Exercise 5c: not yet. ",
    ]
    with pytest.raises(AssertionError, match="no answer"):
        course.require("5c", ...)
    with pytest.raises(LookupError, match="no exercise '9z'"):
        course.check("9z", 1)
