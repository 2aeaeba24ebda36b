"""`auto` on instances as users bring them: parts that all differ, far clocks and any order."""

import random

import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.checking.schedules import check_result, check_schedule
from ddcopt.methods import search
from ddcopt.methods.warm_start import ListScheduler, list_orders
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.tables import Problem, makespan_of, rows_of
from tests.support.cabled_sites import cabled_site
from tests.support.cases import on_one_pool
from tests.support.perturbed import perturbed
from tests.support.runs import feasible_cases
from tests.support.unequal_instances import unequal_instance

pytestmark = pytest.mark.usefixtures("kernels")


def unequal(hosts, jobs):
    """Hosts that differ by a thousandth of a core, 20 to a rack, and jobs that all differ."""
    rng, racks = random.Random(0), [f"rack{number}" for number in range(-(-hosts // 20))]
    switches = [Switch(name="core", latency=400)]
    switches += [Switch(name=rack, level="rack", parent="core", latency=190) for rack in racks]
    pools = [Pool(name=f"{rack}-pool", kind="memory", capacity=3840, parent=rack) for rack in racks]
    pools += [
        Pool(name=f"host{n}", kind="cpu", capacity=round(64 + n / 1000, 3), local_memory=128, parent=rack)
        for n in range(hosts)
        for rack in [racks[n // 20]]
    ]
    listed = [
        Job(
            name=f"job{number}",
            work=rng.randint(20, 200),
            demand={"cpu": round(rng.uniform(8, 32), 3), "memory": round(rng.uniform(64, 256), 3)},
        )
        for number in range(jobs)
    ]
    return Instance(name="unequal", datacenter=Datacenter(switches=switches, pools=pools), jobs=listed)


def shuffled(instance):
    rng, site = random.Random(1), instance.datacenter
    jobs = [job.replace(name=f"x{n}") for n, job in enumerate(rng.sample(instance.jobs, len(instance.jobs)))]
    return instance.replace(jobs=jobs, datacenter=site.replace(pools=rng.sample(site.pools, len(site.pools))))


def released_at(instance, tick):
    return instance.replace(jobs=[job.replace(release=tick) for job in instance.jobs])


@pytest.mark.parametrize("hurried", [False, True])
def test_every_list_schedule_is_valid(hurried):
    for instance, optimum in feasible_cases(range(60)):
        problem = Problem(instance)
        for order in list_orders(problem):
            schedule = ListScheduler(problem, order, 600).run(lambda: False, lambda: hurried)
            makespan, rows = makespan_of(schedule), rows_of(problem, schedule)
            result = ddcopt.Result(status="feasible", makespan=makespan, schedule=rows)
            assert check_result(instance, result) == [] and makespan >= optimum, instance.name


def test_a_hurried_list_schedule_keeps_cables_and_latency_limits():
    for instance in [*map(cabled_site, range(30)), *map(unequal_instance, range(10))]:
        problem = Problem(instance)
        if explain_infeasibility(problem) is None:
            schedule = ListScheduler(problem, range(len(problem.jobs)), 600).run(lambda: False, lambda: True)
            assert check_schedule(instance, rows_of(problem, schedule)) == [], instance.name


def test_a_hurried_job_takes_the_memory_pool_of_its_own_rack():
    switches = [ddcopt.Switch(name="core")] + [ddcopt.Switch(name=rack, parent="core") for rack in "ab"]
    pools = [
        ddcopt.Pool(name=f"{kind}-{rack}", kind=kind, capacity=capacity, parent=rack)
        for rack in "ab"
        for kind, capacity in (("cpu", 1), ("memory", 2))
    ]
    jobs = [ddcopt.Job(name=name, work=1, demand={"cpu": 1, "memory": 1}) for name in "xy"]
    site = ddcopt.Datacenter(switches=switches, pools=pools)
    problem = Problem(ddcopt.Instance(datacenter=site, jobs=jobs))
    rows = rows_of(problem, ListScheduler(problem, [0, 1], 600).run(lambda: False, lambda: True))
    assert [row.pools["memory"] for row in rows] == ["memory-a", "memory-b"]


def test_jobs_that_all_fit_unequal_hosts_start_at_once():
    instance = unequal(hosts=200, jobs=40)
    result = ddcopt.solve(instance, time_limit=600)
    assert (result.status, result.makespan) == ("optimal", max(job.work for job in instance.jobs))
    assert {row.start for row in result.schedule} == {0}


@pytest.mark.parametrize(("hosts", "jobs"), [(40, 200), (4, 400)])
def test_with_no_time_and_no_compiled_search_it_is_not_behind_risa(hosts, jobs, monkeypatch):
    monkeypatch.setattr(search, "why_not_searchable", lambda _: "nothing is compiled")
    instance = unequal(hosts, jobs)
    result = ddcopt.solve(instance, time_limit=0.01)
    assert ddcopt.check(instance, result) == []
    assert result.makespan <= ddcopt.solve(instance, "risa").makespan


def test_nine_hours_on_two_slots_need_five():
    result = ddcopt.solve(on_one_pool(16, *[(3600, 8)] * 9), "search", iterations=1)
    assert (result.status, result.makespan) == ("optimal", 18_000)


def test_presentation_hardly_changes_the_interval():
    def interval(instance, origin=0):
        result = ddcopt.solve(instance, "search", iterations=6000, workers=1, time_limit=600)
        assert ddcopt.check(instance, result) == []
        return result.lower_bound - origin, result.makespan - origin

    plain = ddcopt.generate("dredbox", jobs=60, batch=True, seed=4)
    bound, makespan = interval(plain)
    late = released_at(plain, 2_592_000)
    late = late.replace(jobs=[*late.jobs, Job(name="early", work=5, demand={"cpu": 1})])
    for other in (interval(late, 2_592_000), interval(shuffled(plain)), interval(perturbed(plain, 0, 0.001))):
        assert other == (pytest.approx(bound, rel=0.03), pytest.approx(makespan, rel=0.1))
