"""Dumps that accounting tools are known to misread."""

import random
from itertools import permutations
from pathlib import Path

import pytest

import ddcopt
from ddcopt import InputError
from ddcopt.importers.sacct_dump import SACCT_COMMAND
from tests.support import doc_pages
from tests.support.samples import notes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MANUAL = Path(__file__).parents[2] / "docs" / "logs.md"
MARCH = 1_709_251_200  # 2024-03-01 in UTC
HOUR = 3600
DAY = 24 * HOUR


@pytest.fixture
def slurm(saved, hosts):
    def run(*lines, site=None, **options):
        return ddcopt.import_slurm(saved("\n".join(lines) + "\n", "sacct.txt"), site or hosts(), **options)

    return run


def at(hours):
    return MARCH + int(hours * HOUR)


def links(instance):
    return {job.name: job.after for job in instance.jobs}


@pytest.mark.parametrize(
    ("cluster", "start", "after"),
    [("b", 0, ()), ("b", 1, ()), ("a", 0, ()), ("a", 0.5, ()), ("a", 1, ("7",))],
)
def test_only_a_later_run_on_the_same_cluster_waits(slurm, optimum, cluster, start, after):
    instance = slurm(
        "JobID|Cluster|State|Submit|Start|End|NCPUS",
        f"7|a|NODE_FAIL|{at(0)}|{at(0)}|{at(1)}|8",
        f"7|{cluster}|COMPLETED|{at(0)}|{at(start)}|{at(start + 1)}|8",
    )
    assert links(instance) == {"7": (), "7#2": after}
    assert optimum(instance) == (7200 if after else 3600)


def test_a_run_on_another_cluster_does_not_cut_a_chain(slurm):
    instance = slurm(
        "JobID|Cluster|State|Start|End|NCPUS",
        f"7|a|REQUEUED|{at(0)}|{at(1)}|1",
        f"7|b|COMPLETED|{at(1)}|{at(2)}|1",
        f"7|a|COMPLETED|{at(2)}|{at(3)}|1",
    )
    assert links(instance) == {"7": (), "7#2": (), "7#3": ("7",)}


@pytest.mark.parametrize(
    "lines",
    [
        [
            "JobID|State|Start|End|NCPUS",
            f"7|COMPLETED|{at(12)}|{at(13)}|1",
            f"7|REQUEUED|{at(8)}|{at(8.5)}|1",
        ],
        ["JobID|State|End|Elapsed|NCPUS", f"7|COMPLETED|{at(13)}|60:00|1", f"7|REQUEUED|{at(8.5)}|30:00|1"],
        ["JobID|State|Elapsed|NCPUS", "7|COMPLETED|60:00|1", "7|REQUEUED|30:00|1"],
    ],
    ids=["start and end", "end", "no times"],
)
def test_the_later_run_waits_whichever_row_stands_first(slurm, lines):
    for rows in permutations(lines[1:]):
        jobs = slurm(lines[0], *rows).jobs
        assert [(job.name, job.work, job.after) for job in jobs] == [("7", 1800, ()), ("7#2", 3600, ("7",))]


@pytest.mark.parametrize("options", [{}, {"jobs": 3}, {"sample": 4}, {"batch": True}], ids=str)
def test_no_order_of_rows_changes_the_instance(slurm, options):
    header = "JobID|Cluster|State|Submit|Start|End|Elapsed|Timelimit|NCPUS"
    rows = [
        f"9_2|a|COMPLETED|{at(0)}|{at(0)}|{at(1)}|01:00:00|UNLIMITED|16",
        f"9_10|a|COMPLETED|{at(0)}|{at(1)}|{at(2)}|01:00:00|02:00:00|8",
        f"10|a|PREEMPTED|{at(0)}|{at(2)}|{at(3)}|01:00:00|03:00:00|4",
        f"10|a|RUNNING|{at(0)}|{at(2)}|Unknown|00:10:00|03:00:00|4",
        f"10|b|COMPLETED|{at(0)}|{at(2)}|{at(3)}|01:00:00|03:00:00|2",
        f"10|a|COMPLETED|{at(3)}|{at(4)}|{at(5)}|01:00:00|03:00:00|4",
        f"11|a|RUNNING|{at(3)}|{at(5)}|Unknown|00:10:00|03:00:00|1",
        f"11|a|RUNNING|{at(3)}|{at(5)}|Unknown|00:20:00|03:00:00|1",
    ]
    expected = slurm(header, *rows, **options)
    if not options:
        assert [job.name for job in expected.jobs] == ["9_2", "9_10", "10", "10#2", "10#3", "11"]
        assert expected.jobs[-1].work == 1200
    for seed in range(20):
        random.Random(seed).shuffle(rows)
        assert slurm(header, *rows, **options).jobs == expected.jobs


