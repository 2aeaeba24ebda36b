from collections import Counter
from decimal import Decimal
from itertools import islice
from statistics import mean

import pytest

import ddcopt
from ddcopt import InputError, Result, generate, generators
from ddcopt.checking.schedules import check_result
from ddcopt.generators.families import totals_of
from ddcopt.generators.planted import Planted
from ddcopt.generators.recipe import Draws, arrivals
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.tables import Problem

QUEUEING = [name for name in generators.FAMILIES if name not in ("planted", "training")]

# A change here changes every published instance.
DIGESTS = {
    "dredbox": "3b2772e171550c72",
    "risa": "037a44dbb7bbcf53",
    "cxl": "e6b900bf0359e78f",
    "servers": "2a1a57eac9e86b05",
    "training": "7fbe850aec968a44",
    "planted": "64480b3ede29005d",
}


@pytest.mark.parametrize("family", generators.FAMILIES)
def test_a_seed_gives_the_same_instance_for_ever(family):
    assert generate(family, jobs=40, racks=3, seed=7).digest[7:23] == DIGESTS[family]
    assert generate(family, jobs=40, racks=3, seed=8).digest[7:23] != DIGESTS[family]


def test_a_gap_next_to_a_whole_number_does_not_depend_on_the_c_library(monkeypatch):
    draws = Draws(0, "any")
    draws.uniform = lambda: 1 - 0.36787944117144233  # just above 1/e, so the gap is just below 10
    for error in (-1e-15, 1e-15):
        monkeypatch.setattr("ddcopt.generators.recipe.log", lambda _, error=error: -1 + error)
        assert draws.exponential_floor(Decimal(10)) == 9


@pytest.mark.parametrize("gap", ["0.3", "10"])
def test_rounding_to_ticks_keeps_the_rate_of_arrivals(gap):
    *_, last = islice(arrivals(0, Decimal(gap)), 40_000)
    assert last / 40_000 == pytest.approx(float(gap), rel=0.02)


def test_dredbox_is_the_papers_set_up():
    instance = generate("dredbox")
    pools, jobs = instance.datacenter.pools, instance.jobs
    sizes = Counter((pool.kind, pool.capacity, pool.bandwidth) for pool in pools)
    assert sizes == {("cpu", 64, 200): 192, ("memory", 64, 200): 192, ("storage", 1024, 200): 192}
    links = Counter((s.level, s.bandwidth, s.latency) for s in instance.datacenter.switches)
    assert links == {(None, None, 315): 1, ("rack", 4800, 95): 12, ("box", 800, 15): 72}
    assert [jobs[i].work for i in (0, 99, 100, 999)] == [6300, 6300, 6660, 9540]
    assert jobs[-1].release / len(jobs) == pytest.approx(10, abs=1)
    assert {job.demand["cpu"] for job in jobs} == set(range(4, 33, 4))
    assert all(job.bandwidth == {"memory": job.demand["memory"] / 4 * 5, "storage": 2} for job in jobs)
    limits = [job.max_latency for job in jobs]
    assert 300 <= min(limits) < 315 and 590 < max(limits) <= 600


def test_risa_is_the_papers_set_up():
    instance = generate("risa")
    sizes = Counter((pool.kind, pool.capacity) for pool in instance.datacenter.pools)
    assert sizes == {("cpu", 512): 36, ("memory", 512): 36, ("storage", 8192): 36}
    links = Counter((s.ports, s.bandwidth, s.latency) for s in instance.datacenter.switches)
    assert links == {(512, None, 330): 1, (256, 2400, 110): 18, (64, 3200, None): 108}
    assert len(instance.jobs) == 2500
    assert {job.demand["memory"] for job in instance.jobs} == set(range(1, 33))
    assert {job.bandwidth["memory"] for job in instance.jobs if job.demand["memory"] == 5} == {10}


@pytest.mark.parametrize(("rack_type", "in_a_rack", "in_a_box"), [(1, 1, 1), (2, 3, 1), (3, 3, 3)])
def test_rack_types(rack_type, in_a_rack, in_a_box):
    pools = generators.datacenter("dredbox", rack_type=rack_type).pools
    assert len({pool.kind for pool in pools if pool.parent.startswith("r1b")}) == in_a_rack
    assert len({pool.kind for pool in pools if pool.parent == "r1b2"}) == in_a_box


