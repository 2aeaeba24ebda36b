import csv
import gzip
import io
import json
import os
import threading
from decimal import Decimal

import pytest

import ddcopt
from ddcopt import InputError, Job
from ddcopt.problem.logged import logged_figures
from tests.support.logs import SACCT
from tests.support.samples import notes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

AT = "2024-03-01T{:02}:00:00".format
HEADER, BODY = SACCT.split("\n", 1)
PROMPT = "[alice@login ~]$ sacct -P -A astro -o User,JobID,NCPUS,Elapsed | tee jobs.txt\n"
JOBS = (
    Job(
        name="71", work=3600, demand={"cpu": 8, "memory": 32}, estimate=7200, logged_start=10, logged_end=3610
    ),
    Job(
        name="72_1",
        work=1810,
        demand={"cpu": 16, "memory": 4},
        release=60,
        estimate=1800,
        logged_start=3610,
        logged_end=5420,
    ),
    Job(
        name="73",
        work=5,
        demand={"cpu": 1, "memory": 1.5},
        release=86400,
        estimate=7200,
        logged_start=86420,
        logged_end=86425,
    ),
)


@pytest.fixture
def slurm(saved, hosts):
    def run(content, site=None, **options):
        return ddcopt.import_slurm(saved(content, "sacct.txt"), site or hosts(), **options)

    return run


def as_csv(delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(line.split("|") for line in SACCT.splitlines())
    return text.getvalue()


SAVED_AS = {
    "clean": SACCT,
    "sacct -p": SACCT.replace("\n", "|\n"),
    "sacct --delimiter=,": SACCT.replace('"', "").replace("|", ","),
    "Windows": SACCT.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": SACCT.encode("utf-16"),
    "Latin-1": SACCT.encode("latin-1"),
    "gzip": gzip.compress(SACCT.encode()),
    "prompts": PROMPT + SACCT + "[alice@login ~]$ ",
    "blank lines": "\n" + SACCT.replace("\n", "\n  \n"),
    "columns reversed": "\n".join("|".join(reversed(line.split("|"))) for line in SACCT.splitlines()),
    "lower case": HEADER.lower() + "\n" + BODY,
    "twice over": SACCT + SACCT,
    "spreadsheet": as_csv(","),
    "semicolons": as_csv(";"),
    "dates with the day first": SACCT.replace("2024-03-13T", "13/03/2024 ").replace(
        "2024-03-14T", "14/03/2024 "
    ),
}


@pytest.mark.parametrize("variant", SAVED_AS)
def test_a_dump_as_people_save_it(slurm, variant):
    assert slurm(SAVED_AS[variant]).jobs == JOBS


@pytest.mark.parametrize("content", [BODY, PROMPT + BODY.replace("\n", "|\n"), SACCT], ids=range(3))
def test_fields_name_the_columns(slurm, content):
    assert slurm(content, fields=HEADER.replace("|", ",").replace("JobName", "JobName%30")).jobs == JOBS


def test_a_dump_may_come_through_a_pipe(tmp_path, hosts):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[SACCT.encode()], daemon=True).start()
    assert ddcopt.import_slurm(tmp_path / "pipe", hosts()).jobs == JOBS


def test_steps_are_not_jobs(slurm, optimum):
    rows = [f"{job}{step}|8|01:00:00\n" for job in (71, 72, 73) for step in ("", ".batch", ".extern")]
    instance = slurm("".join(rows), fields="JobID,NCPUS,Elapsed")
    assert [job.name for job in instance.jobs] == ["71", "72", "73"] and optimum(instance) == 7200
    assert notes(instance)["unused job steps, which run inside their job's allocation"] == 6


def test_memory_for_each_core_for_each_node_and_in_all(slurm, optimum):
    rows = "1|4|1|8Gc|1:00:00\n2|4|1|32Gn|1:00:00\n3|4|1|32768M|1:00:00\n"
    instance = slurm("JobID|NCPUS|NNodes|ReqMem|Elapsed\n" + rows)
    assert [job.demand["memory"] for job in instance.jobs] == [32] * 3 and optimum(instance) == 7200