def test_a_job_is_released_when_it_becomes_eligible(slurm):
    lines = [
        "JobID|Submit|Eligible|Start|Elapsed|NCPUS",
        f"1|{at(8)}|{at(8)}|{at(8)}|01:00:00|1",
        f"2|{at(8)}|{at(20)}|{at(21)}|01:00:00|1",
        f"3|{at(9)}|Unknown|{at(10)}|01:00:00|1",
        f"4|{at(10)}|{at(15)}|{at(11)}|01:00:00|1",  # it cannot have been eligible after its start
    ]
    releases = {job.name: job.release / HOUR for job in slurm(*lines).jobs}
    assert releases == {"1": 0, "2": 12, "3": 1, "4": 2}
    assert links(slurm(*lines, window="2024-03-01T12:00..")) == {"2": ()}


@pytest.mark.parametrize(
    ("day", "zone", "elapsed", "apart"),
    [
        ("2023-10-29", "Europe/Berlin", 4, 18_000),
        ("2023-11-05", "America/New_York", 4, 18_000),
        ("2024-03-31", "Europe/Berlin", 2, 10_800),
    ],
)
def test_a_change_of_clocks_is_refused_until_the_zone_is_named(slurm, day, zone, elapsed, apart):
    lines = [
        "JobID|Submit|Start|End|Elapsed|NCPUS",
        f"1|{day}T01:00:00|{day}T01:00:00|{day}T04:00:00|0{elapsed}:00:00|1",
        f"2|{day}T05:00:00|{day}T05:00:00|{day}T06:00:00|01:00:00|1",
    ]
    with pytest.raises(InputError, match=r"row 2: .*daylight saving.*--time-zone"):
        slurm(*lines, skip_bad_rows=True)
    first, second = slurm(*lines, time_zone=zone).jobs
    assert (first.logged_end, second.release) == (elapsed * HOUR, apart)
    assert links(slurm(*lines, time_zone=zone, window=f"{day}T05:00..{day}T05:01")) == {"2": ()}


def test_a_suspension_of_an_hour_is_no_change_of_clocks(slurm):
    row = "1|2024-03-01T01:00:00|2024-03-01T04:00:00|02:00:00|01:00:00|1"
    assert slurm("JobID|Start|End|Elapsed|Suspended|NCPUS", row).jobs[0].work == 7200


@pytest.mark.parametrize("zone", ["Berlin", "Europe", "../x"])
def test_an_unknown_zone_is_refused(slurm, zone):
    with pytest.raises(InputError, match=r"--time-zone .* is not a zone"):
        slurm("JobID|Elapsed|NCPUS", "1|4:00|1", time_zone=zone)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"window": "2024-03-01.."}, ["2"]),
        ({"window": f"{MARCH}.."}, ["2"]),
        ({"window": "2024-03-01T00:00+01:00.."}, ["1", "2"]),
        ({"window": "2024-03-01..", "time_zone": "Europe/Berlin"}, ["1", "2"]),
    ],
)
def test_a_window_in_dates_goes_with_seconds_since_1970(slurm, options, names):
    rows = [f"1|{MARCH - 1}|4:00|1", f"2|{MARCH}|4:00|1"]
    assert list(links(slurm("JobID|Submit|Elapsed|NCPUS", *rows, **options))) == names


