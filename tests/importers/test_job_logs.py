"""Tables that are logs of real clusters: their GPUs, their odd times, and rows in any order."""

import random

import pytest

import ddcopt
from ddcopt import Datacenter, InputError
from ddcopt.importers.account import headline, report_lines
from tests.support.samples import PODS, SITE, VMS, notes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GPU_ONLY = "job_id,num_gpu,submit_time,duration\n"
NOW = 1_700_000_000
BERLIN = {"time_zone": "Europe/Berlin"}  # its clocks went from 03:00 back to 02:00 on 27 October 2024


@pytest.fixture
def servers(saved):
    """Two servers with two GPUs of their own."""
    text = '[server]\ncount = 2\n[server.host]\ncores = 16\n[server.gpu]\ncapacity = 2\nwithin = "server"'
    return saved(text, "servers.toml")


def timing(instance):
    return {job.name: (job.release, job.work) for job in instance.jobs}


def test_a_table_of_gpus_alone_runs_on_servers(saved, servers, optimum):
    instance = ddcopt.import_table(saved(GPU_ONLY + "0,2,0,100\n1,2,0,100\n2,1,0,100\n3,0,0,100"), servers)
    assert [dict(job.demand) for job in instance.jobs] == [
        {"cpu": 2, "accelerator": 2},
        {"cpu": 2, "accelerator": 2},
        {"cpu": 1, "accelerator": 1},
        {"cpu": 1},
    ]
    assert optimum(instance) == 200


def test_cores_are_assumed_only_where_none_are_stated_and_some_exist(saved, table):
    assert [job.demand["cpu"] for job in table("work,cpu,gpu,memory\n1,7,2,8\n1,,2,8").jobs] == [7, 2]
    only_gpus = Datacenter(pools=[{"name": "gpus", "kind": "accelerator", "capacity": 2}])
    path = saved(GPU_ONLY + "0,2,0,100")
    for instance in (
        ddcopt.import_table(path, only_gpus),
        ddcopt.import_table(path, SITE, columns={"cpu": ""}),
    ):
        assert instance.jobs[0].demand == {"accelerator": 2}


@pytest.mark.parametrize("text", ["work,cards\n1,2", "work,cpu,cards\n1,,2\n1,0,2"])
def test_a_table_without_a_demand_is_refused(table, text):
    with pytest.raises(InputError, match=r"(?s)no column holds a demand.*--column cpu=TITLE.*'cards'"):
        table(text)


def test_the_philly_jobs_need_no_option(shared, saved):
    text = '[server]\ncount = 120\n[server.host]\ncores = 64\n[server.gpu]\ncapacity = 8\nwithin = "server"'
    instance = ddcopt.import_table(shared / "data/philly/philly-mix1.csv.gz", saved(text, "site.toml"))
    assert len(instance.jobs) == 30_940 - 141
    hours = instance.meta["import"]["gpu_hours"]
    assert round(hours["read"] * 3600) == 22_279_688 and round(hours["unfit_share"], 3) == 0.115


@pytest.mark.parametrize(("options", "makespan"), [({}, 200), ({"share_gpus": True}, 100)])
def test_no_card_holds_two_jobs_of_more_than_half(saved, hosts, optimum, options, makespan):
    path = saved("work,gpu\n" + "100,0.6\n" * 3)
    assert optimum(ddcopt.import_table(path, hosts(gpus=2), **options)) == makespan


def test_the_command_shares_gpus_on_request(cli, saved, servers, tmp_path):
    out = tmp_path / "out.json"
    for options, gpus in (([], 2), (["--share-gpus"], 1.5)):
        cli("import", "table", saved("work,gpu\n1,1.5"), "--datacenter", servers, "--out", out, *options)
        assert ddcopt.load(out).jobs[0].demand["accelerator"] == gpus


@pytest.mark.parametrize("tick", [1, 60])
@pytest.mark.parametrize(("remote_share", "seconds"), [(0, 3600), (1, 3780)])
def test_slowdown_spares_a_job_that_stays_local(saved, tmp_path, remote_share, seconds, tick):
    host = {"name": "host", "kind": "cpu", "capacity": 16, "local_memory": 64, "local_latency": 85}
    pools = [host | {"parent": "rack"}, {"name": "pool", "kind": "memory", "capacity": 64, "parent": "rack"}]
    site = Datacenter(switches=[{"name": "rack", "latency": 185}], pools=pools, remote_shares=[remote_share])
    path = saved("work,cpu,memory\n3600,1,8")
    ddcopt.import_table(path, site, slowdown="5%", tick=tick).write(tmp_path / "out.json")
    assert ddcopt.solve(tmp_path / "out.json", "ff").makespan * tick == seconds
    with pytest.raises(InputError, match="--slowdown: must be at most 117% with local memory at 85 ns"):
        ddcopt.import_table(path, site, slowdown="120%")