@pytest.mark.parametrize(
    ("titles", "cells", "demand"),
    [
        ("AllocCPUS|ReqMem|NNodes", "8|16Gn|2", {"cpu": 8, "memory": 32}),
        ("NCPUS|ReqMem|NodeList", "8|1024Mn|n[01-03,07],gpu[1-2]x[1-2],big", {"cpu": 8, "memory": 9}),
        ("NCPUS|ReqMem", "8|0?", {"cpu": 8}),
        ("NCPUS|ReqMem", "2K|512", {"cpu": 2048, "memory": 0.5}),
        ("ReqTRES|AllocTRES|ReqMem", "cpu=1,mem=2G|cpu=2|9G", {"cpu": 2, "memory": 2}),
        ("ReqTRES|NCPUS", "cpu=1,mem=0.25T,gres/gpu=1|16", {"cpu": 16, "memory": 256, "accelerator": 1}),
        ("AllocTRES", "cpu=1,gres/gpu:a100=1,gres/gpu:t4=2,gres/gpumem=80G", {"cpu": 1, "accelerator": 3}),
        ("NCPUS|AllocGRES", "1|gpu:v100:2,mic:1", {"cpu": 1, "accelerator": 2, "mic": 1}),
    ],
)
def test_where_the_resources_come_from(slurm, titles, cells, demand):
    job = slurm(f"JobID|Elapsed|{titles}\n1|4:00|{cells}", keep_unfit=True, flat=True).jobs[0]
    assert job.demand == demand


def test_a_typed_and_an_untyped_count_are_the_same_gpus(slurm, hosts, optimum):
    counts = ["gres/gpu=2", "gres/gpu:a100=2", "gres/gpu:a100=2,gres/gpu=2"]
    rows = "".join(f"{number}|01:00:00|cpu=1,{gpus}\n" for number, gpus in enumerate(counts, 1))
    instance = slurm("JobID|Elapsed|AllocTRES\n" + rows, hosts(gpus=2))
    assert [job.demand["accelerator"] for job in instance.jobs] == [2] * 3 and optimum(instance) == 10_800


def test_jobs_that_never_ran_are_counted_and_delay_nothing(slurm, optimum):
    instance = slurm(
        "JobID|State|Submit|Start|End|Elapsed|NCPUS\n"
        f"1|COMPLETED|{AT(0)}|{AT(0)}|{AT(1)}|01:00:00|16\n"
        f"2|COMPLETED|{AT(0)}|{AT(1)}|{AT(2)}|01:00:00|16\n"
        f"3|CANCELLED by 501|{AT(7)}|None|{AT(8)}|00:00:00|16\n"
        f"4|PENDING|{AT(9)}|Unknown|Unknown|00:00:00|16\n"
    )
    assert len(instance.jobs) == 2 and optimum(instance) == 7200
    assert notes(instance)["dropped jobs that never ran"] == 2
    assert logged_figures(instance) == (7200, 1800)


def test_other_signs_of_a_job_that_never_ran(slurm):
    instance = slurm(
        "JobID|State|Start|End|Elapsed|NCPUS\n"
        f"1|CANCELLED|{AT(3)}|{AT(3)}|00:00:00|4\n"
        "2_[1-9%2]||||00:00:00|4\n"
        f"3|FAILED|{AT(3)}|{AT(3)}|00:00:00|0\n"
        f"4|FAILED|{AT(3)}|{AT(3)}|00:00:00|4\n"
        f"5|CANCELLED+|{AT(3)}|{AT(4)}|01:00:00|4\n"
    )
    assert [(job.name, job.work) for job in instance.jobs] == [("4", 0), ("5", 3600)]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("4:00", 240), ("1:00:00", 3600), ("2-12", 216_000), ("1-12:30", 131_400), ("1-12:30:15", 131_415)],
)
def test_slurms_spellings_of_time(slurm, text, seconds):
    [job] = slurm(f"JobID|NCPUS|Elapsed|Timelimit\n1|1|{text}|{text}").jobs
    assert job.work == job.estimate == seconds


@pytest.mark.parametrize(
    ("titles", "cells", "work", "estimate"),
    [
        ("ElapsedRaw|TimelimitRaw", "90|2", 90, 120),
        ("Elapsed|Start|End|Timelimit", f"20:00|{AT(1)}|{AT(2)}|30", 1200, 1800),
        ("Start|End|Suspended|Timelimit", f"{AT(1)}|{AT(2)}|00:10:00|Partition_Limit", 3000, 3000),
        ("Elapsed|Start|End", "INVALID|1709280000|1709280007", 7, None),
    ],
)
def test_where_work_and_estimate_come_from(slurm, titles, cells, work, estimate):
    [job] = slurm(f"JobIDRaw|NCPUS|{titles}\n1|1|{cells}").jobs
    assert (job.work, job.estimate) == (work, estimate)


