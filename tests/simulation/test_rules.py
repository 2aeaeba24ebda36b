"""Orders, queue disciplines, and what a policy may know."""

from operator import attrgetter

import pytest

import ddcopt
from ddcopt import InputError, PolicyError
from ddcopt.heuristics import Risa, ff
from ddcopt.heuristics.lookup import POLICIES, find_policy
from ddcopt.heuristics.orders import ORDERS
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.tables import Problem
from ddcopt.simulation import Tiering, steps, waiting
from ddcopt.simulation.loop import EventLoop
from ddcopt.simulation.rules import QueueRules
from tests.support.cases import CASES, on_one_pool, two_jobs
from tests.support.random_instances import random_instance
from tests.support.thin_trees import thin_tree

CROWDED = CASES / "bench/cxl-30-1.json"


def with_fields(instance, **by_job):
    return instance.replace(jobs=[job.replace(**by_job.get(job.name, {})) for job in instance.jobs])


def starts(instance, policy="ff", **options):
    return [row.start for row in ddcopt.simulate(instance, policy, "wait", **options).schedule]


def feasible(instances):
    return [instance for instance in instances if explain_infeasibility(Problem(instance)) is None]


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("own", [1, 2, 3, 4, 0]),
        ("arrival", [1, 2, 3, 4, 0]),
        ("longest", [1, 0, 2, 4, 3]),
        ("shortest", [3, 4, 0, 2, 1]),
        ("area", [2, 1, 3, 0, 4]),
        ("Critical_Path ", [3, 1, 0, 2, 4]),
        ("due", [4, 2, 0, 1, 3]),
        (attrgetter("name"), [0, 1, 2, 3, 4]),
        (lambda job: -job.demand["cpu"], [2, 3, 0, 1, 4]),
        (lambda jobs, free: jobs[::-1], [4, 3, 2, 1, 0]),
    ],
)
def test_each_order_with_ties_in_the_instances_order(order, expected):
    instance = on_one_pool(4, (5, 1, 7), (9, 1), (5, 4), (2, 4), (3, 1))
    instance = with_fields(instance, j1={"after": ["j3"]}, j2={"due": 20}, j4={"due": 10})
    assert EventLoop(Problem(instance), find_policy("ff"), rules=QueueRules(order)).order == expected


def test_an_order_replaces_the_policys_own_and_random_follows_the_seed():
    class Reversed(Risa):
        def order(self, jobs, free):
            return jobs[::-1]

    assert starts(CROWDED, Reversed, order="arrival") == starts(CROWDED, "risa") != starts(CROWDED, Reversed)
    shuffled = [starts(CROWDED, order="random", seed=seed) for seed in (1, 1, 2)]
    assert shuffled[0] == shuffled[1] != shuffled[2]


def test_an_order_from_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Mine.py").write_text("def long(job):\n    return -job.work\ndef bad(job):\n    return 1 / 0")
    assert starts(CROWDED, order="Mine.py:long") == starts(CROWDED, order="longest")
    with pytest.raises(PolicyError, match=r"ZeroDivisionError.*Mine.py, line 4"):
        starts(CROWDED, order="Mine.py:bad")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": "longets"}, "unknown order.*did you mean.*longest"),
        ({"order": 3}, "must be a sort key"),
        ({"order": lambda: 0}, "must be a sort key"),
        ({"queue": "fifo"}, "unknown queue 'fifo'"),
        ({"queue": "easy"}, "let blocked jobs wait"),
        *(
            ({"durations": text}, "estimated:F")
            for text in ("estimated", "estimated:0.5", "estimated:nan", "exact:2")
        ),
    ],
)
def test_bad_rules_are_named(options, message):
    with pytest.raises(InputError, match=f"(?i){message}"):
        ddcopt.simulate(two_jobs(), **options)


def test_the_three_disciplines():
    """j1 is blocked until 10. j2 would delay it, j3 ends in time, and j4 fits beside it."""
    instance = on_one_pool(8, (10, 4), (5, 7), (20, 2), (10, 2), (20, 1))
    assert starts(instance) == [0, 20, 0, 0, 10]
    assert starts(instance, queue="fcfs") == [0, 10, 15, 15, 15]
    assert starts(instance, queue="easy") == [0, 10, 15, 0, 0]
    cautious = with_fields(instance, j3={"estimate": 11})
    assert starts(cautious, queue="easy") == [0, 10, 15, 15, 0]
    assert starts(instance, queue="easy", durations="estimated:1") == [0, 10, 15, 0, 0]


def test_a_backfilled_job_is_steered_off_the_reserved_pool():
    instance = on_one_pool(4, (10, 3), (5, 4), (50, 1))
    pools = [*instance.datacenter.pools, ddcopt.Pool(name="small", kind="cpu", capacity=1)]
    instance = instance.replace(datacenter=instance.datacenter.replace(pools=pools))
    rows = ddcopt.simulate(instance, "ff", "wait", queue="easy").schedule
    assert [(row.start, row.pools["cpu"]) for row in rows] == [(0, "cpu"), (10, "cpu"), (0, "small")]


def test_easy_never_delays_the_head_beyond_its_start_without_the_jobs_behind_it():
    delayed_if_greedy = 0
    for instance in feasible(random_instance(seed, jobs=10, precedence=False) for seed in range(60)):
        instance = instance.replace(jobs=[job.replace(release=0) for job in instance.jobs])
        strict = starts(instance, "score", order="arrival", queue="fcfs")
        head = next((job for job, start in enumerate(strict) if start), 0)
        assert strict == sorted(strict)
        assert starts(instance, "score", order="arrival", queue="easy")[head] == strict[head]
        delayed_if_greedy += starts(instance, "score", order="arrival")[head] > strict[head]
    assert delayed_if_greedy