def test_drawn_slowdowns_leave_every_local_run_as_logged(saved):
    host = {"name": "host", "kind": "cpu", "capacity": 99, "local_memory": 99, "local_latency": 87.3}
    works = random.Random(0).sample(range(1, 10**7), 50)
    path = saved("work,cpu,memory\n" + "".join(f"{work},1,1\n" for work in works))
    instance = ddcopt.import_table(path, Datacenter(pools=[host]), slowdown="0.013..0.29")
    instance.write(out := path.with_suffix(".json"))
    assert sorted(row.end for row in ddcopt.solve(out, "ff").schedule) == sorted(works)


@pytest.mark.parametrize(
    "text",
    [
        f"name,cpu,start,end\nnever,1,0,{NOW}\nran,1,{NOW},{NOW + 60}",
        f"name,cpu,start,end\nran,1,{NOW},{NOW + 60}\nnever,1,-1,{NOW}",
        f"name,cpu,submit,start,duration\nnever,1,{NOW},0,{NOW}\nran,1,{NOW},{NOW},60",
        "name,cpu,start,end\nnever,1,1970-01-01 01:00,2024-03-01\nran,1,2024-03-01,2024-03-01 00:01",
    ],
    ids=range(4),
)
def test_a_start_of_0_among_dates_means_never(table, text):
    instance = table(text, rebase=True)
    assert timing(instance) == {"ran": (0, 60)}
    assert notes(instance)["dropped jobs that never started, with a start of 0 among dates"] == 1


def test_other_times_of_0_among_dates_are_empty(table):
    instance = table(f"name,cpu,work,submit,due\na,1,5,0,0\nb,1,5,{NOW},0\nc,1,5,{NOW + 9},{NOW + 20}")
    assert [(job.release, job.due) for job in instance.jobs] == [(0, None), (0, None), (9, 20)]


def test_0_is_a_time_on_a_traces_own_clock(table):
    assert timing(table(f"name,cpu,start,end\na,1,0,5\nb,1,{NOW},{NOW + 5}")) == {"a": (0, 5), "b": (NOW, 5)}


def test_columns_that_disagree_are_refused(table):
    text = "cpu,submit_time,start_time,end_time,duration\n1,0,500,600,600"
    with pytest.raises(InputError, match=r"row 2: the columns disagree.*600 s.*100 s.*end= .*work= "):
        table(text)
    assert table(text, columns={"work": ""}).jobs[0].work == 100
    assert table(text, columns={"end": ""}).jobs[0].work == 600


@pytest.mark.parametrize(
    ("title", "cells", "work"),
    [
        ("duration", "500,600,101", 101),
        ("duration_min", "500,600,2", 120),
        ("duration", "2024-03-01 08:00,2024-03-01 08:02,95", 95),
        ("duration", "500,running,7", 7),
    ],
)
def test_rounding_or_a_missing_end_is_no_disagreement(table, title, cells, work):
    assert table(f"cpu,start,end,{title}\n1,{cells}").jobs[0].work == work


def test_a_change_of_the_clocks_is_noticed_and_a_zone_settles_it(table):
    text = (
        "name,cpu,submit,start,end,elapsed\n"
        "a,1,2024-10-27 01:00,2024-10-27 01:00,2024-10-27 04:00,04:00:00\n"
        "b,1,2024-10-27 05:00,2024-10-27 05:00,2024-10-27 06:00,01:00:00\n"
    )
    with pytest.raises(InputError, match=r"row 2: .*if the clocks changed, give --time-zone"):
        table(text)
    assert timing(table(text, **BERLIN)) == {"a": (0, 14_400), "b": (18_000, 3600)}
    assert list(timing(table(text, window="2024-10-27T05:00..", **BERLIN))) == ["b"]


