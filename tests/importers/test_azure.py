import gzip
import tracemalloc

import pytest

import ddcopt
from ddcopt import InputError, Job
from tests.support.samples import PODS, SITE, VMS, notes

HEADER = "vmid,subscription,deployment,created,deleted,max cpu,avg cpu,p95 cpu,category,cores,memory\n"
SAVED_AS = {
    "raw": VMS,
    "gzip": gzip.compress(VMS.encode()),
    "header": HEADER + VMS,
    "Windows": VMS.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "decimal commas": VMS.replace(",", ";").replace(".", ","),
}


@pytest.mark.parametrize("variant", SAVED_AS)
def test_both_versions_are_read_as_azure_reads_them(saved, variant):
    instance = ddcopt.import_azure(saved(SAVED_AS[variant]), SITE)
    assert instance.jobs == (
        Job(name="vm/a+1", work=2591700, demand={"cpu": 1, "memory": 1.75}),
        Job(name="vm/c+3", work=3600, demand={"cpu": 30, "memory": 70}, release=600),
        Job(name="vm/b+2", work=300, demand={"cpu": 8, "memory": 56}, release=900),
    )
    assert {
        "assumed VMs whose cores >24 is read as 30": 1,
        "assumed VMs whose memory >64 is read as 70": 1,
        "adjusted VMs that live under 300 s, the trace's resolution, given 300 s": 1,
    }.items() <= notes(instance).items()


def vm(name, created, deleted):
    return f"{name},sub,dep,{created},{deleted},1,1,1,Unkown,1,2\n"


def test_each_drop_and_adjustment_is_counted(saved):
    with pytest.warns(UserWarning, match="rows with no end: 1"):
        instance = ddcopt.import_azure(saved(vm("a", -300, 600) + vm("b", 0, "") + vm("c", 600, 300)), SITE)
    assert [(job.release, job.work) for job in instance.jobs] == [(0, 900)]
    assert [line for line, count in notes(instance).items() if count == 1] == [
        "dropped rows with no end",
        "dropped rows that end before they start",
        "adjusted jobs that arrive before time 0 (time 0 moves back to the first)",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VMS + vm("d", "soon", 5), r"row 4, column 4 \(created\): 'soon'"),
        (VMS + "d,sub,dep,0,3", "row 4: has 5 cells"),
        (VMS + vm("Total", 1500, 2596800), "row of totals"),
        (gzip.compress(VMS.encode(), mtime=0)[:-9], "cut short"),
        (HEADER.replace("cores,memory", "memory,cores") + VMS, "column 10 should be cores"),
        (PODS, "is not Azure's vmtable.csv"),
    ],
    ids=range(6),
)
def test_a_damaged_or_other_file_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        ddcopt.import_azure(saved(content), SITE)


@pytest.mark.parametrize("part", [{"window": "0..20"}, {"jobs": 20}, {"sample": 20}], ids=str)
def test_memory_follows_the_part_taken_and_not_the_file(saved, part):
    def peak(rows):
        path = saved("".join(vm(f"{n:064}", n, n + 600) for n in range(rows)))
        tracemalloc.start()
        try:
            assert len(ddcopt.import_azure(path, SITE, **part).jobs) == 20
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(20)  # imports and caches
    assert peak(5000) < peak(500) + 100_000  # holding the other rows would take 2 MB


def test_the_real_rows(shared):
    assert len(ddcopt.import_azure(shared / "data/azure/vmtable_head.csv", "cxl").jobs) == 10
