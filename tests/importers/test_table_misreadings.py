"""Tables that are easy to read wrongly without any error."""

import io
import random
from decimal import Decimal

import openpyxl
import pytest

import ddcopt
from ddcopt import InputError
from tests.support.logs import SACCT, SWF
from tests.support.samples import notes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BY_POSITION = {"name": "#1", "cpu": "#2", "work": "#3"}
SIX = "a,1,10\ntask,4,20\nc,3,30\nd,2,40\ne,5,3\ncpu,6,60\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (SACCT.replace('"', ""), {}),
        (SACCT.replace('"', ""), {"columns": {"name": "JobID"}}),
        ("JobID|NCPUS|Elapsed\n71|8|01:00:00\n71.0|8|01:00:00", {}),
        ("JobID,NCPUS,Elapsed\n71_1,8,01:00:00\n71_1.batch,8,01:00:00", {"columns": {"name": ""}}),
        ("71|8|01:00:00\n71.0|8|01:00:00", {"columns": BY_POSITION}),
        ("71|8|01:00:00\n71.extern|8|01:00:00", {}),
        ("JobID|NCPUS|Elapsed|State\n71|8|00:00:00|PENDING", {}),
        ("JobID|AllocCPUS|Elapsed\n71|8|01:00:00", {}),
        ("JobID|NCPUS|Elapsed\n71|8|4:00", {}),
        ("JobID      NCPUS    Elapsed\n------ -------- ----------\n71         8   01:00:00", {}),
    ],
    ids=range(10),
)
def test_a_slurm_dump_names_its_importer(table, content, options):
    with pytest.raises(InputError, match="`ddcopt import slurm`"):
        table(content, **options)


def test_what_only_resembles_a_slurm_dump_is_read(table):
    assert len(table("JobID|NCPUS|Elapsed\n71|8|01:00:00\n72|8|1-00:00:00").jobs) == 2
    assert len(table("JobID,cpu,work\n1,8,10\n1.1,8,10").jobs) == 2


@pytest.mark.parametrize("options", [{}, {"delimiter": "space", "columns": {"work": "#4", "cpu": "#5"}}])
@pytest.mark.parametrize("content", [SWF, SWF.rpartition(";")[2]], ids=["header", "bare"])
def test_an_swf_log_names_its_importer(table, content, options):
    with pytest.raises(InputError, match="`ddcopt import swf`"):
        table(content, **options)


@pytest.mark.parametrize("top", ["", "who,how many,how long\n", "March\n\n", "March\nid,n,t\n", "0,1,2\n"])
@pytest.mark.parametrize("delimiter", ",;")
def test_columns_by_position_lose_no_row(table, top, delimiter):
    jobs = table((top + SIX).replace(",", delimiter), columns=BY_POSITION).jobs
    assert [job.demand["cpu"] for job in jobs] == [1, 4, 3, 2, 5, 6]


def test_a_cell_that_reads_like_a_position_is_no_header(table):
    assert (
        len(table("who,n,work\n" + SIX.replace("task", "b").replace("cpu", "f"), columns={"cpu": "#2"}).jobs)
        == 6
    )
    assert len(table("1,2\n3,4\n", columns={"work": "#1", "cpu": "#2"}).jobs) == 2


@pytest.mark.parametrize("work", ["90 min", "1h30m", "1:30:00", "PT90M", "5.4e3"])
def test_a_first_row_is_data_in_any_spelling(timetable, work):
    assert [job.work for job in timetable(f"a,{work}\nb,1", columns={"work": "#2"}).jobs] == [5400, 1]


def test_a_bad_first_row_is_reported_and_the_header_can_be_named(table):
    with pytest.raises(InputError, match="row 1, column '#3': 'soon'"):
        table("z,1,soon\n" + SIX, columns=BY_POSITION)
    assert len(table("2022,2023,2024\n" + SIX, columns=BY_POSITION, header_row=1).jobs) == 6
    assert len(table("0,1,2\n" + SIX, columns=BY_POSITION, header_row=0).jobs) == 7


