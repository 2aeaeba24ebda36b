import pytest

from ddcopt import Instance
from ddcopt.checking.schedules import check_schedule
from ddcopt.errors import MethodRefused
from ddcopt.exact.sat import encoding, refuting
from ddcopt.exact.sat.project import Project
from ddcopt.exact.sat.refuting import schedule_ending_by
from tests.support.brute_force import solved_random_instance
from tests.support.cases import on_one_pool
from tests.support.gangs import gang_instance, gang_optimum
from tests.support.runs import feasible_cases


def assert_decides(instance, optimum):
    assert schedule_ending_by(instance, optimum - 1) is None, instance.name
    schedule = schedule_ending_by(instance, optimum)
    assert check_schedule(instance, schedule) == []
    assert max(row.end for row in schedule) == optimum


def test_the_encoding_agrees_with_brute_force():
    for instance, optimum in feasible_cases(range(30)):
        assert_decides(instance, optimum)


def test_the_clauses_from_replays_alone_are_enough(monkeypatch):
    monkeypatch.setattr(encoding, "_MOST_STEPS", 1)
    monkeypatch.setattr(refuting, "_MOST_SETS_AHEAD", 0)
    monkeypatch.setattr(Project, "is_plainly_late", lambda project: not all(project.modes))
    for instance, optimum in feasible_cases(range(30)):
        assert_decides(instance, optimum)


@pytest.mark.parametrize("seed", range(6))
def test_long_durations_on_a_far_clock_are_decided_to_the_tick(seed):
    instance, optimum = solved_random_instance(seed, stretch=1_000_003)
    far = instance.replace(jobs=[job.replace(release=job.release + 10**9) for job in instance.jobs])
    if optimum is None:
        assert schedule_ending_by(far, 10**12) is None
    else:
        assert_decides(far, optimum + 10**9)


@pytest.mark.parametrize("seed", range(20))
def test_gangs_and_lists_in_within_agree_with_brute_force(seed):
    instance = gang_instance(seed)
    optimum = gang_optimum(instance, ("makespan",))
    if optimum is None:
        assert schedule_ending_by(instance, 10**6) is None
    else:
        assert_decides(instance, optimum[0])


@pytest.mark.parametrize("share_hosts", [False, True])
def test_a_large_gang_is_refused(share_hosts):
    pools = [{"name": f"host{number}", "kind": "cpu", "capacity": 1} for number in range(2000)]
    job = {"name": "wide", "work": 5, "demand": {"cpu": 1}, "workers": 1000, "share_hosts": share_hosts}
    with pytest.raises(MethodRefused, match="limit of 200,000"):
        schedule_ending_by(Instance(datacenter={"pools": pools}, jobs=[job]), 4)


def test_equal_jobs_in_a_queue_are_counted():
    assert_decides(on_one_pool(20, *[(3600, 8)] * 9), 18_000)
