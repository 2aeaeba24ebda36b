"""`guided`, and the parts of the view that it is built on."""

import ast
import inspect
from math import inf
from pathlib import Path

import pytest

import ddcopt
from ddcopt import Datacenter, InputError, Instance, Job, Pool, Switch, heuristics
from ddcopt.heuristics import Placement, align, ff, guided
from ddcopt.methods.lookup import POLICY_NAMES
from ddcopt.simulation import steps
from tests.support.cases import CASES, EXPECTED, on_one_pool, two_jobs

CROWDED = [f"bench/{family}-20-1.json" for family in ("cxl", "dredbox", "risa")]
QUICK = "guided(rehearsals=3)"


def test_it_beats_every_published_policy_on_crowded_instances():
    ours = sum(ddcopt.solve(CASES / name, "guided").makespan for name in CROWDED)
    assert ours < sum(min(int(EXPECTED[name][policy]) for policy in POLICY_NAMES) for name in CROWDED)


@pytest.mark.parametrize("order", ["own", "random"])
def test_rehearsals_gain_on_a_batch_and_never_lose(order):
    gains = [
        ddcopt.solve(CASES / name, "guided(rehearsals=0)", order=order).makespan
        - ddcopt.solve(CASES / name, QUICK, order=order).makespan
        for name in ("bench/cxl-20-1.json", "bench/risa-20-1.json", "bench/risa-30-1.json")
    ]
    assert min(gains) >= 0 < max(gains)


@pytest.mark.parametrize("policy", ["align", QUICK])
def test_no_job_is_seen_before_its_release(policy):
    """Two instances differ only in the jobs that come at tick 70, some of which follow earlier ones."""
    batch = ddcopt.load(CASES / CROWDED[0])
    huge = [
        job.replace(name=f"late{n}", work=5000, release=70, after=[job.name] * (n % 2))
        for n, job in enumerate(batch.jobs[:9])
    ]
    tiny = [job.replace(work=1, demand={"cpu": 1}, bandwidth={}, after=[]) for job in huge[:2]]
    rows = [ddcopt.solve(batch.replace(jobs=[*late, *batch.jobs]), policy).schedule for late in (huge, tiny)]
    early = [[row for row in schedule if row.start < 70] for schedule in rows]
    assert early[0] == early[1] and any(row.start for row in early[0])


def test_a_long_job_and_the_head_of_a_long_chain_go_first():
    def first_to_start(instance):
        return min(ddcopt.solve(instance, "guided(rehearsals=0)").schedule, key=lambda row: row.start).job

    instance = on_one_pool(1, (2, 1), (9, 1), (20, 1))
    assert first_to_start(instance) == "j2"
    *others, last = instance.jobs
    assert first_to_start(instance.replace(jobs=[*others, last.replace(after=["j0"])])) == "j0"


@pytest.mark.parametrize(("wanted", "share"), [("local", 1), ("pooled", 0)])
def test_a_job_leaves_the_memory_that_the_waiting_jobs_need(wanted, share):
    """The others can use local memory alone, for its latency, or pooled memory alone, for their size."""
    host = Pool(name="host", kind="cpu", capacity=99, local_memory=10, parent="rack")
    pools = [host, Pool(name="pool", kind="memory", capacity=12, parent="rack")]
    site = Datacenter(switches=[Switch(name="rack", latency=200)], pools=pools, remote_shares=[0, 1])
    needs = {"demand": {"cpu": 1, "memory": 9}, "max_latency": 100}
    needs = needs if wanted == "local" else {"demand": {"cpu": 1, "memory": 11}}
    jobs = [Job(name="either", work=10, demand={"cpu": 1, "memory": 4})]
    jobs += [Job(name=f"j{n}", work=10, **needs) for n in range(5)]
    result = ddcopt.solve(Instance(datacenter=site, jobs=jobs), "guided(rehearsals=0)", order="arrival")
    assert (result.schedule[0].remote_share, result.makespan) == (share, 50)


@pytest.mark.parametrize("policy", ["align", "guided"])
def test_jobs_that_need_nothing_or_take_no_time(policy):
    empty = Instance(datacenter=Datacenter(pools=[]), jobs=[Job(name=name, work=3) for name in "ab"])
    assert ddcopt.solve(empty, policy).makespan == 3
    assert ddcopt.solve(on_one_pool(2, (0, 2), (0, 1), (4, 2)), policy).makespan == 4
    assert ddcopt.simulate(on_one_pool(2, (1, 3), (1, 1)), policy).dropped == {"j0": "cpu"}


@pytest.mark.parametrize("rehearsals", [-1, 1.5, "'many'"])
def test_a_bad_number_of_rehearsals_is_named(rehearsals):
    with pytest.raises((InputError, ddcopt.PolicyError), match="rehearsals must be a whole number"):
        ddcopt.solve(two_jobs(), f"guided(rehearsals={rehearsals})")


def test_options_say_what_a_placement_takes():
    step = next(steps(two_jobs(), "ff"))
    (option,) = step.free.options(step.job)
    assert (option.placement, option.duration) == (Placement({"cpu": "host", "memory": "cxl"}, 0.5), 128)
    needs = {resource.group: amount for resource, amount in option.needs}
    assert needs == {"cpu": 32, "memory": 128, "local memory": 128, "cpu uplink": 100, "memory uplink": 100}


@pytest.mark.parametrize("queue", ["greedy", "fcfs", "easy"])
def test_a_rehearsal_foretells_the_makespan_and_changes_nothing(queue):
    foretold = []

    def rehearsing(job, free):
        if free.now and (answer := ff(job, free)):
            foretold.append((free.rehearse(ff), free.rehearse(ff, give_up_at=plain.makespan)))
            return answer
        return ff(job, free)

    instance = on_one_pool(8, (10, 4), (5, 7), (20, 2), (10, 3), (20, 1), (7, 8), (3, 5))
    plain = ddcopt.solve(instance, "ff", queue=queue)
    assert ddcopt.solve(instance, rehearsing, queue=queue).schedule == plain.schedule
    assert set(foretold) == {(plain.makespan, inf)}


def test_a_rehearsal_gains_nothing_by_dropping_a_job():
    ends = [next(steps(on_one_pool(cores, (1, 2), (9, 2)), "ff")).free.rehearse(ff) for cores in (4, 3)]
    assert ends == [9, inf]


@pytest.mark.parametrize("module", [align, guided])
def test_only_the_public_interface_is_used(module):
    public = {*heuristics.__all__, *ddcopt.__all__}
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ddcopt"):
            assert {alias.name for alias in node.names} <= public
        assert not (isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[1] != "_")


def test_the_manual_states_the_limits_of_the_rehearsals():
    page = (Path(__file__).parents[2] / "docs" / "guided.md").read_text(encoding="utf-8")
    assert f"a queue of at most {guided.LONGEST_REHEARSED_QUEUE} jobs" in page
    assert f"up to {guided.Guided().rehearsals} random" in page
