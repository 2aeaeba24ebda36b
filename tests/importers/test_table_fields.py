from decimal import Decimal

import pytest

import ddcopt
from ddcopt import InputError, Job
from tests.support.samples import TABLE, notes


def test_every_job_field_has_a_column(table):
    cells = {
        **{"name": "b", "work": "7.7", "cpu": "4", "memory": "16", "storage": "100", "accelerator": "1"},
        **{"licence": "1", "release": "5", "due": "50", "max_latency": "300", "sensitivity": "0.01"},
        **{"after": "a", "hot_share": "20%", "hot_access": "0.9", "bandwidth.memory": "1 GB/s"},
        **{"storage_bandwidth": "500 Mb/s", "requires.accelerator": "A 10|T4", "estimate": "1min"},
        **{"weight": "3", "workers": "2", "share_hosts": "Yes", "traffic": "9", "cross_rack_slowdown": "5%"},
    }
    job = table(f"{','.join(cells)}\na,1\n{','.join(cells.values())}\n", amounts="each").jobs[1]
    assert job.model_fields_set == set(Job.model_fields) - {"logged_start", "logged_end"}
    assert job == Job(
        name="b",
        work=7.7,
        demand={"cpu": 4, "memory": 16, "storage": 100, "accelerator": 1, "licence": 1},
        release=5,
        due=50,
        weight=3,
        workers=2,
        share_hosts=True,
        traffic=9,
        cross_rack_slowdown=0.05,
        estimate=60,
        max_latency=300,
        sensitivity=0.01,
        after=["a"],
        hot_share=0.2,
        hot_access=0.9,
        bandwidth={"memory": 8, "storage": 0.5},
        requires={"accelerator": ["A 10", "T4"]},
    )


@pytest.mark.parametrize(
    ("title", "cell", "amount"),
    [
        ("storage", "512MiB", "0.5"),
        ("storage", "2 TB", "2048"),
        ("storage", "4Gi", "4"),
        ("storage_mb", "256", "0.25"),
        ("Disk (TiB)", "1", "1024"),
        ("storage_mb", "3 GB", "3"),
        ("cpu", "500m", "0.5"),
        ("cpu_milli", "1500", "1.5"),
        ("cores", "1e1", "10"),
        ("cpu", "0.30000000000000004", "0.3"),
        ("cpu", "0.3001", "0.301"),
    ],
)
def test_amounts_carry_units(table, title, cell, amount):
    assert list(table(f"work,{title}\n1,{cell}").jobs[0].demand.values()) == [Decimal(amount)]


@pytest.mark.parametrize("cell", ["5400", "90 min", "1.5h", "1h30m", "1:30:00", "0-01:30:00", "PT1H30M"])
def test_durations_as_people_write_them(timetable, cell):
    assert timetable(f"work\n{cell}").jobs[0].work == 5400


def test_work_from_timestamps_in_different_zones(timetable):
    instance = timetable(
        "name,submit,start,end,due\n"
        "b,2024-03-31T01:59:00+01:00,2024-03-31T01:59:30+01:00,2024-03-31T03:00:30+02:00,\n"
        "a,2024-03-31T00:00:00Z,2024-03-31T00:00:00Z,2024-03-31 02:00:10 UTC+2,2024-03-31T00:01Z\n"
    )
    assert instance.jobs == (Job(name="a", work=10, due=60), Job(name="b", work=60, release=3540))


def test_the_noise_of_floats_costs_no_tick(timetable):
    instance = timetable(
        "start,end\n475.00000000000006,500.0\n476.0,486.00000000000006\n477,477.1234567890123456"
    )
    assert [(job.release, str(job.work)) for job in instance.jobs] == [
        (0, "25"),
        (1, "10"),
        (2, "0.1234567890123456"),
    ]
    assert any(line.startswith("rounded the noise") for line in notes(instance))


