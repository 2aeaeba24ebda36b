"""The options that all importers share."""

from decimal import Decimal

import pytest

import ddcopt
from ddcopt import InputError
from tests.support.samples import PODS, SITE, VMS, notes

TEN = "name,work,release,cpu,memory\n" + "".join(
    f"j{n},{10 * n + 5},{100 * (9 - n)},1,8\n" for n in range(10)
)


def names(instance):
    return [job.name for job in instance.jobs]


def test_a_window_includes_its_start_and_not_its_end(table):
    instance = table(TEN, window="200..400")
    assert [(job.name, job.release) for job in instance.jobs] == [("j6", 100), ("j7", 0)]
    assert notes(instance)["dropped rows that arrive outside --window"] == 8
    assert names(table(TEN, window="13min..")) == names(table(TEN, window=(780, None))) == ["j0", "j1"]


def test_a_window_is_on_the_files_clock(timetable):
    text = "name,work,release\na,1,2024-03-01 07:00\nb,1,2024-03-01 09:00\n"
    assert names(timetable(text, window="2024-03-01T08:00..")) == ["b"]
    with pytest.raises(InputError, match="its times are timestamps, and those of --window are numbers"):
        timetable(text, window="0..")


def test_jobs_takes_the_first_to_arrive(table):
    assert names(table(TEN, jobs=2)) == ["j8", "j9"]
    assert "adjusted --jobs asks for 11 jobs, and there are 10" in notes(table(TEN, jobs=11))


def test_a_sample_follows_from_the_seed_whatever_the_order_of_rows(table):
    header, *rows = TEN.splitlines()
    drawn = names(table(TEN, sample=4, seed=1))
    assert len(drawn) == 4 and drawn != names(table(TEN, sample=4, seed=2))
    assert drawn == sorted(names(table("\n".join([header, *reversed(rows)]), sample=4, seed=1)))


def test_long_jobs_are_dropped_or_clipped(table):
    assert [job.work for job in table(TEN, max_duration=15).jobs] == [5, 15]
    clipped = table(TEN, max_duration=15, clip=True)
    assert [job.work for job in clipped.jobs] == [5] + [15] * 9
    assert notes(clipped)["adjusted jobs cut short at --max-duration"] == 8


def test_batch_releases_all_at_0(table):
    assert {job.release for job in table(TEN, batch=True).jobs} == {0}


def test_a_tables_own_clock_is_kept_unless_rebased(timetable):
    text = "work,release,due\n5,1000,1010\n"
    assert timetable(text).jobs[0].release == 1000
    assert [(job.release, job.due) for job in timetable(text, rebase=True).jobs] == [(0, 10)]


def test_a_longer_tick_scales_all_times_and_reports_its_rounding(timetable):
    instance = timetable("work,release,due,sensitivity\n100,61,200,6\n", tick="1min")
    [job] = instance.jobs
    assert (instance.tick, job.release) == (60, 2)
    assert [str(time) for time in (job.work, job.due, job.sensitivity)] == ["1.667", "3.333", "0.1"]
    assert sum(line.startswith("rounded") for line in notes(instance)) == 3


def test_what_a_trace_lacks_is_filled_in_and_what_it_has_is_kept(table):
    text = (
        "work,cpu,memory,sensitivity,max_latency,bandwidth.memory\n200,1,8,,,\n200,1,8,1,900,3\n200,1,,,,\n"
    )
    instance = table(text, slowdown="10%", max_latency=250, bandwidth={"memory": 2})
    assert [(job.sensitivity, job.max_latency, job.bandwidth) for job in instance.jobs] == [
        (Decimal("0.2"), 250, {"memory": 16}),
        (1, 900, {"memory": 3}),
        (0, None, {}),
    ]
    recorded = instance.meta["import"]["options"]
    assert recorded == {"slowdown": "10%", "max_latency": 250, "bandwidth": {"memory": 2}}


def test_a_range_of_slowdowns(table):
    shares = {job.sensitivity * 100 / job.work for job in table(TEN, slowdown="0.1..0.3").jobs}
    assert len(shares) > 5 and all(Decimal("0.1") <= share <= Decimal("0.3") for share in shares)


