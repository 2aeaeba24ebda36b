"""The price tree alone, against brute force."""

import itertools
import random

import numpy as np
import pytest

import ddcopt
from ddcopt.backends.tuning import PARAMETERS, Annealing
from ddcopt.bounds import diagrams
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.comparing.records import find_record
from ddcopt.exact.branching import price_tree
from ddcopt.exact.ladder import Verdict
from ddcopt.problem.rounding import Rounding
from ddcopt.search.diagram_kernel import best_sets
from tests.support.brute_force import brute_force, solved_random_instance
from tests.support.cabled_sites import cabled_site
from tests.support.cases import on_one_pool
from tests.support.gangs import feasible_gang_cases
from tests.support.long_jobs import long_jobs
from tests.support.runs import feasible_cases, new_run

pytestmark = pytest.mark.usefixtures("kernels")


@pytest.fixture(autouse=True)
def short_annealing(monkeypatch):
    """Poor prices leave more to the branching, and must be as sound as good ones."""
    for name in ("first_root_annealing", "root_annealing", "node_annealing"):
        monkeypatch.setattr(PARAMETERS, name, Annealing(30, 0.1, 0.2, 0.03, 0.03, 0.1))


def tree_and_bounds(instance, rounding=Rounding()):  # noqa: B008
    bounds = BoundSequence(new_run(instance, gap=-1), thorough=True, rounding=rounding)
    bounds.area(600)
    bounds.patterns(600)
    return price_tree.price_tree_for(bounds), bounds


def refutes(tree, makespan, most_nodes=150):
    last = tree.visited + most_nodes
    while (verdict := tree.refute(makespan, 0.05)) is Verdict.UNKNOWN and tree.visited < last:
        pass
    return verdict is Verdict.NONE_EXISTS


def gains_on(cases, rounding=Rounding()):  # noqa: B008
    """The optimum is never refuted. Gives the nodes of each proof that the LPs left to the tree."""
    gains = []
    for instance, optimum in cases:
        tree, bounds = tree_and_bounds(instance, rounding)
        if tree is None:
            continue
        is_open = bounds.run.lower_bound < optimum
        if is_open and refutes(tree, optimum - 1):
            assert bounds.run.lower_bound == optimum
            gains.append(tree.visited)
        assert not refutes(tree, optimum), instance.name
    return gains


def test_it_never_refutes_the_optimum_and_proves_most_that_the_lps_leave_open():
    assert len(gains_on(feasible_cases(range(120)))) >= 30


@pytest.mark.parametrize("name", ["risa-near-8-1", "dredbox-type3-8-1", "servers-plain-10-1", "cxl-ai-8-1"])
def test_a_deep_tree_keeps_the_optimum_on_which_two_other_provers_agree(name, monkeypatch):
    monkeypatch.undo()
    tree, _ = tree_and_bounds(instance := ddcopt.load(name))
    assert not refutes(tree, find_record(instance).makespan, most_nodes=60)
    assert tree.visited > 10


def test_on_one_pool_it_is_exact():
    rng = random.Random(0)
    for _ in range(25):
        jobs = [(rng.randint(1, 9), rng.randint(1, 6), rng.choice([0, 0, 0, 3])) for _ in range(6)]
        instance = on_one_pool(7, *jobs)
        tree, _ = tree_and_bounds(instance)
        assert refutes(tree, brute_force(instance) - 1, 1000), jobs
        assert not refutes(tree, brute_force(instance)), jobs


def test_it_is_sound_with_gangs_and_wired_pools():
    assert gains_on(feasible_gang_cases(range(60)))
    sites = [(site, brute_force(site)) for site in (cabled_site(seed, 5) for seed in range(20))]
    assert gains_on((site, optimum) for site, optimum in sites if optimum)


def test_it_is_sound_when_time_is_counted_in_moments(monkeypatch):
    monkeypatch.setattr(price_tree, "_MOST_TICKS", 9)
    assert gains_on(feasible_cases(range(60)))
    stretched = [solved_random_instance(seed, stretch=1_234_567) for seed in range(15)]
    gains_on((instance, optimum) for instance, optimum in stretched if optimum)


def test_it_raises_the_bound_on_a_long_clock():
    instance = on_one_pool(2, *[(10**9 + job, 1) for job in range(5)])
    tree, _ = tree_and_bounds(instance)
    assert tree.refute(2_950_000_000, 600) is Verdict.NONE_EXISTS
    gains_on((jobs, brute_force(jobs)) for jobs in (long_jobs(seed, 4) for seed in range(4)))


def test_it_is_sound_when_knapsacks_are_relaxed_and_parts_rounded(monkeypatch):
    assert gains_on(feasible_cases(range(30)), Rounding(400, 320))
    monkeypatch.setattr(diagrams, "_MOST_VERTICES", 4)
    assert gains_on(feasible_cases(range(45)))


def test_a_search_that_is_cut_short_refutes_nothing_and_goes_on():
    instance = on_one_pool(2, (5, 1), (7, 1), (9, 1), (30, 2))
    tree, bounds = tree_and_bounds(instance)
    before = bounds.run.lower_bound
    assert before < (optimum := brute_force(instance))
    assert (tree.refute(optimum - 1, 0), bounds.run.lower_bound) == (Verdict.UNKNOWN, before)
    assert tree.refute(optimum - 1, 600) is Verdict.NONE_EXISTS


@pytest.mark.parametrize("seed", range(20))
def test_a_diagram_knows_the_best_set_with_and_without_each_item(seed):
    rng = np.random.default_rng(seed)
    room = rng.integers(4, 12, size=1 + seed % 3)
    items = [(job, tuple(rng.integers(1, 5, len(room)).tolist())) for job in range(5) for _ in range(2)]
    kept = np.flatnonzero(rng.random(len(items)) < 0.8)
    number = np.full(len(items), -1)
    number[kept] = range(len(kept))
    diagram = price_tree._with_items(diagrams.diagram_of(room, items), number)
    prices = rng.integers(20, size=(len(kept), 1))
    down, up = np.zeros((2, len(diagram), 1), np.int64)
    holding = np.zeros_like(prices)
    best_sets(diagram, prices, down, up, holding)

    fitting = [
        chosen
        for size in range(6)
        for chosen in itertools.combinations(kept, size)
        if len({items[item][0] for item in chosen}) == size
        and (sum((np.array(items[item][1]) for item in chosen), 0 * room) <= room).all()
    ]
    worth = {chosen: sum(prices[number[item], 0] for item in chosen) for chosen in fitting}
    assert down[-1, 0] == max(worth.values())
    assert holding[:, 0].tolist() == [
        max(worth[chosen] for chosen in fitting if item in chosen) for item in kept
    ]