def test_each_drop_and_adjustment_of_a_trace_is_counted(timetable):
    rows = "early,-5,5\nfine,0,10\nrunning,3,\nwaiting,,\nbackward,9,8\ninstant,4,4\n"
    with pytest.warns(UserWarning, match=r"rows with no end: 1 \(running\)"):
        instance = timetable("name,start,end\n" + rows)
    assert [(job.name, job.release, job.work) for job in instance.jobs] == [
        ("early", 0, 10),
        ("fine", 5, 10),
        ("instant", 9, 0),
    ]
    assert {line: count for line, count in notes(instance).items() if count} == {
        "dropped rows with no start": 1,
        "dropped rows with no end": 1,
        "dropped rows that end before they start": 1,
        "adjusted jobs that arrive before time 0 (time 0 moves back to the first)": 1,
        "assumed jobs that end when they start, kept with no work": 1,
    }


def test_unused_columns_are_listed_with_hints(table):
    instance = table("work,owner,memroy,cpu_request,,disk\n1,ann,2,3,4,5")
    assert (
        "unused the columns 'owner', 'memroy' (did you mean 'memory'?), "
        "'cpu_request' (--column cpu=... would use it), #5 (no title)"
    ) in notes(instance)


def test_whole_numbers_that_could_be_dates_are_pointed_out(timetable):
    assert any("--unit release=d" in line for line in notes(timetable("work,release\n1,45352\n1,45353")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"wrk": "work"}}, "'wrk' is not a job field; did you mean 'work'"),
        ({"columns": {"work": "wrk"}}, "has no column 'wrk'; did you mean 'work'"),
        ({"units": {"memory": "ns"}}, "unknown unit"),
        ({"units": {"storage": "MB"}}, "no column holds that field"),
        ({"sheet": "jobs"}, "this is a text file"),
        ({"delimiter": ";;"}, "one character"),
        ({"encoding": "klingon"}, "klingon"),
        ({"header_row": 99}, "row 99 is empty"),
    ],
)
def test_a_wrong_option_is_named(table, options, message):
    with pytest.raises(InputError, match=message):
        table(TABLE, **options)


def test_from_a_table_to_a_gap_table_in_two_commands(cli, saved, tmp_path):
    jobs = saved("name,took,cpu,note\n[red]a,10,3,x\nb,10,3,y\nhuge,1,9,z\n")
    site, out = saved("[host]\ncores = 4\n", "site.toml"), tmp_path / "out.json"
    code, report, _ = cli(
        "import", "table", jobs, "--datacenter", site, "--column", "work=took", "--out", out
    )
    assert code == 0 and "3 rows gave 2 jobs" in report and "the column 'note'" in report
    assert "job huge needs 9 cpu; the largest cpu pool has 4" in report
    assert ddcopt.load(out).meta["import"]["columns"] == {"name": "name", "work": "took", "cpu": "cpu"}
    assert list(ddcopt.compare(out, ["ff", "cpsat"], workers=1).makespan) == [20, 20]


def test_a_failed_import_leaves_the_files_as_they_were(cli, saved):
    jobs, out = saved("work\nsoon\n"), saved("earlier", "out.json")
    for target, cause in ((out, "row 2, column 'work'"), (jobs, "also an input")):
        code, _, err = cli("import", "table", jobs, "--datacenter", "cxl", "--out", target)
        assert code == 2 and cause in err
    assert (jobs.read_text(), out.read_text()) == ("work\nsoon\n", "earlier")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_real_tables(shared):
    vms = ddcopt.import_table(shared / "data/azure/vms_10000.csv", "cxl", columns={"work": "duration_hi_s"})
    assert len(vms.jobs) == 10_000
    columns = {"start": "scheduled_time", "end": "deletion_time", "cpu": "cpu_request"}
    dlrm = shared / "data/alibaba/disaggregated_DLRM_trace.csv"
    instance = ddcopt.import_table(dlrm, "risa", columns=columns)
    assert len(instance.jobs) == 12_390 and sum(not job.work for job in instance.jobs) == 16
