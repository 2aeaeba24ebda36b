"""The fluid bound and the prices on presence, each alone against enumeration."""

import base64
import math
import random
import zlib
from itertools import product

import numpy as np
import pytest

import ddcopt
from ddcopt.backends.run import Options, Run
from ddcopt.bounds.certificate import verify_certificate
from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.critical_path import cost_of_earliest_ends
from ddcopt.bounds.fluid import fluid_bound
from ddcopt.bounds.time_prices import Items, JobModes, Presence, Supplies, TimePrices
from ddcopt.objectives import find_objective
from ddcopt.objectives.question import Question
from ddcopt.problem.tables import Problem, schedule_of
from tests.support.enumeration import WEIGHTED, deadlines, optimum, weighted_instance


def wide_jobs(seed, count=5):
    """One pool, on which few jobs fit together. Some have no length, a weight or a predecessor."""
    rng = random.Random(seed)
    jobs = [
        ddcopt.Job(
            name=f"j{n}",
            work=rng.choice([0, 1, 2, 3, 5, 12]),
            demand={"cpu": rng.randint(3, 9)},
            release=(release := rng.randint(0, 4)),
            due=release + rng.randint(1, 9),
            weight=rng.choice([0, 1, 1, 2, 5]),
            after=[f"j{rng.randrange(n)}"] if n and rng.random() < 0.2 else [],
        )
        for n in range(count)
    ]
    site = ddcopt.Datacenter(pools=[ddcopt.Pool(name="host", kind="cpu", capacity=10)])
    return ddcopt.Instance(name=f"wide-{seed}", tick=5, datacenter=site, jobs=jobs)


def cases(seeds):
    for seed in seeds:
        yield wide_jobs(seed)
        yield weighted_instance(seed, *[(1, 0), (1000, 1_700_000_000)][seed % 2])


def priced(instance, objective, finish_by=None):
    """The LP's bound, the bound from presence prices, and the run."""
    from ddcopt.search.price_search import PriceSearch
    from ddcopt.search.readiness import wait_for_kernels

    wait_for_kernels("costs")
    run = Run(Problem(instance), Options(600, gap=-math.inf), Question(find_objective(objective), finish_by))
    run.offer_schedule(schedule_of(run.problem, ddcopt.solve(instance, "risa").schedule))
    bounds = CostBounds(run)
    bounds.price_resources()
    from_lp = bounds.improve(600, rounds=8)
    return from_lp, PriceSearch(bounds).improve(600), run


@pytest.mark.parametrize("objective", WEIGHTED)
def test_the_fluid_bound_is_sound_and_sees_queues(objective):
    cost = find_objective(objective).cost
    gains = 0
    for instance in cases(range(25)):
        bound = fluid_bound(Problem(instance), cost)
        assert bound <= optimum(instance, (objective,))[0], instance.name
        gains += bound > cost_of_earliest_ends(Problem(instance), cost)
    assert gains or objective == "late"


@pytest.mark.parametrize("objective", WEIGHTED)
def test_presence_prices_are_sound_certified_and_beat_the_lp(objective):
    gains = 0
    for number, instance in enumerate(cases(range(6))):
        finish_by = deadlines(instance)[number % 3]
        from_lp, from_presence, run = priced(instance, objective, finish_by)
        assert from_presence <= optimum(instance, (objective,), finish_by)[0], instance.name
        if run.certificate is not None:
            assert verify_certificate(Problem(instance), run.certificate, run.question) == []
        gains += from_presence > from_lp
    assert gains or objective == "late"


