import gzip
from itertools import permutations

import pytest

import ddcopt
from ddcopt import InputError, Job
from ddcopt.problem.logged import logged_figures
from tests.support.logs import SWF
from tests.support.samples import TABLE, notes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

JOBS = (
    Job(
        name="1", work=3600, demand={"cpu": 8, "memory": 16}, estimate=7200, logged_start=10, logged_end=3610
    ),
    Job(
        name="2",
        work=1810,
        demand={"cpu": 16, "memory": 4},
        release=60,
        estimate=1800,
        logged_start=3610,
        logged_end=5420,
    ),
    Job(
        name="3",
        work=0,
        demand={"cpu": 2},
        release=900,
        after=["2"],
        estimate=7200,
        logged_start=5420,
        logged_end=5420,
    ),
)
SAVED_AS = {
    "clean": SWF,
    "gzip": gzip.compress(SWF.encode()),
    "Windows": SWF.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "Latin-1 comment": ("; Installation: Zürich\n" + SWF).encode("latin-1"),
    "prompts": "$ zcat log.swf.gz | head -7\n" + SWF + "$ ",
    "tabs": SWF.replace("  ", "\t"),
    "floats": SWF.replace(" -1", " -1.00").replace("3600", "3600.0"),
    "comments and a 19th field": SWF.replace("-1\n", "-1 7 ; checked\n"),
}


@pytest.fixture
def swf(saved):
    return lambda content, *site, **options: ddcopt.import_swf(saved(content, "log.swf"), *site, **options)


def line(number, submit=0, wait=-1, run=10, cores=1, status=1, preceding=-1, requested=-1, memory=-1):
    times = f"{number} {submit} {wait} {run}"
    return f"{times} {cores} -1 {memory} {requested} -1 -1 {status} 1 1 -1 -1 -1 {preceding} -1\n"


def log(*lines):
    return "; MaxProcs: 4\n" + "".join(lines)


@pytest.mark.parametrize("variant", SAVED_AS)
def test_a_log_as_people_save_it(swf, variant):
    instance = swf(SAVED_AS[variant])
    assert instance.jobs == JOBS and logged_figures(instance).makespan == 5420
    assert [(pool.kind, pool.capacity) for pool in instance.datacenter.pools] == [("cpu", 16)]


def test_the_machine_comes_from_the_header_or_the_option(swf, hosts):
    assert swf("; MaxProcs: -1\n; MaxNodes: 6 (4 2)\n" + line(1)).datacenter.pools[0].capacity == 6
    with pytest.raises(InputError, match="no MaxProcs or MaxNodes; give a --datacenter"):
        swf(line(1))
    wide = line(1, cores=32) + line(2, cores=8)
    assert [(job.workers, job.demand["cpu"]) for job in swf(wide, hosts(2)).jobs] == [(2, 16), (1, 8)]
    assert len(swf(wide, hosts(2), flat=True).jobs) == 2


def test_memory_holds_no_job_up_on_the_headers_machine(swf, optimum):
    assert optimum(swf(log(*(line(number, memory=3 * 2**20 + 1) for number in range(1, 5))))) == 10


def test_unknown_values_are_accounted_for(swf):
    instance = swf(
        log(
            line(1, run=-1, status=5),
            line(2, run=0, cores=-1, requested=2, status=5),
            line(3, run=-1),
            line(4, cores=-1),
            line(5, cores=0, requested=3, status=-1),
            line(6, status=5),
            line(7, cores=5),
        )
    )
    assert [(job.name, job.demand["cpu"]) for job in instance.jobs] == [("5", 3), ("6", 1)]
    assert {text: count for text, count in notes(instance).items() if text.startswith("dropped")} == {
        "dropped jobs that never ran": 2,
        "dropped jobs with no run time": 1,
        "dropped jobs with no count of processors": 1,
        "dropped jobs that fit nowhere": 1,
    }
    assert logged_figures(instance) is None