@pytest.mark.parametrize("end", ["", "|"])
def test_a_bar_in_a_name_shifts_nothing(slurm, end):
    rows = f"1|scan|3|8|01:00:00{end}\n1.0|a||b|8|01:00:00{end}\n"
    for instance in (
        slurm(f"JobID|JobName|NCPUS|Elapsed{end}\n{rows}"),
        slurm(rows, fields=["JobID", "JobName", "NCPUS", "Elapsed"]),
    ):
        assert instance.jobs == (Job(name="1", work=3600, demand={"cpu": 8}),)
    first = slurm(f"JobName|JobID|NCPUS|Elapsed{end}\nscan|3.5|71|8|01:00:00{end}\n")
    assert first.jobs == (Job(name="71", work=3600, demand={"cpu": 8}),)


def test_between_two_columns_of_text_only_a_clear_row_is_read(slurm):
    header = "JobID|JobName|NCPUS|Constraints|Elapsed\n"
    assert slurm(header + "1|scan|8|intel|amd|4:00").jobs[0].demand == {"cpu": 8}
    with pytest.raises(InputError, match="row 2: has 6 cells for 5 columns"):
        slurm(header + "1|scan|3|8|intel|4:00")


def test_requeued_running_and_heterogeneous_jobs(slurm):
    instance = slurm(
        "JobID|State|Submit|Start|End|Elapsed|NCPUS\n"
        f"1|REQUEUED|{AT(0)}|{AT(0)}|{AT(1)}|01:00:00|1\n"
        f"1|COMPLETED|{AT(1)}|{AT(2)}|{AT(4)}|02:00:00|1\n"
        f"2+0|COMPLETED|{AT(2)}|{AT(2)}|{AT(3)}|01:00:00|2\n"
        f"2+0.0|COMPLETED|{AT(2)}|{AT(2)}|{AT(3)}|01:00:00|2\n"
        f"2+1|COMPLETED|{AT(2)}|{AT(2)}|{AT(3)}|01:00:00|3\n"
        f"3|RUNNING|{AT(3)}|{AT(3)}|Unknown|00:10:00|1\n"
        f"4|RUNNING|{AT(4)}|{AT(4)}|Unknown|00:10:00|1\n"
        f"4|COMPLETED|{AT(4)}|{AT(4)}|{AT(5)}|01:00:00|1\n"  # from a later dump
    )
    assert [(job.name, job.work, job.after) for job in instance.jobs] == [
        ("1", 3600, ()),
        ("1#2", 7200, ("1",)),
        ("2+0", 3600, ()),
        ("2+1", 3600, ()),
        ("3", 600, ()),
        ("4", 3600, ()),
    ]
    assert {
        "adjusted jobs still running, whose work is their time so far": 1,
        "assumed parts of heterogeneous jobs, which may start apart": 2,
        "dropped rows that repeat another row's run": 1,
    }.items() <= notes(instance).items()


def test_a_job_too_large_for_its_node_is_dropped_with_its_share_unless_flat(
    cli, saved, slurm, hosts, optimum
):
    text = (
        "JobID|NCPUS|NNodes|ReqMem|Elapsed\n1|64|1|256Gn|01:00:00\n2|16|1|1G|01:00:00\n3|16|1|1G|01:00:00\n"
    )
    with pytest.warns(UserWarning, match="jobs that fit nowhere: 1, with 67% of the core-hours"):
        instance = slurm(text, hosts(4))
    assert [job.name for job in instance.jobs] == ["2", "3"]
    flat = slurm(text, hosts(4), flat=True)
    assert len(flat.jobs) == 3 and optimum(flat) == 7200
    assert "core-hours" not in str(ddcopt.solve(flat, "ff").notes)
    site, out = saved("[host]\ncount = 4\ncores = 16\nmemory = 64", "site.toml"), saved("", "out.json")
    report = cli("import", "slurm", saved(text), "--datacenter", site, "--out", out).out
    assert "3 rows gave 2 jobs, with 33% of the core-hours" in report and "--flat merges" in report
    for command in (["solve", "--method", "ff"], ["compare", "--methods", "ff,bf"], ["simulate"]):
        assert cli(*command, out).out.count("the import dropped 67% of the core-hours") == 1


def test_results_name_the_lost_share_of_each_load(slurm, hosts):
    rows = "1|4:00|cpu=1,mem=3G,gres/gpu=9\n2|4:00|cpu=9,mem=7G,gres/gpu=1"
    result = ddcopt.solve(slurm("JobID|Elapsed|AllocTRES\n" + rows, hosts(gpus=2)), "ff")
    assert "10% of the core-hours, 90% of the GPU-hours, 30% of the memory-hours" in str(result.notes)