@pytest.mark.parametrize("objective", WEIGHTED)
def test_any_prices_give_the_payments_and_the_worth_of_their_definition(objective):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        problem = Problem(wide_jobs(seed))
        cost = find_objective(objective).cost
        modes = JobModes(problem, cost, None, Supplies([]), packed=[0])
        times = np.cumsum(rng.integers(1, 5, size=8))
        items = Items(modes, [1000], np.sort(rng.integers(0, 8, size=(5, 2))))
        flat = rng.integers(0, 9000, size=items.firsts[-1]).astype(np.uint32)
        prices = TimePrices(modes, times, np.zeros((7, 0), np.int64), 0, 60, Presence(items, flat, 1))

        rate = np.zeros((5, 80), np.int64)  # by job and tick
        for price, item, period in zip(flat, *items.entries(), strict=True):
            rate[items.job[item], times[period] : times[period + 1]] = 2 * price
        sizes = [job.demand["cpu"] for job in problem.jobs]
        fitting = [chosen for chosen in product([0, 1], repeat=5) if np.dot(chosen, sizes) <= 10]
        assert prices.worth == (np.array(fitting) @ rate).max(axis=0).sum()
        for job, least in enumerate(prices.least_payments()):
            ticks = int(problem.jobs[job].work)
            each = cost.end_costs(problem)[job]
            unrounded = [
                int(60 * each.weight * (max(each.least, each.slope * late) + each.step * (late > 0)))
                + rate[job, start : start + ticks].sum()
                for start in range(modes.heads[job], 60)
                for late in [start + ticks - each.origin]
            ]
            assert least == min(unrounded)


def all_zero(prices):
    size = len(zlib.decompress(base64.b64decode(prices)))
    return base64.b64encode(zlib.compress(bytes(size))).decode()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda presence: {"shift": 60}, "too large"),
        (lambda presence: {"prices": all_zero(presence["prices"])}, "but proves only"),
        (lambda presence: {"windows": presence["windows"][1:]}, "needs a window"),
        (lambda presence: {"windows": [[0, 10**6]] * 5}, "needs a window"),
        (lambda presence: {"knapsacks": presence["knapsacks"] * 2}, "same nodes"),
        (lambda presence: {"prices": base64.b64encode(b"noise").decode()}, "damaged"),
        (
            lambda presence: {"prices": base64.b64encode(zlib.compress(bytes(4))).decode()},
            "an entry for each",
        ),
    ],
)
def test_a_changed_certificate_is_refused(change, complaint):
    runs = (priced(wide_jobs(seed), "flow")[2] for seed in range(5, 13))
    run = next(run for run in runs if run.certificate["kind"] == "presence prices")
    presence = run.certificate["presence"]
    changed = run.certificate | {"presence": presence | change(presence)}
    (fault,) = verify_certificate(run.problem, changed, run.question)
    assert complaint in fault


def test_the_first_bound_and_schedule_of_a_long_queue_are_close():
    jobs = [ddcopt.Job(name=f"j{n}", work=1 + n * 7 % 50, demand={"cpu": 1 + n % 2}) for n in range(4000)]
    result = ddcopt.solve(wide_jobs(0).replace(jobs=jobs), objective="flow", time_limit=20, gap=0.05)
    assert (result.bound_source, result.schedule_source) == ("fluid model", "list scheduling")


def test_the_search_on_a_long_log_is_valid_and_behind_no_queue_or_order():
    from ddcopt.heuristics.orders import ORDERS
    from ddcopt.search.readiness import wait_for_kernels

    wait_for_kernels("costs", "makespan")
    rng = random.Random(1)
    jobs = [
        ddcopt.Job(
            name=f"j{n}",
            work=int(rng.paretovariate(1.2) * 4) - 4,
            demand={"cpu": rng.choice([1, 1, 2, 5, 10])},
            release=3 * n,
            after=[f"j{n - rng.randint(1, 5)}"] if n > 5 and rng.random() < 0.1 else [],
        )
        for n in range(700)
    ]
    instance = wide_jobs(0).replace(jobs=jobs)
    found = ddcopt.solve(instance, "search", objective="flow", iterations=10_000, workers=2, time_limit=600)
    for order, queue in product(ORDERS, ("greedy", "easy")):
        assert found.value < ddcopt.solve(instance, "ff", objective="flow", order=order, queue=queue).value
