"""Refusals past the limits. benchmarks/loading.py times them at full size."""

import gzip
import json

import pytest

import ddcopt
from ddcopt import Datacenter, InputError, Instance, Job
from ddcopt.formats.reading import read_bytes
from ddcopt.problem import limits
from tests.support.samples import SITE, VMS


def test_the_limits_lie_above_what_users_bring():
    assert limits.MAX_JOBS > 10**6 and limits.MAX_POOLS > 10**5


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)  # sparse: it takes no disk space
    readers = (ddcopt.load, ddcopt.read_result, ddcopt.load_datacenter, ddcopt.formats.read_psplib)
    for read in (*readers, lambda path: ddcopt.import_table(path, SITE)):
        with pytest.raises(InputError, match="larger than the limit"):
            read(tmp_path / "large")
    with pytest.raises(InputError, match="a line has over"):
        ddcopt.import_azure(tmp_path / "large", SITE)


def test_a_gzipped_file_counts_with_its_unpacked_size(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b" " * 5000))
    assert len(read_bytes(tmp_path / "a.gz", 5000)) == 5000
    with pytest.raises(InputError, match="larger than the limit of 4,999"):
        read_bytes(tmp_path / "a.gz", 4999)


@pytest.mark.parametrize(
    ("item", "count", "message"),
    [
        (b'{"work":1},', limits.MAX_JOBS + 1, "2,000,001 jobs, past the limit"),
        (b'{"capacity":1},', limits.MAX_POOLS + 1, "200,001 pools, past the limit"),
        (b"[", 10**6, "nested more than 64 deep"),
    ],
)
def test_too_much_json_is_refused_before_it_is_built(tmp_path, item, count, message):
    (tmp_path / "a.json").write_bytes(b"[" + item * count)
    with pytest.raises(InputError, match=message):
        ddcopt.load(tmp_path / "a.json")


def test_too_many_jobs_are_refused_in_python_too():
    with pytest.raises(InputError, match="past the limit"):
        Instance(datacenter=SITE, jobs=[Job(name="a", work=1)] * (limits.MAX_JOBS + 1))


def test_the_limit_on_tree_depth_is_exact():
    def chain(depth):
        switches = [{"name": f"s{n}", "parent": f"s{n - 1}" if n else None} for n in range(depth)]
        return Datacenter(
            switches=switches, pools=[{"name": "p", "kind": "cpu", "capacity": 1, "parent": f"s{depth - 1}"}]
        )

    deepest = Instance(datacenter=chain(32), jobs=[Job(name="a", work=3, demand={"cpu": 1})])
    assert ddcopt.solve(deepest, "ff").makespan == 3
    with pytest.raises(InputError, match="more than 32 switches deep"):
        chain(33)


def test_the_limit_on_nesting_holds_for_meta(tmp_path):
    def load(depth):
        (tmp_path / "a.json").write_text(f'{{"datacenter": {{}}, "meta": {"[" * depth}1{"]" * depth}}}')
        return ddcopt.load(tmp_path / "a.json")

    assert json.dumps(load(64).meta).count("[") == 64
    with pytest.raises(InputError, match="nested more than 64 deep"):
        load(65)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"work\n" + b"1\n" * limits.MAX_TABLE_ROWS, "more than 2,000,100 rows"),
        (b"work\n1" + b",1" * limits.MAX_TABLE_COLUMNS, "more than 16,384 cells"),
    ],
    ids=["rows", "columns"],
)
def test_too_large_a_table_is_refused(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        ddcopt.import_table(tmp_path / "a.csv", SITE, delimiter=",")


def test_a_whole_azure_trace_is_refused_by_its_count_of_lines(tmp_path):
    (tmp_path / "vmtable.csv.gz").write_bytes(gzip.compress(b"never parsed\n" * 2_013_767, 1))
    with pytest.raises(InputError, match="past the limit; take a part with --window"):
        ddcopt.import_azure(tmp_path / "vmtable.csv.gz", SITE)


def test_too_long_a_trace_names_the_options_that_take_a_part(tmp_path, monkeypatch):
    monkeypatch.setattr("ddcopt.importers.assembly.MAX_JOBS", 2)
    (tmp_path / "vmtable.csv").write_text(VMS)
    assert len(ddcopt.import_azure(tmp_path / "vmtable.csv", SITE, jobs=2).jobs) == 2
    with pytest.raises(InputError, match="past the limit; take a part with --window"):
        ddcopt.import_azure(tmp_path / "vmtable.csv", SITE)