@pytest.mark.parametrize("no_limit", ["UNLIMITED", "Partition_Limit", ""])
def test_a_job_with_no_limit_does_not_show_its_run_time(slurm, no_limit):
    lines = ["JobID|Elapsed|Timelimit|NCPUS", f"1|1:00|{no_limit}|1", "2|5:00|01:00:00|1"]
    assert [job.estimate for job in slurm(*lines).jobs] == [3600, 3600]
    assert [job.estimate for job in slurm(*lines, jobs=1).jobs] == [3600]
    assert [job.estimate for job in slurm(*lines, f"3|02:00:00|{no_limit}|1").jobs] == [7200, 3600, 7200]


@pytest.mark.parametrize(
    ("resources", "kind", "amount"),
    [
        ("gres/shard=4", "shard", 4),
        ("gres/shard:a100=4,gres/shard=4", "shard", 4),
        ("license/matlab=1", "matlab", 1),
        ("gres/scratch=100G", "scratch", 100),
        ("gres/scratch=107374182400", "scratch", 100),
        ("bb/datawarp=2048M", "datawarp", 2),
        ("license/memory=1", "license/memory", 1),
    ],
)
def test_other_resources_are_demands(slurm, hosts, optimum, resources, kind, amount):
    rows = [f"{number}|01:00:00|billing=9,cpu=1,energy=5,fs/disk=7,{resources}" for number in (1, 2)]
    lines = ["JobID|Elapsed|AllocTRES", *rows]
    pool = {"name": "pool", "kind": kind, "capacity": amount}
    site = ddcopt.Datacenter(switches=hosts().switches, pools=[*hosts().pools, pool])
    instance = slurm(*lines, site=site)
    assert instance.jobs[0].demand == {"cpu": 1, kind: amount}
    assert optimum(instance) == 7200
    with pytest.raises(InputError, match=f"--ignore {kind}"):
        slurm(*lines)
    assert slurm(*lines, ignore=kind).jobs[0].demand == {"cpu": 1}


@pytest.mark.parametrize("end", ["", "|"], ids=["-P", "-p"])
@pytest.mark.parametrize("comment", ["first\nsecond", "a\n\nb\n", "\nb", "try\n42"])
@pytest.mark.parametrize("position", range(4))
def test_a_comment_with_line_breaks_is_one_job(slurm, position, comment, end):
    def line(text, *cells):
        return "|".join([*cells[:position], text, *cells[position:]]) + end

    instance = slurm(
        line("Comment", "JobID", "NCPUS", "Elapsed"),
        line(comment, "71", "8", "01:00:00"),
        line(comment, "72", "4", "00:30:00"),
        line("plain", "73", "2", "00:10:00"),
    )
    jobs = [(job.name, job.demand["cpu"], job.work) for job in instance.jobs]
    assert jobs == [("71", 8, 3600), ("72", 4, 1800), ("73", 2, 600)]
    assert instance.meta["import"]["rows"] == 3


def test_a_row_that_is_cut_short_does_not_swallow_the_next(slurm):
    with pytest.raises(InputError, match="row 2: has 2 cells for 4 columns"):
        slurm("JobID|Comment|NCPUS|Elapsed", "71|cut", "72|whole|8|01:00:00")