def test_an_hour_that_comes_twice_is_read_as_fits_the_row(table):
    assert table("cpu,start,end\n1,2024-10-27 02:50,2024-10-27 02:10", **BERLIN).jobs[0].work == 1200
    text = (
        "name,cpu,start,end,work\n"
        "a,1,2024-10-27 02:30,2024-10-27 03:30,1h\n"
        "b,1,2024-10-27 02:30,2024-10-27 03:30,2h\n"
    )
    assert timing(table(text, **BERLIN)) == {"a": (3600, 3600), "b": (0, 7200)}


@pytest.mark.parametrize(
    ("release", "zone", "message"),
    [
        ("2024-03-31 02:30", "Europe/Berlin", "row 2.*the clocks went forward over it"),
        ("2024-03-31 02:30", "Europe/Berln", "--time-zone .*did you mean 'Europe/Berlin'"),
        ("5", "UTC", "has no times that --time-zone applies to"),
    ],
)
def test_a_zone_that_does_not_fit_is_refused(table, release, zone, message):
    with pytest.raises(InputError, match=message):
        table(f"cpu,work,release\n1,1,{release}", time_zone=zone)


def test_a_job_without_an_estimate_gets_the_longest(table):
    assert [job.estimate for job in table("cpu,work,estimate\n1,5,1h\n1,5,").jobs] == [3600, 3600]


def shuffled(text, seed):
    header, *rows = text.splitlines()
    return "\n".join([header, *random.Random(seed).sample(rows, len(rows))])


@pytest.mark.parametrize("part", [{}, {"sample": 6}, {"jobs": 7}], ids=str)
@pytest.mark.parametrize("times", ["release,work", "start,end"])
@pytest.mark.parametrize("first_title", ["name", "note"])
def test_no_order_of_rows_changes_what_is_taken_or_drawn(table, first_title, times, part):
    text = f"{first_title},cpu,memory,{times}\n" + "".join(f"{n},1,{n + 1},{n % 3},50\n" for n in range(12))

    def jobs(seed):
        found = table(shuffled(text, seed), slowdown="0..0.2", **part).jobs
        values = [(job.demand["memory"], job.release, job.work, job.sensitivity) for job in found]
        return values if "start" in times else sorted(values)  # a plain table is a queue in its own order

    assert jobs(1) == jobs(2) == jobs(3)


def test_jobs_that_arrive_together_go_by_name_with_numbers_by_size(table):
    jobs = table("name,cpu,start,end\nj10,1,0,1\nj9,1,0,1").jobs
    assert [job.name for job in jobs] == ["j9", "j10"]


def test_a_list_without_releases_is_taken_from_the_top(table):
    assert [job.name for job in table("name,cpu,work\nz,1,1\na,1,1", jobs=1).jobs] == ["z"]


def test_a_repeated_id_is_two_jobs_or_a_bad_row_in_any_order(table):
    rows = ["7,a,1,10,0", "7,b,1,20,5"]
    for ordered in (rows, rows[::-1]):
        text = "\n".join(["id,cluster,cpu,work,submit", *ordered])
        with pytest.raises(InputError, match=r"row 3.*'7' is also the name in row 2; --column name="):
            table(text)
        assert sorted(job.work for job in table(text, columns={"name": ""}).jobs) == [10, 20]
        assert timing(table(text, skip_bad_rows=True)) == {"7": (0, 10)}


@pytest.mark.parametrize(
    ("read", "text"), [(ddcopt.import_alibaba, PODS), (ddcopt.import_azure, VMS)], ids=range(2)
)
def test_a_repeated_id_in_a_trace_is_named_by_its_rows(saved, read, text):
    path = saved(text + text.splitlines()[1])
    with pytest.raises(InputError, match=r"row \d: '.*' is also the name in row 2"):
        read(path, SITE)
    once = read(path, SITE, skip_bad_rows=True).jobs
    assert once == read(saved(text), SITE).jobs


def test_the_account_gives_the_lost_share_of_each_load(table):
    record = table("work,cpu,gpu,memory\n1h,1,9,30\n1h,9,1,70").meta["import"]
    assert record["gpu_hours"] == {"read": 10, "kept": 1, "unfit_share": 0.9}
    assert record["memory_hours"] == {"read": 100, "kept": 70, "unfit_share": 0.3}
    shares = "with {}% of the core-hours, {}% of the GPU-hours, {}% of the memory-hours"
    assert report_lines(record)[0].endswith("fit nowhere: 1, " + shares.format(10, 90, 30))
    assert headline(record) == "jobs.csv: 2 rows gave 1 job, " + shares.format(90, 10, 70)
