"""The filters against asking the policy about every job."""

from functools import cache
from random import Random

import numpy as np
import pytest

import ddcopt
from ddcopt.heuristics import BlindChoice, bf, ff, filter_queue, nulb, places_only_by
from ddcopt.heuristics.blind import declared_choice
from ddcopt.heuristics.lookup import find_policy
from ddcopt.methods.lookup import POLICY_NAMES
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.pool_sets import flags_of, members
from ddcopt.problem.tables import Problem
from ddcopt.simulation import split_table, waiting
from ddcopt.simulation.loop import EventLoop
from ddcopt.simulation.queue_filter import BlindFilter
from ddcopt.simulation.rules import QueueRules
from ddcopt.simulation.split_table import SplitTable
from tests.support.cabled_sites import cabled_site
from tests.support.cases import CASES
from tests.support.fine_instances import with_fine_amounts
from tests.support.gangs import gang_instance
from tests.support.gpu_servers import gpu_servers
from tests.support.random_instances import random_instance
from tests.support.thin_trees import thin_tree


def copied(instance, copies):
    jobs = [
        job.replace(name=f"{job.name}-{copy}", after=()) for copy in range(copies) for job in instance.jobs
    ]
    return instance.replace(jobs=jobs)


@cache
def queues():
    instances = [ddcopt.load(CASES / f"bench/{family}-30-1.json") for family in ("cxl", "dredbox", "risa")]
    instances += map(thin_tree, range(4))
    instances += map(gpu_servers, range(4))
    instances += (random_instance(seed, jobs=16) for seed in range(40))
    instances += (with_fine_amounts(random_instance(seed, jobs=16), seed) for seed in range(40, 46))
    instances += (copied(build(seed), 4) for build in (cabled_site, gang_instance) for seed in range(6))
    return [problem for problem in map(Problem, instances) if explain_infeasibility(problem) is None]


def calls_saved(problem, policy, rules=None, blind=False):
    filtered = EventLoop(problem, find_policy(policy), rules=rules)
    plain = EventLoop(problem, find_policy(policy), rules=rules, ask_about_all=True)
    filtered.queue._few = 0
    filtered.queue._calls_before_filter = 0
    if blind:
        filtered.queue._calls_before_blind_filter -= 10**6
    assert filtered.run() and plain.run()
    assert (filtered.schedule(), filtered.rescued) == (plain.schedule(), plain.rescued)
    return plain.caller.calls - filtered.caller.calls


@pytest.mark.parametrize("policy", [*POLICY_NAMES, "align", "guided(rehearsals=0)"])
def test_the_filter_saves_calls_and_changes_no_decision(policy):
    assert sum(calls_saved(problem, policy) for problem in queues()) > 1000


@pytest.mark.parametrize("policy", ["ff", "bf", "nulb", "risa", "risa-bf"])
def test_the_blind_filter_saves_calls_and_changes_no_decision(policy):
    assert sum(calls_saved(problem, policy, blind=True) for problem in queues()) > 1000


@pytest.mark.parametrize("rules", [QueueRules("wfp3"), QueueRules("longest", "easy")])
def test_a_queue_of_many_windows_is_offered_in_its_order(rules, monkeypatch):
    monkeypatch.setattr(waiting, "_FIRST_WINDOW", 3)
    monkeypatch.setattr(waiting, "_OFFERS_PER_WINDOW", 2)
    assert sum(calls_saved(problem, "risa", rules, blind=True) for problem in queues()[::2]) > 200


@pytest.mark.parametrize("policy", [ff, bf, nulb])
def test_the_blind_filter_passes_what_the_policy_places_and_little_else(policy):
    counts = np.zeros((2, 2), int)
    for problem in queues()[::2]:
        loop = EventLoop(problem, find_policy(policy))
        blind = BlindFilter(loop.ledger, loop.caller.view, *declared_choice(policy))
        for _ in zip(range(12), loop.steps(), strict=False):
            passed = set(members(blind.hopeful((1 << len(problem.shapes)) - 1)))
            for shape in problem.shapes:
                counts[int(bool(policy(shape.job, loop.caller.view))), int(shape.number in passed)] += 1
    (held_back, passed_in_vain), (missed, _) = counts
    assert missed == 0
    assert passed_in_vain < held_back / 20


def test_a_users_blind_policy_is_spared_the_jobs_that_its_choice_cannot_place():
    last_pools = BlindChoice(lambda free, anchor: lambda pool: -free.position(pool))

    @filter_queue
    @places_only_by(last_pools)
    def last_fit(job, free):
        return free.by_rising_share(job, last_pools)

    instance = copied(ddcopt.load(CASES / "bench/dredbox-100-1.json"), 2)
    declared = ddcopt.simulate(instance, last_fit, "wait")
    wrapped = ddcopt.simulate(instance, filter_queue(lambda job, free: last_fit(job, free)), "wait")
    assert declared.schedule == wrapped.schedule
    assert declared.decisions < 3 * len(instance.jobs) < wrapped.decisions / 4


def test_a_choose_that_declares_nothing_is_given_every_share():
    def falls_back_at_once(job, free):
        return free.by_rising_share(job, lambda request, free: nulb(job, free) if not request.share else None)

    assert sum(calls_saved(problem, filter_queue(falls_back_at_once)) for problem in queues()[:3]) > 100


def test_a_backlog_of_jobs_that_all_differ_costs_about_one_call_a_job():
    rng = Random(0)
    instance = ddcopt.load(CASES / "bench/cxl-30-1.json")
    demands = [{"cpu": rng.randint(4000, 32000) / 1000, "memory": rng.randint(16, 160)} for _ in range(400)]
    jobs = [ddcopt.Job(name=f"j{n}", work=rng.randint(5, 99), demand=need) for n, need in enumerate(demands)]
    for policy in ("ff", "score"):
        run = ddcopt.simulate(instance.replace(jobs=jobs), policy, "wait")
        assert run.mean_wait > 100 and run.decisions < 1.2 * len(jobs)


def test_the_table_holds_what_each_split_needs():
    for problem in queues():
        table = SplitTable(problem)
        ledger = Ledger(problem)
        for shape in problem.shapes:
            for position, split in enumerate(shape.splits):
                row = position * len(problem.shapes) + shape.number
                fit = ledger.fit(split)
                assert table.local_memory[row] == split.local_memory
                assert in_row(table.amounts, row) == dict(zip(split.kinds, split.amounts, strict=True))
                assert in_row(table.rates, row) == {kind: rate for _, kind, rate in fit.flows}
                assert in_row(table.own_traffic, row) == {k: v for k, v in fit.own_traffic().items() if v}


def in_row(columns, row):
    return {kind: column[row] for kind, column in columns.items() if column[row]}


@pytest.mark.parametrize("cached_bits", [0, 2**26])
def test_the_index_is_exact_with_one_digit_and_with_two(cached_bits, monkeypatch):
    monkeypatch.setattr(split_table, "_CACHED_BITS", cached_bits)
    rng = Random(0)
    jobs = [ddcopt.Job(name=f"j{n}", work=1, demand={"cpu": rng.randint(1, 90) / 1000}) for n in range(60)]
    table = SplitTable(Problem(queues()[0].instance.replace(jobs=jobs)))
    for limit in range(92):
        found = flags_of(table.at_most("amounts", "cpu")(limit), table.size)
        assert found.tolist() == (table.amounts["cpu"] <= limit).tolist()