def test_gpus_that_the_data_centre_lacks_name_the_way_out(slurm):
    text = "JobID|Elapsed|AllocTRES\n1|4:00|cpu=1,gres/gpu=1"
    with pytest.raises(InputError, match="--ignore accelerator"):
        slurm(text)
    assert slurm(text, ignore="gpu").jobs[0].demand == {"cpu": 1}


def test_logged_times_follow_the_tick_and_go_with_batch(slurm):
    assert logged_figures(slurm(SACCT)) == (86_425, pytest.approx(3580 / 3))
    [job] = slurm(SACCT, tick="1min", window="2024-03-13T08:01..2024-03-14").jobs
    assert (job.release, job.logged_start, job.logged_end, job.estimate) == (0, 60, 90, Decimal(30))
    assert logged_figures(slurm(SACCT, batch=True)) is None
    assert logged_figures(slurm(SACCT, max_duration=60, clip=True)) is None


def test_people_stay_out_of_the_instance_unless_asked_for(slurm):
    shifted = "74|x|COMPLETED|astro|bob|alice|||4:00||cpu=1\n"
    saved_text = json.dumps(
        slurm(PROMPT + SACCT + shifted + PROMPT, skip_bad_rows=True).to_dict(), default=str
    )
    assert not any(word in saved_text for word in ("alice", "bob", "astro", "prep"))
    asked = slurm(SACCT, keep_fields="User,account").meta["import"]["fields"]
    assert asked["72_1"] == {"User": "bob", "account": "bio"}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (BODY, {}, "has no header with JobID.*--fields"),
        (BODY, {"fields": "NCPUS,Elapsed"}, "--fields must name JobID"),
        (SACCT, {"fields": "JobID,NCPUS,Elapsed"}, "differs from --fields"),
        ("1|8\n", {"fields": "JobID,NCPUS,Elapsed"}, "row 1: has 2 cells for 3 columns"),
        ("JobID      NCPUS\n-------- -----\n1            8", {}, "table for the screen"),
        ("JobID|State\n1|COMPLETED", {}, "lacks a duration .* and a core count"),
        ("JobID|NCPUS|Elapsed\n1|8|3600", {}, "row 2, column 'Elapsed': '3600' is a bare number"),
        ("JobID|NCPUS|Elapsed\n1|3|8|4:00", {}, "row 2: has 4 cells"),
        ("JobID|NCPUS|Elapsed\n1|0|4:00", {}, "row 2: the job ran, but has no count of cores"),
        ("JobID|NCPUS|Elapsed\n1|1|4:00\nTotal|1|4:00", {}, "row 3, column 'JobID'"),
        ("JobID|NCPUS|Elapsed\n1|1|4:00\nJobID|Elapsed|NCPUS", {}, "row 3 begins a dump with other columns"),
        ("JobID|NCPUS|Elapsed|Submit\n1|1|4:00|01/02/2024", {}, "--date-order"),
        ("JobID|NCPUS|Elapsed|Submit\n1|1|4:00|Ystday 08:00", {}, "row 2, column 'Submit'"),
        (SACCT, {"keep_fields": "Group"}, "has no column 'Group'"),
        (HEADER, {}, "has no rows"),
    ],
    ids=range(15),
)
def test_what_cannot_be_read_is_refused(slurm, content, options, message):
    with pytest.raises(InputError, match=message):
        slurm(content, **options)


def test_a_window_past_the_limit_on_jobs_is_refused_before_the_dump_ends(slurm, monkeypatch):
    monkeypatch.setattr("ddcopt.importers.assembly.MAX_JOBS", 2)
    with pytest.raises(InputError, match="past the limit; take a part"):
        slurm(SACCT + "JobID|NCPUS\n", window="2024-03-01..")  # the last line would be an error of its own
    assert len(slurm(SACCT, jobs=2).jobs) == 2


def test_steps_do_not_count_towards_the_limit_on_jobs(slurm, monkeypatch):
    monkeypatch.setattr("ddcopt.importers.assembly.MAX_TABLE_ROWS", 4)
    assert len(slurm(SACCT).jobs) == 3
    with pytest.raises(InputError, match="past the limit; take a part with --window"):
        slurm(SACCT + BODY)
    monkeypatch.setattr("ddcopt.importers.assembly.MAX_TRACE_LINES", 5)
    with pytest.raises(InputError, match="more than 5 lines, past the limit"):
        slurm(SACCT, jobs=1)