@pytest.mark.parametrize(
    "lines",
    [
        ["JobID|Start|End|NCPUS", f"1|0|{at(1)}|1", f"2|{at(0)}|{at(1)}|1"],
        ["JobID|Start|Elapsed|NCPUS", "1|0|01:00:00|1", f"2|{at(0)}|01:00:00|1"],
        ["JobID|Start|Elapsed|NCPUS", "1|0|01:00:00|1", "2|2024-03-01T00:00:00|01:00:00|1"],
        ["JobID|Start|Elapsed|NCPUS", "1|1969-12-31T19:00:00|0:00|1", "2|2024-03-01T00:00:00|01:00:00|1"],
        ["JobID|Start|Elapsed|NCPUS", "1|4294967294|0:00|1", f"2|{at(0)}|01:00:00|1"],
    ],
    ids=range(5),
)
def test_a_start_of_0_among_real_dates_is_no_start(slurm, lines):
    instance = slurm(*lines)
    assert [(job.name, job.release, job.work) for job in instance.jobs] == [("2", 0, 3600)]
    assert notes(instance)["dropped jobs that never ran"] == 1


def test_a_log_that_counts_from_its_own_beginning_may_start_at_0(slurm):
    assert [job.work for job in slurm("JobID|Start|End|NCPUS", "1|0|60|1", "2|5|10|1").jobs] == [60, 5]


@pytest.mark.parametrize("second_id", ["72.0", "72_1"])
def test_ids_that_a_spreadsheet_saved_with_decimals_are_refused(slurm, second_id):
    with pytest.raises(InputError, match=r"row 2: the id '71\.0' .* spreadsheet"):
        slurm("JobID,NCPUS,Elapsed", "71.0,8,01:00:00", f"{second_id},8,01:00:00")


def dump_of_a_period():
    """What sacct -S 2024-03-01 returns. The period's own jobs take first fit 3 hours, and need 2."""
    return [
        "JobID|State|Submit|Eligible|Start|End|Elapsed|Timelimit|AllocTRES",
        f"1|COMPLETED|{at(0) - 21 * DAY}|{at(0) - 21 * DAY}|{at(-1)}|{at(1)}|02:00:00|02:00:00|cpu=1",
        f"2|COMPLETED|{at(0) - 9 * DAY}|{at(8)}|{at(8)}|{at(9)}|01:00:00|02:00:00|cpu=64",
        f"3|COMPLETED|{at(8)}|{at(8)}|{at(8)}|{at(9)}|01:00:00|02:00:00|cpu=64",
        f"4|COMPLETED|{at(8)}|{at(8)}|{at(9)}|{at(11)}|02:00:00|02:00:00|cpu=64",
    ]


def test_the_manuals_recipe_gives_the_periods_own_instance(cli, saved, tmp_path, monkeypatch, optimum):
    manual = " ".join(MANUAL.read_text("utf-8").replace("\\\n", "").split())
    assert SACCT_COMMAND.replace("FROM", "2024-03-01").replace("UNTIL", "2024-03-08") in manual
    blocks = list(doc_pages.blocks_of(MANUAL))
    saved(next(block.text for block in blocks if block.file == "site.toml"), "site.toml")
    saved("\n".join(dump_of_a_period()), "sacct.txt")
    command = next(block.text for block in blocks if block.text.startswith("ddcopt import slurm"))
    monkeypatch.chdir(tmp_path)
    assert cli(*command.splitlines()[0].split()[1:]).code == 0
    instance = ddcopt.load("cluster.json")
    assert [(job.name, job.release) for job in instance.jobs] == [("2", 0), ("3", 0), ("4", 0)]
    assert (ddcopt.solve(instance, "ff").makespan, optimum(instance)) == (3 * HOUR, 2 * HOUR)


def test_jobs_from_before_the_period_are_refused_without_a_window(slurm, hosts):
    options = {"site": hosts(8), "flat": True}
    with pytest.raises(InputError, match=r"row 2: the job arrives 21\.0 days .*--window 2024-03-01\.\.,"):
        slurm(*dump_of_a_period(), **options)
    assert len(slurm(*dump_of_a_period(), window="..", **options).jobs) == 4


def test_long_jobs_alone_are_no_sign_of_an_earlier_period(slurm):
    rows = [f"{number}|{at(number)}|{at(number)}|7-00:00:00|1" for number in range(1, 6)]
    assert len(slurm("JobID|Submit|Start|Elapsed|NCPUS", *rows).jobs) == 5
