"""Instances with known answers."""

import csv
from pathlib import Path

from ddcopt import Datacenter, Instance, Job, Pool, Switch

CASES = Path(__file__).parents[1] / "cases"
with (CASES / "expected.csv").open(newline="") as file:
    EXPECTED = {row["instance"]: row for row in csv.DictReader(file) if (CASES / row["instance"]).exists()}
TINY = {
    name: None if row["optimum"] == "infeasible" else int(row["optimum"])
    for name, row in EXPECTED.items()
    if name.startswith("tiny/")
}


def two_jobs():
    """The example of docs/problem.md, whose optimum is 128."""
    host = Pool(
        name="host",
        kind="cpu",
        capacity=64,
        parent="rack0",
        bandwidth=256,
        local_memory=128,
        local_latency=85,
    )
    cxl = Pool(name="cxl", kind="memory", capacity=512, parent="rack0", bandwidth=256)
    train = Job(
        name="train",
        work=100,
        demand={"cpu": 32, "memory": 256},
        sensitivity=0.2,
        max_latency=150,
        bandwidth={"memory": 200},
    )
    etl = Job(name="etl", work=60, demand={"cpu": 16, "memory": 64}, sensitivity=0.1)
    datacenter = Datacenter(switches=[Switch(name="rack0", level="rack", latency=190)], pools=[host, cxl])
    return Instance(name="two-jobs", datacenter=datacenter, jobs=[train, etl])


def on_one_pool(capacity, *jobs):
    """Jobs given as (work, cores) or (work, cores, release) on a single cpu pool."""
    return Instance(
        datacenter=Datacenter(pools=[Pool(name="cpu", kind="cpu", capacity=capacity)]),
        jobs=[
            Job(name=f"j{number}", work=work, demand={"cpu": cores}, release=sum(release))
            for number, (work, cores, *release) in enumerate(jobs)
        ],
    )