@pytest.mark.parametrize(
    ("kind", "cores", "memory"),
    [
        ("a", 16.5, 16.5),
        ("b", 4.5, 28),
        ("C", 28, 4.5),
        ("d", 10.5, 22.25),
        ("d-bc", 16.25, 16.25),
        ("e", 8.5, 24.5),
        ("f", 24.5, 8.5),
    ],
)
def test_request_types(kind, cores, memory):
    jobs = generators.workload("risa", request=kind, jobs=1500)
    assert float(mean(job.demand["cpu"] for job in jobs)) == pytest.approx(cores, abs=0.9)
    assert float(mean(job.demand["memory"] for job in jobs)) == pytest.approx(memory, abs=0.9)


@pytest.mark.parametrize(("pooled", "servers"), [("dredbox", "servers"), ("cxl", "cxl-servers")])
def test_baselines_have_equal_totals_and_hold_every_job(pooled, servers):
    assert totals_of(generators.datacenter(pooled)) == totals_of(generators.datacenter(servers))
    baseline = generate(pooled, datacenter=servers, racks=1, jobs=150)
    assert baseline.jobs == generators.workload(pooled, jobs=150)
    assert explain_infeasibility(Problem(baseline)) is None


def test_one_parameter_leaves_the_other_draws_alone():
    plain, other = (
        generators.workload("dredbox", jobs=50),
        generators.workload("dredbox", jobs=80, request="d"),
    )
    assert [(job.release, job.max_latency) for job in plain] == [
        (j.release, j.max_latency) for j in other[:50]
    ]


def test_the_mix_of_cxl_workloads():
    def trains(**parameters):
        return mean("accelerator" in job.demand for job in generators.workload("cxl", jobs=600, **parameters))

    assert (trains(workload="ai"), trains(workload="graph"), trains(workload="big-data")) == (1, 0, 0)
    assert trains() == pytest.approx(1 / 3, abs=0.06)
    assert trains(ai_share=0.8) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("family", QUEUEING)
@pytest.mark.parametrize("options", [{"batch": True, "jobs": 20}, {"load": 1.5, "jobs": 120}])
def test_batch_and_load_make_feasible_instances_that_queue(family, options):
    instance = generate(family, **options)
    assert explain_infeasibility(Problem(instance)) is None
    assert "load" in options or not any(job.release for job in instance.jobs)
    last = max(job.release for job in instance.jobs)
    capacity = totals_of(instance.datacenter)
    wanted = max(
        sum(job.demand.get(kind, 0) for job in instance.jobs if job.release + job.work > last) / total
        for kind, total in capacity.items()
    )
    assert float(wanted) == pytest.approx(instance.meta["load"], abs=0.001)
    assert wanted >= options.get("load", 2)
    assert generate(family, **instance.meta["parameters"]).digest == instance.digest


@pytest.mark.parametrize("options", [{"jobs": 8, "batch": True}, {"jobs": 30, "load": 2}, {}])
def test_training_jobs_fit_and_queue(options):
    instance = generate("training", **options)
    result = ddcopt.solve(instance, "ff")
    release = {job.name: job.release for job in instance.jobs}
    assert any(row.start > release[row.job] for row in result.schedule)
    assert generate("training", **instance.meta["parameters"]).digest == instance.digest


def test_each_width_of_gang_is_half_as_common_and_all_workers_count_as_load():
    instance = generate("training", jobs=1400, batch=True)
    widths = Counter(job.workers for job in instance.jobs)
    assert widths == pytest.approx({1: 700, 2: 400, 4: 200, 8: 100}, rel=0.2)
    assert all(bool(job.traffic and job.cross_rack_slowdown) == (job.workers > 1) for job in instance.jobs)
    gpus = sum(job.workers * job.demand["accelerator"] for job in instance.jobs)
    assert instance.meta["load"] == pytest.approx(float(gpus) / 256, abs=0.001)