def test_a_job_that_fits_nowhere_is_named(table):
    text = "name,work,cpu,after\nhuge,1,65,\nnext,1,1,huge\n"
    with pytest.warns(UserWarning, match="job huge needs 65 cpu; the largest cpu pool has 64"):
        dropped, kept = table(text), table(text, keep_unfit=True)
    assert [(job.name, job.after) for job in dropped.jobs] == [("next", ())]
    assert notes(dropped)["adjusted jobs that no longer wait for a dropped job"] == 1
    assert list(kept.meta["import"]["unfit"]) == ["huge"]
    assert ddcopt.solve(kept, "ff").status == "infeasible"


def test_a_kind_that_the_data_centre_lacks_names_the_way_out(saved):
    with pytest.raises(InputError, match="--column storage= ignores"):
        ddcopt.import_table(saved("work,cpu,storage\n1,1,1"), "cxl")
    assert ddcopt.import_table(saved("work,cpu,storage\n1,1,1"), "cxl", columns={"storage": ""}).jobs


@pytest.mark.parametrize(
    ("reader", "content"), [("table", TEN), ("alibaba", PODS), ("azure", VMS)], ids=range(3)
)
def test_every_import_command_takes_them(cli, saved, tmp_path, reader, content):
    ddcopt.Instance(datacenter=SITE).write(site := tmp_path / "site.json")
    options = (
        "--window 0..1h --sample 2 --seed 3 --tick 10 --slowdown 5% --bandwidth memory=1 --batch --name x"
    )
    out = tmp_path / "out.json"
    assert (
        cli("import", reader, saved(content), "--datacenter", site, "--out", out, *options.split()).code == 0
    )
    instance = ddcopt.load(out)
    assert (instance.name, instance.tick, len(instance.jobs)) == ("x", 10, 2)
    assert all(job.sensitivity and job.bandwidth and not job.release for job in instance.jobs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobs": 0}, "--jobs must be at least 1"),
        ({"jobs": 1, "sample": 1}, "give one of them"),
        ({"clip": True}, "needs --max-duration"),
        ({"tick": 0}, "--tick"),
        ({"window": "5"}, "FROM..UNTIL"),
        ({"window": "5..5"}, "must end after it starts"),
        ({"window": "1d..2d"}, "none of its 10 rows is left"),
        ({"slowdown": "0.3..0.1"}, "LOW..HIGH"),
        ({"bandwidth": {"tape": 1}}, "has no tape pool"),
        ({"windwo": "1..2"}, "did you mean 'window'"),
    ],
)
def test_a_wrong_option_is_named(table, options, message):
    with pytest.raises(InputError, match=message):
        table(TEN, **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_loss_of_load_is_given_in_core_hours(table):
    instance = table("work,cpu\n10h,50\n1h,75\n1h,25\n", max_duration="1h")
    shares = {note["what"]: note.get("core_hour_share") for note in instance.meta["import"]["notes"]}
    assert shares["jobs that run longer than --max-duration"] == pytest.approx(5 / 6)
    assert shares["jobs that fit nowhere"] == 0.75  # of what --max-duration left
    assert instance.meta["import"]["core_hours"] == {"read": 600, "kept": 25, "unfit_share": 0.75}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_job_that_fits_vouches_only_for_those_with_less_memory(table):
    instance = table("name,work,cpu,memory\na,1,1,4000\nb,1,1,9000\nc,1,1,8\nd,1,65,8\ne,1,1,4096\n")
    assert names(instance) == ["a", "c", "e"]


def test_flat_keeps_the_totals_and_the_nearest_latency(saved):
    instance = ddcopt.import_table(saved("work,cpu,memory,gpu\n1,1000,4000,100"), "cxl", flat=True)
    host, memory, gpus = instance.datacenter.pools
    assert (host.capacity, host.local_memory, host.speed) == (1024, 4096, Decimal("1.0625"))
    assert (memory.capacity, memory.latency, gpus.capacity) == (3072, 190, 128)
    assert ddcopt.solve(instance, "ff").makespan == 1