@pytest.mark.parametrize("policy", [name.replace("guided", "guided(rehearsals=1)") for name in POLICIES])
def test_every_policy_runs_under_all_rules_and_the_filter_changes_nothing(policy, monkeypatch):
    monkeypatch.setattr(waiting, "_CALLS_PER_FILTERING", -1)
    instances = feasible([thin_tree(0), ddcopt.load(CROWDED), *(random_instance(s, 14) for s in range(22))])
    for number, instance in enumerate(instances):
        options = {"order": ORDERS[number % 8], "queue": ("easy", "easy", "fcfs")[number % 3]}
        options["durations"] = ("exact", "unknown", "estimated:3", "exact", "exact")[number % 5]
        run = ddcopt.simulate(instance, policy, "wait", **options)  # which checks the schedule
        unfiltered = {s.job.name: s.time for s in steps(instance, policy, "wait", **options) if s.placement}
        assert unfiltered == {row.job: row.start for row in run.schedule}


def test_the_view_lists_the_running_and_the_ready_jobs():
    instance = on_one_pool(4, (10, 3), (5, 3), (5, 3), (1, 1, 12), (1, 1))
    instance = with_fields(instance, j1={"estimate": 1}, j4={"after": ["j2"]})
    seen = {
        (step.time, step.job.name): (
            [job.name for job in step.free.waiting],
            [(r.job.name, r.pools, r.start, r.expected_end) for r in step.free.running],
        )
        for step in steps(instance, "ff", "wait")
    }
    assert seen[0, "j0"] == (["j0", "j1", "j2"], [])
    assert seen[0, "j2"] == (["j1", "j2"], [("j0", {"cpu": "cpu"}, 0, 10)])
    assert seen[12, "j3"] == (["j2", "j3"], [("j1", {"cpu": "cpu"}, 10, 13)])


def test_the_running_jobs_account_for_what_is_taken_while_pages_move():
    for step in steps(CROWDED, "score", "wait", queue="easy", tiering=Tiering(0.5, 0.3)):
        for pool in step.free.instance.datacenter.pools:
            if pool.kind == "cpu":
                held = sum(r.job.demand["cpu"] for r in step.free.running if r.pools["cpu"] == pool.name)
                assert step.free.amount(pool.name) == pool.capacity - held


def what_is_seen(instance, durations, seed=0):
    seen = {}

    def spy(job, free):
        assert job in free.instance.jobs and job in free.waiting
        request = free.requests(job)[-1]
        ticks = request.duration(job, {"cpu": "host", "memory": "cxl"})
        seen[job.name] = (job.work, job.estimate, ticks, [r.expected_end for r in free.running])
        return ff(job, free)

    run = ddcopt.simulate(instance, spy, durations=durations, seed=seed)
    assert run.schedule == ddcopt.simulate(instance, ff).schedule
    return seen


def test_unknown_durations_reach_a_policy_by_no_path():
    slower = with_fields(two_jobs(), train={"work": 700, "sensitivity": 1.4, "estimate": 800})
    assert what_is_seen(slower, "unknown") == what_is_seen(two_jobs(), "unknown")
    assert what_is_seen(slower, "exact") != what_is_seen(two_jobs(), "exact")


def test_estimates_are_seeded_and_never_too_low():
    works = [what_is_seen(two_jobs(), "estimated:3", seed)["train"][0] for seed in (0, *range(30))]
    assert works[0] == works[1] and 100 <= min(works) < 150 and 250 < max(works) <= 300


@pytest.mark.parametrize(
    ("policy", "options", "used"),
    [
        ("risa", {}, False),
        ("risa", {"order": "random"}, False),
        ("risa", {"order": "area"}, True),
        ("risa", {"queue": "easy"}, True),
        ("score", {}, True),
        ("score", {"order": "longest", "durations": "unknown"}, False),
        (lambda job, free: ff(job, free), {}, True),
    ],
)
def test_a_run_says_whether_it_used_durations(policy, options, used):
    assert ddcopt.simulate(two_jobs(), policy, "wait", **options).to_dict()["used_durations"] is used


def test_a_policy_can_reorder_the_queue_as_it_goes():
    class SmallestFirst(Risa):
        def reorder(self, free):
            return sorted(free.waiting, key=lambda job: job.work) if free.now else None

    instance = on_one_pool(1, (10, 1), (9, 1), (3, 1, 4), (1, 1))
    assert starts(instance, SmallestFirst) == [0, 14, 11, 10]
    assert starts(instance, SmallestFirst, order="arrival") == [0, 10, 20, 19]
    SmallestFirst.reorder = lambda self, free: free.instance.jobs
    with pytest.raises(PolicyError, match="each of the 3 waiting jobs once"):
        starts(instance, SmallestFirst)


@pytest.mark.parametrize("rules", [QueueRules(), QueueRules(durations="unknown")])
def test_a_run_can_be_stopped_before_its_first_decision(rules):
    looks = iter(range(1000))
    loop = EventLoop(Problem(ddcopt.load(CROWDED)), find_policy("score"), rules=rules)
    assert not loop.run(lambda: next(looks) == 5)
    assert loop.caller.calls == 0
