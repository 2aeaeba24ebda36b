import pytest

import ddcopt
from ddcopt import Instance
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.tables import Problem

SITE = {
    "switches": [{"name": "rack", "latency": 150}, {"name": "island"}],
    "pools": [
        {"name": "host", "kind": "cpu", "capacity": 8, "parent": "rack", "bandwidth": 10, "background": 0},
        {"name": "cxl", "kind": "memory", "capacity": 64, "parent": "rack"},
        {"name": "gpus", "kind": "gpu", "capacity": 2, "parent": "rack", "labels": ["T4"]},
        {"name": "disk", "kind": "storage", "capacity": 9, "parent": "island"},
    ],
}
HARMLESS = {"name": "harmless", "work": 1, "demand": {"cpu": 1, "memory": 1}}
METHODS = ["auto", "cpsat", "milp-time", "milp-flow", "ff", "bf", "nulb", "nalb", "risa", "risa-bf", "score"]


def with_job(demand, **fields):
    job = {"name": "j7", "work": 1, "demand": {"cpu": 1} | demand} | fields
    return Instance(datacenter=SITE, jobs=[job, HARMLESS])


@pytest.mark.parametrize("method", METHODS)
def test_a_65_gb_job_and_a_64_gb_pool(method):
    result = ddcopt.solve(with_job({"memory": 65}), method, workers=1)
    assert (result.status, result.makespan, result.schedule) == ("infeasible", None, ())
    assert result.reason.startswith("job j7 needs 65 GB of memory; the largest memory pool has 64 GB")


@pytest.mark.parametrize("method", METHODS)
def test_only_the_job_whose_latency_limit_is_too_low_is_named(method):
    result = ddcopt.solve(with_job({"memory": 1}, max_latency=100), method, workers=1)
    assert result.reason == "job j7 needs at most 100 ns; its best placement has 150 ns"


@pytest.mark.parametrize(
    ("demand", "fields", "cause"),
    [
        ({"cpu": 8.5}, {}, "needs 8.5 cpu; the largest cpu pool has 8"),
        ({"gpus": 1}, {}, "has no gpus pool; did you mean 'gpu'?"),
        ({"gpu": 1}, {"requires": {"gpu": ["A10", "V100"]}}, "no gpu pool is labelled A10 or V100"),
        ({"gpu": 3}, {"requires": {"gpu": ["T4"]}}, "the largest gpu pool labelled T4 has 2"),
        ({"storage": 1}, {}, "but not together in one tree"),
        ({"memory": 1}, {"bandwidth": {"memory": 11}}, "needs 11 Gb/s on the uplink of host"),
        ({"cpu": 9}, {"work": 0}, "needs 9 cpu"),
    ],
)
def test_each_cause_is_named(demand, fields, cause):
    assert cause in explain_infeasibility(Problem(with_job(demand, **fields)))


def test_a_job_that_just_fits_is_feasible():
    job = with_job({"cpu": 8, "memory": 64}, max_latency=150, bandwidth={"memory": 10})
    assert explain_infeasibility(Problem(job)) is None


def test_many_unplaceable_jobs_are_counted():
    jobs = [{"name": f"j{n}", "work": 1, "demand": {"cpu": 9}} for n in range(25)]
    lines = explain_infeasibility(Problem(Instance(datacenter=SITE, jobs=jobs))).splitlines()
    assert lines[10:] == ["and 15 more jobs have no allowed placement"]