@pytest.mark.parametrize(("hosts", "devices"), [(16, 8), (10, 6)])
def test_sparse_devices_keep_the_total_and_overlap(hosts, devices):
    site = generators.datacenter("cxl", racks=1, hosts=hosts, pooled_memory=1000, device_hosts=4)
    assert totals_of(site) == totals_of(
        generators.datacenter("cxl", racks=1, hosts=hosts, pooled_memory=1000)
    )
    cabled = [pool.within for pool in site.pools if pool.kind == "memory"]
    assert len(set(cabled)) == devices and max(map(len, cabled)) == 4
    assert list(Counter(host for names in cabled for host in names).values()) == [2] * hosts


@pytest.mark.parametrize("rack_type", [1, 2, 3])
def test_the_smallest_dredbox_holds_every_job(rack_type):
    with pytest.warns(UserWarning, match="nearest to 1000"):
        instance = generate("dredbox", rack_type=rack_type, jobs=200, load=1000)
    assert explain_infeasibility(Problem(instance)) is None


def test_sizes_that_were_given_stay_and_a_batch_that_fits_is_reported():
    with pytest.warns(UserWarning, match="need not queue"):
        instance = generate("risa", jobs=5, racks=7, units=50, batch=True)
    assert {pool.capacity for pool in instance.datacenter.pools if pool.kind == "cpu"} == {200}
    assert sum(switch.level == "rack" for switch in instance.datacenter.switches) == 7


@pytest.mark.parametrize(("jobs", "horizon"), [(2, 600), (13, 45), (300, 600)])
def test_the_planted_optimum_is_reached_and_cannot_be_beaten(jobs, horizon):
    instance = generate("planted", jobs=jobs, seed=3, horizon=horizon)
    schedule = Planted(**instance.meta["parameters"]).schedule()
    assert check_result(instance, Result(status="feasible", makespan=horizon, schedule=schedule)) == []
    least_area = sum(job.demand["cpu"] * (job.work + job.sensitivity * 110) for job in instance.jobs)
    assert least_area == horizon * totals_of(instance.datacenter)["cpu"]
    assert (len(instance.jobs), instance.meta["optimum"]) == (jobs, horizon)


@pytest.mark.parametrize(
    ("family", "parameters", "message"),
    [
        ("rissa", {}, "did you mean 'risa'"),
        ("risa", {"rack": 2}, "did you mean 'racks'"),
        ("risa", {"rack_type": 2}, "no parameter 'rack_type'"),
        ("risa", {"jobs": -1}, "jobs: must be a finite number of at least 0"),
        ("risa", {"jobs": 10**9}, "jobs: must be at most"),
        ("risa", {"racks": 0}, "racks: must be at least 1"),
        ("risa", {"request": "g"}, "request: "),
        ("risa", {"batch": True, "mean_gap": 3}, "does not go with"),
        ("risa", {"load": float("nan")}, "load: must be a finite number"),
        ("dredbox", {"racks": 100_000}, "4,800,000 pools, past the limit"),
        ("dredbox", {"rack_type": 1, "racks": 2}, "at least 3 racks"),
        ("cxl", {"hot_share": 0.5}, "go together"),
        ("cxl", {"hot_share": 0.5, "hot_access": 0.2}, "hot_access 0.2 must be at least"),
        ("cxl", {"datacenter": "cxl-server"}, "did you mean 'cxl-servers'"),
        ("cxl", {"datacenter": ddcopt.Datacenter(), "load": 2}, "cannot resize"),
        ("cxl", {"host_devices": 2}, "needs device_hosts"),
        ("training", {"racks": 1, "servers": 4}, "a gang has 8 workers; add racks"),
        ("planted", {"jobs": 3, "racks": 2}, "at least 4"),
        ("planted", {"jobs": 500, "racks": 1, "units": 1}, "ask for fewer jobs"),
        ("planted", {"datacenter": "risa"}, "takes no other"),
    ],
)
def test_bad_parameters_are_named(family, parameters, message):
    with pytest.raises(InputError, match=message):
        generate(family, **parameters)
