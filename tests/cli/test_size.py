"""`ddcopt size` as a planner uses it."""

import signal
from pathlib import Path

import pandas as pd
import pytest

import ddcopt
from ddcopt import Instance


def rack(jobs, **link):
    """One host without memory of its own, and a pool."""
    pools = [
        {"name": "host", "kind": "cpu", "capacity": 64, "parent": "rack"},
        {"name": "pool", "kind": "memory", "capacity": 64, "parent": "rack", **link},
    ]
    site = {"switches": [{"name": "rack", "latency": 100}], "pools": pools, "remote_shares": [1]}
    listed = [
        {"name": f"j{n}", "work": work, "demand": {"cpu": 1, "memory": memory}, **dict(*more)}
        for n, (work, memory, *more) in enumerate(jobs)
    ]
    return Instance(name="rack", datacenter=site, jobs=listed)


@pytest.fixture(autouse=True)
def three_jobs(tmp_path, monkeypatch):
    """By tick 20 they need 16 GB, and a queue in their order needs 24."""
    monkeypatch.chdir(tmp_path)
    rack([(10, 8), (10, 8), (20, 8)]).write("mine.json")


def test_the_table_the_files_and_the_plot(cli):
    files = "--csv", "t.csv", "--out", "sized.json", "--schedule", "result.json", "--plot", "size.png"
    outcome = cli("size", "mine.json", "--finish-by", "20s", "--step", "8GB", "--methods", "auto,ff", *files)
    table = pd.read_csv("t.csv", index_col="method")
    assert outcome.code == 0 and "75.0%" in outcome.out
    assert (table.capacity.auto, table.capacity_bound.auto, table.status.auto) == (16, 16, "optimal")
    assert (table.capacity.ff, table.excess_min.ff, table.saving_min.ff) == (24, 8, 1 - 24 / 64)
    assert ddcopt.load("sized.json").datacenter.pools[1].capacity == 16
    assert ddcopt.check("sized.json", ddcopt.read_result("result.json")) == []
    assert Path("size.png").read_bytes().startswith(b"\x89PNG")


def test_where_no_amount_would_do_what_binds_is_named(cli):
    rack([(10, 8, {"bandwidth": {"memory": 10}})] * 4, bandwidth=10).write("thin.json")
    outcome = cli("size", "thin.json", "--finish-by", 30, "--out", "sized.json", "--methods", "auto,ff")
    assert outcome.code == 1 and not Path("sized.json").exists()
    assert "no amount would do: what binds is uplink of memory pool" in outcome.out


def test_a_wider_link_shortens_the_jobs_long_after_it_carries_them_all():
    instance = rack([(0, 8, {"sensitivity": 1, "bandwidth": {"memory": 1}})], bandwidth=20, background=10)
    row = ddcopt.size(instance, "bandwidth", finish_by=101, methods="auto", workers=1).iloc[0]
    assert row.capacity == row.capacity_bound == 1000  # 100 ns * (1 + 10 / 1000)
    assert ddcopt.size(instance, "bandwidth", finish_by=100, methods="auto").status[0] == "infeasible"


def test_a_policy_that_fails_again_at_a_larger_size_is_reported():
    instance = rack([(10, 3), (10, 2), (20, 1), (10, 1)])
    ends = {}
    for size in range(3, 12):
        pools = [instance.datacenter.pools[0], instance.datacenter.pools[1].replace(capacity=size)]
        ends[size] = ddcopt.solve(
            instance, "ff", datacenter=instance.datacenter.replace(pools=pools)
        ).makespan
    assert [size for size, end in ends.items() if end > 20] == [3, 5]
    row = ddcopt.size(instance, finish_by=20, methods="ff").iloc[0]
    assert (row.capacity, row.fails_again, row.untried) == (4, 5, 0)


def test_within_counts_from_the_best_makespan_today():
    table = ddcopt.size("mine.json", within="50%", step=8, methods="auto,ff", workers=1)
    assert table.attrs["limit"] == 30 and "today's optimum, 20" in table.attrs["requirement"]
    assert table.capacity.tolist() == [16, 16]


def test_a_stop_keeps_the_interval_that_the_last_checkpoint_had():
    saved = []

    def stop_once_there_is_a_size(moment):
        if "at most" in moment.activity:
            signal.raise_signal(signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        hooks = {"progress": stop_once_there_is_a_size, "checkpoint": saved.append}
        table = ddcopt.size("mine.json", finish_by=20, methods="ff", **hooks)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert table.attrs["interrupted"] and table.untried[0] > 0
    assert table.capacity[0] == saved[-1].capacity[0] >= 24


def test_users_policies_run_apart_so_that_a_crash_costs_one_row(cli):
    Path("mine.py").write_text(
        "import os\nfrom ddcopt.heuristics.lookup import find_policy\n"
        "works = find_policy('ff').source\n"
        "def dies(job, free): os._exit(0)\n"
    )
    methods = "mine.py:works,mine.py:dies,ff"
    outcome = cli("size", "mine.json", "--finish-by", 20, "--step", 8, "--methods", methods, "--csv", "t.csv")
    assert outcome.code == 0 and "the policy's process ended with status 0" in outcome.out
    assert pd.read_csv("t.csv").capacity.fillna(0).tolist() == [24, 0, 24]


def test_a_policy_that_hangs_is_stopped(cli):
    Path("mine.py").write_text("import time\ndef hangs(job, free): time.sleep(900)\n")
    outcome = cli("size", "mine.json", "--finish-by", 20, "--methods", "mine.py:hangs,ff", "--time-limit", 2)
    assert "one run took over" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "exactly one requirement"),
        (["--no-wait", "--within", "5%"], "exactly one requirement"),
        (["memroy", "--no-wait"], "did you mean 'memory'"),
        (["--no-wait", "--step", "0"], "the step '0'"),
        (["hosts", "--no-wait", "--step", "1.5"], "whole number of hosts"),
        (["bandwidth", "--no-wait"], "no uplink has a limit"),
        (["--blocking", "5"], "a fraction such as"),
        (["--no-wait", "--pooling", "--pooled", "0"], "above 0"),
    ],
)
def test_bad_input_is_named(cli, arguments, message):
    outcome = cli("size", "mine.json", *arguments)
    assert outcome.code == 2 and message in outcome.err