@pytest.mark.parametrize("order", ["WAB-", "AB-", "A-B", "ABW-", "W-AB", "B-A", "BW-A"])
def test_partial_executions_make_one_job(swf, order):
    lines = {
        "W": line(1, wait=5, run=30),
        "A": line(1, wait=5, run=10, status=2),
        "B": line(1, submit=-1, wait=100, run=20, status=3),
        "-": line(2, submit=1),
    }
    instance = swf(log(*map(lines.get, order)))
    assert [(job.name, job.work) for job in instance.jobs] == [("1", 30), ("2", 10)]
    assert instance.meta["import"]["rows"] == 2
    assert instance.jobs[0].logged_end == 135


def test_a_job_waits_for_its_preceding_job_or_for_that_ones(swf, optimum):
    instance = swf(log(line(1), line(2, run=-1, preceding=1), line(3, preceding=2), line(4, preceding=99)))
    assert [job.after for job in instance.jobs] == [(), ("1",), ()] and optimum(instance) == 20


def test_a_link_that_the_log_refutes_is_dropped_and_counted(swf, optimum):
    lines = [
        line(1, wait=0, run=100),
        line(2, wait=99, run=100, preceding=1),
        line(3, wait=100, run=10, preceding=1),
        line(4, run=-1, preceding=1),  # never ran, and so would hand its link on to job 5
        line(5, wait=50, run=100, preceding=4),
        line(6, run=10, preceding=1),  # its start is unknown
    ]
    for order in (lines, reversed(lines)):
        instance = swf(log(*order))
        assert {job.name: job.after for job in instance.jobs if job.after} == {"3": ("1",), "6": ("1",)}
        refuted = "adjusted jobs that started before their preceding job ended, whose link to it is dropped"
        assert notes(instance)[refuted] == 2
    assert optimum(instance) == 110


def test_no_order_of_lines_changes_the_instance(swf):
    lines = [line(9, cores=4), line(10, cores=3, preceding=9), line(2, wait=0, status=2)]
    lines.append(line(2, submit=-1, wait=5, status=3))
    [jobs] = {swf(log(*order)).jobs for order in permutations(lines)}
    assert [job.name for job in jobs] == ["2", "9", "10"]
    assert {swf(log(*order), jobs=2).jobs for order in permutations(lines)} == {jobs[:2]}


def test_a_job_with_no_requested_time_gets_the_longest_of_the_log(swf):
    assert [job.estimate for job in swf(SWF, window="60..").jobs] == [1800, 7200]
    assert swf(log(line(1))).jobs[0].estimate is None


def test_users_are_kept_only_on_request(swf):
    assert "fields" not in swf(SWF).meta["import"]
    assert swf(SWF, keep_fields="user,Group").meta["import"]["fields"]["2"] == {"user": 4, "group": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (log(line(1), "2 0 -1 10 1\n"), "row 3: has 5 fields"),
        (log(line(1, run="soon")), r"row 2, field 4 \(run time\): 'soon' is not a number"),
        (log(line(1), line(2), line(1)), "row 4: the job number 1 is also in row 2"),
        (log(line(1, preceding=2), line(2, preceding=1)), "after has a cycle"),
        (log(line(1, run=10**14)), "row 2: a duration is above the limit"),
        (TABLE, "has no line of 18 numbers"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_refused(swf, content, message):
    with pytest.raises(InputError, match=message):
        swf(content)


def test_from_a_log_to_a_gap_table_in_two_commands(cli, saved, tmp_path):
    assert cli("import", "swf", saved(SWF, "log.swf"), "--out", tmp_path / "log.json").code == 0
    gaps = ddcopt.compare(tmp_path / "log.json", ["ff", "cpsat"], workers=1)
    assert dict(zip(gaps.method, gaps.makespan, strict=True)) == {"logged": 5420, "ff": 5410, "cpsat": 5410}


def test_the_real_nasa_log(shared):
    jobs = ddcopt.import_swf(shared / "data/swf/NASA-iPSC-1993-3.1-cln.swf.gz").jobs
    assert len(jobs) == 18_239 and sum(job.work * job.demand["cpu"] for job in jobs) == 474_238_015
