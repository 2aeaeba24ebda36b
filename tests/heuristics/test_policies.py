import pytest

import ddcopt
from ddcopt import Datacenter, InputError, Instance, Job, Pool, Switch
from ddcopt.heuristics import Placement, Score
from ddcopt.methods.lookup import POLICY_NAMES
from ddcopt.simulation import steps
from ddcopt.simulation.simulator import WaitsForEver
from tests.support.cases import CASES, EXPECTED
from tests.support.plain_policies import PlainRun
from tests.support.random_instances import random_instance
from tests.support.thin_trees import thin_tree


@pytest.mark.parametrize("name", [name for name, row in EXPECTED.items() if row["ff"]])
def test_makespans_are_those_of_a_separate_reading(name):
    instance = ddcopt.load(CASES / name)
    found = {policy: ddcopt.solve(instance, policy).makespan for policy in POLICY_NAMES}
    assert found == {policy: int(EXPECTED[name][policy]) for policy in POLICY_NAMES}


def assert_same_decisions(instance, policy, on_block, max_congestion=1):
    choice = policy if max_congestion == 1 else Score(max_congestion=max_congestion)
    try:
        run = ddcopt.simulate(instance, choice, on_block)
    except WaitsForEver:
        return False
    plain = PlainRun(instance, policy, on_block == "drop", max_congestion)
    rows = {row.job: (row.start, row.end, row.pools, row.remote_share) for row in run.schedule}
    assert (rows, run.dropped, run.rescued) == (plain.rows, plain.dropped, plain.rescued), instance.name
    return True


@pytest.mark.parametrize("on_block", ["drop", "wait"])
@pytest.mark.parametrize(
    ("policy", "max_congestion"), [*((name, 1) for name in POLICY_NAMES), ("score", 0.6)]
)
def test_every_decision_and_cause_is_that_of_the_plain_reading(policy, max_congestion, on_block):
    instances = (random_instance(seed, jobs=12, precedence=on_block == "wait") for seed in range(40))
    compared = [assert_same_decisions(instance, policy, on_block, max_congestion) for instance in instances]
    assert sum(compared) >= 20


@pytest.mark.parametrize("policy", POLICY_NAMES)
def test_plain_reading_agrees_where_many_pools_share_thin_links(policy):
    for seed in range(3):
        assert assert_same_decisions(thin_tree(seed), policy, "drop")


def test_under_live_congestion_score_takes_the_best_of_all_usable_choices():
    for step in (step for seed in range(4) for step in steps(thin_tree(seed), "score", live_congestion=True)):
        options = [(r, chosen) for r in step.free.requests(step.job) for chosen in r.usable_choices()]
        ranks = [(r.duration(step.job, chosen), r.load_factor(chosen)) for r, chosen in options]
        request, chosen = options[ranks.index(min(ranks))] if options else (None, None)
        assert step.placement == (request and Placement(chosen, request.share))


def test_the_release_of_a_job_that_is_not_yet_ready_causes_a_pass():
    instance = random_instance(76, jobs=14)
    assert assert_same_decisions(instance, "nulb", "wait")
    assert 3 in {row.start for row in ddcopt.solve(instance, "nulb").schedule}


def racks(*jobs, cores=(8, 4), uplink=None):
    """Two racks. Each has a cpu pool of each size, and one memory pool."""
    switches, pools = [Switch(name="core", latency=300)], []
    for rack in "ab":
        switches.append(Switch(name=rack, parent="core", level="rack", latency=100, bandwidth=uplink))
        pools += [Pool(name=f"{rack}{size}", kind="cpu", capacity=size, parent=rack) for size in cores]
        pools.append(Pool(name=f"{rack}m", kind="memory", capacity=8, parent=rack, bandwidth=10))
    return Instance(
        datacenter=Datacenter(switches=switches, pools=pools, remote_shares=[1]),
        jobs=[Job(name=f"j{number}", work=10, **job) for number, job in enumerate(jobs)],
    )


def vm(cores, memory, rate=0, **more):
    return {"demand": {"cpu": cores, "memory": memory}, "bandwidth": {"memory": rate}, **more}


