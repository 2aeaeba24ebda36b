import random
from itertools import product

import pytest

import ddcopt
from ddcopt.bounds.certificate import verify_certificate
from ddcopt.bounds.critical_path import critical_path
from ddcopt.bounds.pattern_lp import packed_blocks
from ddcopt.bounds.prices import Block, Knapsack, Prices, item_copies, resource_groups
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.problem import classes
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import UNLIMITED
from tests.support.cases import CASES, on_one_pool
from tests.support.runs import feasible_cases, new_run

SEEDS = range(150)


def test_the_critical_path_never_exceeds_the_optimum():
    for instance, optimum in feasible_cases(SEEDS):
        assert critical_path(Problem(instance)) <= optimum, instance.name


@pytest.mark.parametrize("step", [BoundSequence.area, BoundSequence.patterns])
def test_each_lp_alone_is_sound_certified_and_sometimes_tight(step):
    tight = 0
    for instance, optimum in feasible_cases(SEEDS):
        run = new_run(instance)
        bound = step(BoundSequence(run, thorough=True), 600)
        assert bound <= optimum, instance.name
        if bound:
            assert verify_certificate(Problem(instance), run.certificate) == []
        tight += bound == optimum > critical_path(run.problem)
    assert tight >= 3


def test_merged_prices_are_sound_when_the_classes_are_only_sampled(monkeypatch):
    whole = classes.ClassTable
    monkeypatch.setattr(classes, "ClassTable", lambda problem, *_: whole(problem, budget=0))
    bounds = []
    for instance, optimum in feasible_cases(SEEDS[:60]):
        sequence = BoundSequence(new_run(instance))
        bounds.append(sequence.area(600))
        assert sequence.prices.merged
        assert bounds[-1] <= optimum, instance.name
    assert any(bounds)


def test_any_prices_at_all_give_a_sound_bound():
    rng = random.Random(0)
    for instance, optimum in feasible_cases(SEEDS):
        problem = Problem(instance)
        limited = sorted(
            {g for g in resource_groups(problem.topology, False) if problem.capacity[g] < UNLIMITED}
        )
        for _ in range(5):
            blocks = {
                node: Block(node, block.parts, tuple(unit * rng.choice([1, 3, 7]) for unit in block.units))
                for node, block in packed_blocks(problem).items()
                if rng.random() < 0.5
            }
            per_item = {
                node: {item: rng.choice([0, 10**5, 2 * 10**5]) for item in items}
                for node, items in item_copies(problem, blocks).items()
            }
            per_amount = {group: rng.randint(1, 9) for group in limited if rng.random() < 0.2}
            prices = Prices(problem, False, per_amount, blocks, per_item)
            assert prices.bound(rng.choice([0, 0, 2, 5])) <= optimum, instance.name


def test_the_knapsack_finds_the_best_set():
    rng = random.Random(1)
    for _ in range(100):
        capacity = rng.randint(5, 12), rng.randint(5, 12)
        items = [(rng.randint(1, 5), rng.randint(0, 5)) for _ in range(4)]
        copies, prices = [rng.randint(1, 3) for _ in items], [rng.randint(0, 9) for _ in items]
        best = max(
            sum(count * price for count, price in zip(counts, prices, strict=True))
            for counts in product(*(range(count + 1) for count in copies))
            if all(
                sum(count * item[axis] for count, item in zip(counts, items, strict=True)) <= capacity[axis]
                for axis in range(2)
            )
        )
        assert Knapsack(capacity, (1, 1), items, copies, prices).value == best
        assert Knapsack(capacity, (2, 3), items, copies, prices).value >= best


def test_patterns_see_that_large_jobs_cannot_share_a_pool():
    bounds = ddcopt.bound(on_one_pool(10, *[(10, 6)] * 5))
    assert dict(zip(bounds["bound"], bounds["value"], strict=True)) == {
        "critical path": 10,
        "area LP": 30,
        "pattern LP": 50,
    }


def test_the_area_bound_is_listed_where_the_lps_had_no_time(monkeypatch):
    for step in ("area", "patterns", "moments"):
        monkeypatch.setattr(BoundSequence, step, lambda *_: 0)
    monkeypatch.setattr("ddcopt.methods.bounding.pack_long_jobs", lambda *_: 0)
    instance = on_one_pool(10, *[(10, 6)] * 5)
    assert ddcopt.bound(instance).values[1, :2].tolist() == ["area", 30]
    with pytest.raises(ddcopt.InputError, match=r"none is shorter than 30 \(area\)"):
        ddcopt.bound(instance, finish_by=29)


def test_work_that_is_released_late_cannot_be_done_early():
    assert ddcopt.bound(on_one_pool(2, (1, 1), *[(10, 1, 100)] * 6))["value"].tolist() == [110, 130, 130]


def test_the_bound_of_a_planted_instance_is_its_optimum():
    assert ddcopt.bound(CASES / "bench/planted-100-1.json")["value"].max() == 600


def test_the_command_shows_each_bound(cli, tmp_path):
    code, out, _ = cli("bound", CASES / "bench/risa-20-1.json")
    assert code == 0
    assert [line.split()[-2] for line in out.splitlines()[2:5]] == ["101", "202", "241"]
    on_one_pool(64, (1, 65)).write(tmp_path / "big.json")
    code, out, _ = cli("bound", tmp_path / "big.json")
    assert code == 1
    assert "65" in out
