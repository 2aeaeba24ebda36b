from collections import Counter
from fractions import Fraction

import pytest

import ddcopt
from ddcopt import Datacenter, InputError, Instance, Job, Pool, Switch
from ddcopt.heuristics.lookup import find_policy
from ddcopt.heuristics.state import RunState
from ddcopt.problem.tables import Problem
from ddcopt.simulation import Resize, Resizing, Tiering
from ddcopt.simulation.loop import EventLoop
from ddcopt.simulation.running import ChangingJobs
from tests.support.cases import CASES
from tests.support.random_instances import random_instance


def rack(*jobs, local_memory=0, pools=("cxl",), capacity=100, shares=(0, 0.5, 1)):
    """One host (50 ns locally) and memory pools at 100 ns, each behind a link of 100 Gb/s."""
    host = Pool(name="host", kind="cpu", capacity=8, parent="r", local_memory=local_memory, local_latency=50)
    memory = [Pool(name=name, kind="memory", capacity=capacity, parent="r", bandwidth=100) for name in pools]
    site = Datacenter(switches=[Switch(name="r", latency=100)], pools=[host, *memory], remote_shares=shares)
    return Instance(datacenter=site, jobs=jobs)


def vm(name, work, memory=10, rate=0, **more):
    return Job(name=name, work=work, demand={"cpu": 1, "memory": memory}, bandwidth={"memory": rate}, **more)


def times(run):
    return [(row.start, row.end) for row in run.schedule]


def test_a_job_slows_down_while_a_neighbour_loads_its_path_and_then_speeds_up():
    reader = vm("reader", 0, sensitivity=1, max_latency=120)
    instance = rack(reader, vm("noisy", 30, rate=50, release=20))
    assert times(ddcopt.simulate(instance, "ff")) == [(0, 100), (20, 50)]
    live = ddcopt.simulate(instance, "ff", live_congestion=True)
    assert times(live) == [(0, 110), (20, 50)]  # 20/100 + 30/150 + 60/100 of its life
    assert live.to_frame()["latency"][0] == pytest.approx((80 * 100 + 30 * 150) / 110)
    assert live.dynamics == {"over_latency_limit": 1}


def test_score_steers_round_a_busy_path():
    instance = rack(*(vm(name, 0, rate=40, sensitivity=1) for name in "ab"), pools=("one", "two"))
    assert ddcopt.simulate(instance, "ff", live_congestion=True).makespan == 180
    assert ddcopt.simulate(instance, "score", live_congestion=True).makespan == 140


def test_score_takes_a_slower_pool_only_when_the_live_load_makes_it_faster():
    instance = rack(*(vm(name, 0, rate=40, sensitivity=1) for name in "ab"), pools=("one", "two"))
    host, one, two = instance.datacenter.pools
    instance = instance.replace(
        datacenter=instance.datacenter.replace(pools=[host, one, two.replace(latency=10)])
    )
    for live, pool in ((False, "one"), (True, "two")):
        assert ddcopt.simulate(instance, "score", live_congestion=live).schedule[1].pools["memory"] == pool


def test_score_postpones_a_job_that_would_congest_the_path():
    instance = rack(*(vm(name, 0, rate=40, sensitivity=1) for name in "ab"))
    run = ddcopt.simulate(instance, "score(max_congestion=0.5)", "wait", live_congestion=True)
    assert (times(run), run.rescued) == ([(0, 140), (140, 280)], 0)


@pytest.mark.parametrize("policy", ["ff", "risa", "score"])
def test_live_ends_agree_with_walking_tick_by_tick(policy):
    changed = 0
    for seed in range(40):
        instance = random_instance(seed, jobs=8, precedence=False, stretch=5)
        trace = ddcopt.simulate(instance, policy, live_congestion=True)._trace
        for number, (start, end, footprint) in trace.bookings.items():
            assert end == end_by_ticks(trace, number, start, footprint), (seed, number)
            changed += end != start + trace.problem.duration(number, footprint.pace)
    assert changed > 10


def end_by_ticks(trace, number, tick, footprint):
    job, topology = trace.problem.jobs[number], trace.problem.topology
    path = topology.links(*footprint.pools[:2]) if footprint.split.has_memory_pool else ()
    limited = {link: node for link in path if (node := topology.nodes[topology.node_of(link)]).bandwidth}

    def factor(load):
        shares = (
            (Fraction(node.background) + Fraction(load[link], 1000)) / Fraction(node.bandwidth)
            for link, node in limited.items()
        )
        return 1 + max(shares, default=0)

    done, unloaded = 0, footprint.pace.latency / factor(Counter())
    while done < 1 and trace.problem.duration(number, footprint.pace):
        latency = unloaded * factor(held_at(trace, tick))
        done += 1 / (Fraction(job.work) / footprint.pace.speed + Fraction(job.sensitivity) * latency)
        tick += 1
    return tick


def held_at(trace, tick):
    return sum((Counter(s.footprint.uses) for s in trace.holdings if s.start <= tick < s.end), Counter())


