import functools
import inspect
import sys

import pytest

import ddcopt
from ddcopt import InputError, PolicyError
from ddcopt.heuristics import Blocked, Placement, Risa, ff, filter_queue
from ddcopt.simulation import steps
from tests.support.cases import CASES, on_one_pool, two_jobs
from tests.support.random_instances import random_instance

CROWDED = CASES / "bench/risa-20-1.json"
BOTH = {"cpu": "host", "memory": "cxl"}
SOURCE = """
from ddcopt.heuristics import Placement

def place(job, free, skip=0):
    for request in free.requests(job):
        for chosen in list(request.usable_choices())[skip:]:
            return Placement(chosen, request.share)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SOURCE)
    yield tmp_path
    sys.modules.pop("mine", None)


def test_a_file_a_module_and_a_callable_give_one_schedule(folder):
    namespace = {}
    exec(SOURCE, namespace)
    choices = ["mine.py:place", f"{folder}/mine.py:place", "mine:place", namespace["place"]]
    schedules = [ddcopt.solve(CROWDED, choice).schedule for choice in choices]
    assert all(schedule == schedules[0] for schedule in schedules)
    assert ddcopt.simulate(CROWDED, "mine.py:place", "wait").schedule == schedules[0]
    assert ddcopt.solve(CROWDED, "mine.py:place(skip=1)").schedule != schedules[0]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode(),
        f"# coding: latin-1\n# Zürich{SOURCE}".encode("latin-1"),
        f"{SOURCE}\nif __name__ == '__main__':\n    raise SystemExit".encode(),
        b"from mine import place",
        f"from __future__ import annotations\nimport dataclasses{SOURCE}\n"
        "@dataclasses.dataclass\nclass Unused:\n    size: int".encode(),
    ],
    ids=["windows", "latin-1", "script", "sibling", "dataclass"],
)
def test_a_file_as_users_save_it(folder, content):
    (folder / "my policy (2).py").write_bytes(content)
    assert ddcopt.solve(two_jobs(), "my policy (2).py:place").makespan == 128


def test_an_edit_counts_at_once(folder):
    assert ddcopt.simulate(two_jobs(), "mine.py:place").blocking == 0
    (folder / "mine.py").write_text(SOURCE.replace("skip=0", "skip=9"))
    assert ddcopt.simulate(two_jobs(), "mine.py:place").blocking == 1


@pytest.mark.parametrize(
    ("source", "choice", "message"),
    [
        (SOURCE, "other.py:place", "other.py: cannot read"),
        (SOURCE, "mine.py", "name the function"),
        (SOURCE, "mine.py:plcae", "defines no 'plcae'.*place"),
        (SOURCE, "mine.py:place(skp=1)", "no parameter 'skp'.*skip"),
        (SOURCE, "no_such_module:place", "no module named"),
        ("place = 3", "mine.py:place", "must be a function"),
        ("def place(job): pass", "mine.py:place", r"cannot be called with \(job, free\)"),
        ("\ndef place(job, free)", "mine.py:place", "SyntaxError.*line 2"),
        ("\n\nimport no_such_module", "mine:place", r"ModuleNotFoundError.*mine.py, line 3"),
        ("raise SystemExit(0)", "mine.py:place", "SystemExit while it was loaded"),
    ],
)
def test_a_policy_that_cannot_be_loaded(folder, source, choice, message):
    (folder / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        ddcopt.simulate(two_jobs(), choice)


@pytest.mark.parametrize("run", [ddcopt.solve, ddcopt.simulate])
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Placement(BOTH, 0.25), "overfull.*192 of the local memory of host, which has 128 free"),
        (Placement(BOTH, 1), "latency of 190 ns, above its limit of 150"),
        (Placement(BOTH, 0.6), "remote share 0.6; it can have 0, 0.25"),
        (Placement(BOTH, float("nan")), "remote share nan"),
        (Placement({"cpu": "host"}, 0.5), r"needs \['cpu', 'memory'\]"),
        (Placement(BOTH | {"memory": "cxll"}, 0.5), "unknown pool 'cxll'.*cxl"),
        (Placement(BOTH | {"memory": ["cxl"]}, 0.5), r"unknown pool \['cxl'\]"),
        (Placement(BOTH | {"memory": "host"}, 0.5), "cpu pool host for its memory"),
        (Placement(["host", "cxl"], 0.5), "must be Placement"),
        (BOTH, "must be Placement"),
        (False, "must be Placement"),
        (Blocked(""), "must be Placement"),
    ],
)
def test_a_wrong_answer_is_reported_with_the_job_and_the_cause(run, answer, message):
    with pytest.raises(PolicyError, match=f"job train at tick 0 .*{message}"):
        run(two_jobs(), lambda job, free: answer)


def test_an_answer_that_running_jobs_leave_no_room_for():
    with pytest.raises(PolicyError, match=r"job j1 at tick 2 .*needs 3 of the pool cpu, which has 1 free"):
        ddcopt.solve(on_one_pool(4, (5, 3), (5, 3, 2)), lambda job, free: Placement({"cpu": "cpu"}))


def test_no_answer_that_breaks_a_rule_gets_as_far_as_the_checker():
    faults = []
    for seed in range(150):
        instance = random_instance(seed, precedence=False)

        def anywhere(job, free, seed=seed):
            request, pools = free.requests(job)[-1], free.instance.datacenter.pools
            names = {kind: [pool.name for pool in pools if pool.kind == kind] for kind in request.kinds}
            chosen = {kind: of[(seed + n) % len(of)] for n, (kind, of) in enumerate(names.items())}
            return Placement(chosen, request.share)

        try:
            ddcopt.simulate(instance, anywhere)
        except PolicyError as error:
            faults.append(str(error))
    for phrase in ("overfull", "above its limit", "more than one tree", "serves only", "none of the labels"):
        assert any(phrase in fault for fault in faults), phrase


@pytest.mark.parametrize("statement", ["1 / 0", "raise SystemExit(0)", "free.amount('nowhere')"])
def test_an_exception_is_reported_with_the_job_and_the_users_line(folder, cli, statement):
    (folder / "mine.py").write_text(f"def place(job, free):\n    if job.name == 'etl':\n        {statement}")
    two_jobs().write("two.json")
    code, _, err = cli("simulate", "two.json", "--policy", "mine.py:place", "--out", "run.json")
    assert code == 2
    assert "on job etl at tick 0 (mine.py, line 3)" in err
    assert not (folder / "run.json").exists()


def test_a_policy_that_never_places_still_ends():
    instance = on_one_pool(4, (5, 1), (5, 1), (5, 1))
    result = ddcopt.solve(instance, lambda job, free: None)
    assert (result.makespan, result.rescued) == (15, 3)


def test_a_refusal_without_a_cause_is_given_one():
    instance = on_one_pool(4, (5, 1), (5, 9))
    assert ddcopt.simulate(instance, lambda job, free: None).dropped == {"j0": "policy", "j1": "cpu"}
    assert ddcopt.simulate(instance, lambda job, free: Blocked("quota")).blocking_by_cause == {"quota": 1}


class LongestFirst:
    def order(self, jobs, free):
        return sorted(jobs, key=lambda job: -job.work)

    def __call__(self, job, free):
        return ff(job, free)


def test_a_policy_can_set_the_order():
    instance = on_one_pool(2, (1, 1), (1, 1), (2, 1))
    assert (ddcopt.solve(instance, ff).makespan, ddcopt.solve(instance, LongestFirst).makespan) == (3, 2)
    assert [step.job.name for step in steps(instance, LongestFirst())] == ["j2", "j0", "j1"]


@pytest.mark.parametrize("order", [lambda jobs: jobs[1:], lambda jobs: jobs[:1] * 2, lambda jobs: None])
def test_an_order_that_loses_jobs_is_refused(order):
    policy = LongestFirst()
    policy.order = lambda jobs, free: order(jobs)
    with pytest.raises(PolicyError, match="each of the 2 jobs once"):
        ddcopt.solve(two_jobs(), policy)


def test_state_does_not_leak_from_one_run_to_the_next():
    policy = Risa()
    assert ddcopt.solve(CROWDED, policy).schedule == ddcopt.solve(CROWDED, "risa").schedule
    assert policy.next_rack == 0


def test_a_subclass_of_a_built_in_policy_is_asked_about_every_job():
    class OnlyTheLast(Risa):
        def __call__(self, job, free):
            return super().__call__(job, free) if job.name == "j2" or free.now else None

    result = ddcopt.solve(on_one_pool(4, (5, 1), (5, 1), (5, 1)), OnlyTheLast)
    assert ([row.start for row in result.schedule], result.rescued) == ([5, 5, 0], 0)


def test_a_copy_of_a_built_in_policy_is_called_as_seldom_as_the_original(folder):
    (folder / "copy.py").write_text(inspect.getsource(inspect.getmodule(Risa)))
    instance = ddcopt.generate("risa", jobs=200, racks=2, batch=True, round_to_units=True)
    ours, copied = (ddcopt.simulate(instance, policy, "wait") for policy in ("risa", "copy.py:Risa"))
    assert (copied.schedule, copied.decisions) == (ours.schedule, ours.decisions)


def test_only_a_policy_that_asks_for_the_filter_is_spared_jobs():
    def asking(job, free):
        return ff(job, free)

    instance, wrapper = on_one_pool(1, *[(1, 1)] * 30), functools.wraps(ff)(lambda job, free: ff(job, free))
    assert ddcopt.simulate(instance, wrapper, "wait").decisions == 30 * 31 // 2
    assert ddcopt.simulate(instance, filter_queue(asking), "wait").decisions < 2 * 30