def answers(instance, policy):
    return [step.cause or " ".join(sorted(step.placement.pools.values())) for step in steps(instance, policy)]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("ff", ["a8 am", "a8 bm"]),
        ("bf", ["a4 am", "a4 bm"]),
        ("nulb", ["a8 am", "b8 bm"]),
        ("nalb", ["a8 am", "b8 bm"]),
        ("risa", ["a8 am", "b8 bm"]),
        ("risa-bf", ["a4 am", "b4 bm"]),
    ],
)
def test_choices_worked_out_on_paper(policy, expected):
    assert answers(racks(vm(2, 6), vm(2, 6)), policy) == expected


def test_nalb_passes_over_the_full_link_that_nulb_runs_into():
    instance = racks(vm(1, 2, rate=8), vm(1, 2, rate=8))
    assert answers(instance, "nulb") == ["a8 am", "network"]
    assert answers(instance, "nalb") == ["a8 am", "b8 bm"]


def test_only_an_intra_rack_placement_moves_risas_pointer():
    instance = racks(vm(7, 1), vm(1, 7), vm(7, 1), vm(1, 1), cores=(8,))
    assert answers(instance, "risa") == ["a8 am", "b8 bm", "b8 bm", "a8 am"]
    instance = racks(vm(7, 1), vm(1, 7), vm(2, 2), vm(1, 1), cores=(8,))
    assert answers(instance, "risa") == ["a8 am", "b8 bm", "am b8", "a8 am"]


def test_causes_go_from_room_to_latency_to_network():
    jobs = vm(9, 9, 11, max_latency=50), vm(1, 9, 11, max_latency=50), vm(1, 1, 11, max_latency=50)
    for policy in POLICY_NAMES:
        dropped = ddcopt.simulate(racks(*jobs, vm(1, 1, 11)), policy).dropped
        assert dropped == {"j0": "cpu", "j1": "memory", "j2": "latency", "j3": "network"}


def test_a_job_that_a_blind_policy_always_refuses_is_rescued():
    instance = racks(vm(1, 1, max_latency=150))
    by_place = sorted(instance.datacenter.pools, key=lambda pool: pool.name != "bm")
    instance = instance.replace(datacenter=instance.datacenter.replace(pools=by_place))
    blind, aware = ddcopt.solve(instance, "ff"), ddcopt.solve(instance, "risa")
    assert (blind.rescued, blind.schedule[0].pools) == (1, {"cpu": "a8", "memory": "am"})
    assert aware.rescued == 0


def test_scores_weights_set_the_order():
    instance = racks(vm(1, 6), vm(4, 1), vm(3, 5))

    def order(policy):
        return [step.job.name for step in steps(instance, policy)]

    assert order("score") == ["j2", "j0", "j1"]  # 2.375, 1.875 and 1.75, plus 1 each for latency
    assert order("score(weights=[1, 0, 0, 0])") == ["j1", "j2", "j0"]
    assert order(Score(weights={"cpu": 0})) == ["j0", "j2", "j1"]


def test_scores_are_those_of_equation_6():
    seen = []

    class Watched(Score):
        def order(self, jobs, free):
            seen.append(self.scores(jobs, free))
            return super().order(jobs, free)

    ddcopt.solve(racks(vm(1, 6), vm(4, 1), vm(3, 5)), Watched())
    assert seen[0] == [2.875, 2.75, 3.375]


def test_max_congestion_is_a_limit_that_may_be_reached():
    instance = racks(vm(1, 1, rate=6))
    assert answers(instance, "score(max_congestion=0.6)") == ["a8 am"]
    assert answers(instance, "score(max_congestion=0.59)") == ["network"]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("score(max_congestion=80)", "max_congestion"),
        ("score(max_congestoin=0.8)", "max_congestion"),
        ("score(0.8)", "by name"),
        ("score(weights=[1, 2])", "four numbers"),
        ("score(weights={'gpu': 1})", "no term 'gpu'"),
        ("score(weights=[1, 1, 1, -1])", "weight of latency"),
        ("score(weights=open('x'))", "plain value"),
        ("risa(racks=2)", "no parameter 'racks'"),
        ("risa_bf", "risa-bf"),
        ("", "cannot read the policy"),
    ],
)
def test_a_bad_choice_names_its_cause(policy, message):
    with pytest.raises(InputError, match=message):
        ddcopt.simulate(racks(), policy)