def test_cold_pages_leave_a_full_host_and_return_when_it_has_room():
    cold = vm("cold", 100, memory=40, hot_share=0.5, hot_access=0.9)
    instance = rack(vm("uniform", 30, memory=40), cold, local_memory=80)
    run = ddcopt.simulate(instance, "ff", tiering=Tiering(high=0.8, low=0.6, bandwidth=16))
    assert run.dynamics == {"over_latency_limit": 0, "demotions": 1, "promotions": 1, "migrated_gb": 40}
    series = run.time_series().set_index("time")
    # 20 GB at 16 Gb/s take 10 s, and are held at both ends meanwhile.
    assert (series["utilisation.memory (local)"] * 80).to_dict() == {0: 80, 10: 60, 30: 40, 40: 40, 100: 0}
    assert (series["utilisation.memory (pooled)"] * 100).tolist() == [20, 20, 20, 0, 0]
    assert (series["link_utilisation.pool"] * 100).tolist() == [16, 0, 16, 0, 0]
    assert run.to_frame()["latency"].tolist() == pytest.approx([50, (70 * 50 + 30 * 55) / 100])


def test_a_demotion_makes_room_for_a_waiting_job():
    instance = rack(vm("big", 100, memory=80), vm("local", 5, memory=30, max_latency=50), local_memory=80)
    assert times(ddcopt.simulate(instance, "ff", "wait"))[1] == (100, 105)
    assert times(ddcopt.simulate(instance, "ff", "wait", tiering=Tiering()))[1] == (5, 10)


@pytest.mark.parametrize(("limit", "capacity"), [(60, 100), (None, 39)])
def test_no_demotion_breaks_a_latency_limit_or_overfills_a_pool(limit, capacity):
    instance = rack(vm("big", 100, memory=80, max_latency=limit), local_memory=80, capacity=capacity)
    assert ddcopt.simulate(instance, "ff", tiering=Tiering()).dynamics["demotions"] == 0


def test_a_growth_is_refused_until_a_shrink_makes_room():
    events = [Resize("a", 5, 60), Resize("b", 10, 20), Resize("a", 15, 60), Resize("a", 99, 1)]
    instance = rack(vm("a", 30, memory=40, rate=20), vm("b", 30, memory=50))
    run = ddcopt.simulate(instance, "ff", resizing=Resizing(events=events))
    assert run.dynamics == {"over_latency_limit": 0, "growths": 1, "shrinks": 1, "refused_growths": 1}
    series = run.time_series().set_index("time")
    assert series["utilisation.memory"].to_dict() == {0: 0.9, 10: 0.6, 15: 0.8, 30: 0}
    assert series["link_utilisation.pool"].tolist() == [0.2, 0.2, 0.3, 0]


def test_a_shrink_lets_a_waiting_job_start():
    instance = rack(vm("a", 30, memory=90), vm("b", 5, memory=50))
    run = ddcopt.simulate(instance, "ff", "wait", resizing=Resizing(events=[Resize("a", 10, 50)]))
    assert times(run) == [(0, 30), (10, 15)]


def test_random_resizes_follow_the_seed_and_are_the_same_for_every_policy():
    instance = rack(*(vm(f"j{n}", 20, memory=1, release=10 * n) for n in range(60)))

    def counts(policy, seed):
        return ddcopt.simulate(instance, policy, resizing=Resizing(share=0.5, seed=seed)).dynamics

    assert counts("ff", 1) == counts("score", 1) != counts("ff", 2)
    assert 20 <= counts("ff", 1)["growths"] + counts("ff", 1)["shrinks"] <= 40


def test_with_all_three_on_nothing_is_ever_overfull():
    seen = Counter()
    for seed in range(120):
        instance = random_instance(seed, jobs=10, precedence=False, stretch=10)
        options = {"tiering": Tiering(0.5, 0.4, 3), "resizing": Resizing(share=0.7, seed=seed)}
        run = ddcopt.simulate(instance, ("ff", "risa", "score")[seed % 3], live_congestion=True, **options)
        trace, capacity = run._trace, run._trace.problem.capacity
        for tick in {held.start for held in trace.holdings}:
            assert all(load <= capacity[resource] for resource, load in held_at(trace, tick).items())
        for job, booking in trace.bookings.items():
            assert sum(s.end - s.start for s in trace.holdings if s.job == job) == booking.end - booking.start
        seen.update(run.dynamics)
    assert all(count > 0 for count in seen.values()), seen


@pytest.mark.parametrize("name", ["cxl-30-1", "dredbox-30-1", "risa-30-1"])
def test_the_machinery_of_the_dynamics_changes_nothing_by_itself(name):
    problem, policy = Problem(ddcopt.load(CASES / f"bench/{name}.json")), find_policy("score")
    fixed, changing = (
        EventLoop(problem, policy),
        EventLoop(problem, policy, running=ChangingJobs(RunState(problem))),
    )
    assert fixed.run() and changing.run()
    assert changing.schedule() == fixed.schedule()
    assert list(changing.ledger.free) == problem.capacity


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tiering(high=90), "tiering: high"),
        (lambda: Tiering(high=0.5), "low watermark 0.7 is above"),
        (lambda: Tiering(bandwidth=0), "tiering: bandwidth"),
        (lambda: Resizing(share=float("nan")), "resizing: share"),
        (lambda: Resizing(factors=[]), "at least one"),
        (lambda: Resizing(factors=[0]), "a factor"),
        (lambda: Resize("a", 0, 5), "job a: after"),
        (
            lambda: ddcopt.simulate(rack(vm("a", 1)), resizing=Resizing(events=[Resize("b", 1, 5)])),
            "no job 'b'",
        ),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises(InputError, match=message):
        make()