def test_a_small_m_is_never_mega(table, saved):
    jobs = table("work,cpu,memory\n1,500m,858993459200m\n1,1,512M\n1,1,512mb").jobs
    assert [job.demand["memory"] for job in jobs] == [Decimal("0.8"), 0.5, 0.5]
    for text, units in (("512m", {}), ("512", {"memory": "m"})):
        with pytest.raises(InputError, match="write M for megabytes"):
            table(f"work,cpu,memory\n1,1,{text}", units=units)
    with pytest.raises(InputError, match="write M for megabytes"):
        ddcopt.load_datacenter(saved('[host]\ncores = 1\nmemory = "512m"', "site.toml"))


def test_any_column_takes_a_plain_factor(table):
    units = {"cpu": "0.01", "memory": "4KiB", "work": 300, "release": "100ms", "sensitivity": "1e-3"}
    [job] = table("work,cpu,memory,release,sensitivity\n2,250,262144,50,7", units=units).jobs
    assert (job.work, job.demand, job.release) == (600, {"cpu": 2.5, "memory": 1}, 5)
    assert job.sensitivity == Decimal("0.007")
    for factor in ("0", "-1", "1e999", "0.01x"):
        with pytest.raises(InputError, match=f"--unit cpu={factor}"):
            table("work,cpu\n1,1", units={"cpu": factor})


@pytest.mark.parametrize(
    ("train", "options"),
    [
        ("9000,1,0", {"max_duration": "1h"}),
        ("1,99,0", {}),
        ("soon,1,0", {"skip_bad_rows": True}),
        ("1,1,50", {"window": "0..10"}),
        ("1,1,50", {"jobs": 2}),
    ],
)
def test_a_dropped_job_does_not_cut_its_chain(table, optimum, train, options):
    text = f"name,work,cpu,release,after\nfetch,100,1,0,\ntrain,{train},fetch\npublish,100,1,0,train"
    instance = table(text, **options)
    assert instance.jobs[1].after == ("fetch",) and optimum(instance) == 200
    assert notes(instance)["adjusted jobs that wait for a dropped job's predecessors instead"] == 1


@pytest.mark.parametrize("seed", range(10))
def test_a_sample_keeps_exactly_the_order_among_its_jobs(timetable, seed):
    def ancestors(after):
        found = {}
        for name, earlier in after.items():
            found[name] = set(earlier).union(*(found[other] for other in earlier))
        return found

    rng = random.Random(seed)
    after = {f"j{n}": [f"j{m}" for m in range(n) if rng.random() < 0.15] for n in range(25)}
    text = "name,work,after\n" + "".join(f"{name},1,{';'.join(earlier)}\n" for name, earlier in after.items())
    kept = {job.name: job.after for job in timetable(text, sample=10, seed=seed).jobs}
    assert ancestors(kept) == {name: ancestors(after)[name] & kept.keys() for name in kept}


def test_a_long_chain_of_dropped_jobs_and_the_limit_on_what_they_hand_on(timetable, monkeypatch):
    rows = "".join(f"j{n},9,j{n - 1}\n" for n in range(1, 3000))
    assert timetable(f"name,work,after\nj0,1,\n{rows}last,1,j2999", max_duration=5).jobs[1].after == ("j0",)
    monkeypatch.setattr("ddcopt.importers.assembly.MAX_INHERITED_PREDECESSORS", 3)
    with pytest.raises(InputError, match="more than 3 predecessors, past the limit"):
        timetable("name,work,after\na,1,\nb,1,\nwall,9,a;b\nc,1,wall\nd,1,wall", max_duration=5)


@pytest.mark.parametrize(
    ("values", "number_format"), [((0.2, 0.8), "0%"), ((20, 80), '0"%"'), ((20, 80), "0")]
)
def test_a_percentage_is_divided_by_100_once(timetable, values, number_format):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["work", "hot_share (%)", "hot_access (%)"])
    book.active.append([1, *values])
    book.active["B2"].number_format = book.active["C2"].number_format = number_format
    book.save(content)
    [job] = timetable(content.getvalue()).jobs
    assert (job.hot_share, job.hot_access) == (Decimal("0.2"), Decimal("0.8"))
    assert timetable("work,hot_share (%),hot_access (%)\n1,20%,80%").jobs == (job,)
