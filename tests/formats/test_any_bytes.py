"""Whatever a file holds, a reader gives its product or an InputError that names the file."""

import gzip
import io
import json
import re
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ddcopt
from tests.support.cases import CASES
from tests.support.logs import SACCT, SWF
from tests.support.samples import NODES, PODS, PROJECT, SITE, TABLE, VMS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EXAMPLES = 90
FROZEN = CASES / "release-0.1"
TOML = """remote_shares = [0, 1]
[rack]
count = 2
latency = "200 ns"
[rack.host]
cores = 64
memory = "256 GB"
[rack.gpu]
capacity = 2
labels = ["T4"]
within = "rack"
"""
STAMPED = """job;start;end;due;cpu;mem (MiB);hot_share;hot_access;sensitivity
a;13.03.2024 08:00;2024-03-13T09:00;14 March 2024;500m;1,5;20%;0,9;0,1
b;14.03.2024 08:00;2024-03-14 09:30:00;;2;2GiB;;;
"""
OLD_SACCT = """JobName|JobID|NCPUS|ReqMem|NodeList|Start|End|Suspended|TimelimitRaw|Comment|
a|1|4|8Gn|n[1-2]|1709280000|1709283600|00:00:10|60|x|y|
b|1|2|500Mc|n1|1709290000|1709293600|00:00:00|UNLIMITED||
"""


def with_nodes(path):
    (path.parent / "all-pods.csv").write_text(PODS)
    return ddcopt.import_alibaba(path.parent / "all-pods.csv", nodes=path, pooled=True, keep_unfit=True)


READERS = {
    "instance.json": (ddcopt.load, (FROZEN / "instance.json").read_text("utf-8")),
    "result.json": (ddcopt.read_result, (FROZEN / "result.json").read_text("utf-8")),
    "site.toml": (ddcopt.load_datacenter, TOML),
    "project.sm": (ddcopt.formats.read_psplib, PROJECT),
    "table.csv": (lambda path: ddcopt.import_table(path, SITE), TABLE),
    "stamped.csv": (lambda path: ddcopt.import_table(path, SITE, tick=7, slowdown=0.1), STAMPED),
    "pods.csv": (lambda path: ddcopt.import_alibaba(path, SITE), PODS),
    "nodes.csv": (with_nodes, NODES),
    "vmtable.csv": (lambda path: ddcopt.import_azure(path, SITE), VMS),
    "sacct.txt": (lambda path: ddcopt.import_slurm(path, SITE, tick=7), SACCT),
    "old-sacct.txt": (lambda path: ddcopt.import_slurm(path, SITE), OLD_SACCT),
    "log.swf": (ddcopt.import_swf, SWF),
    "project.rcp": (ddcopt.formats.read_psplib, "3 1\n2\n0 0 1 2\n4 2 1 3\n0 0 0\n"),
    "bare.csv": (
        lambda path: ddcopt.import_table(path, SITE, columns={"work": "#2", "cpu": "#3"}),
        "a,1,4\nb,2,8\n",
    ),
}
AWKWARD = [
    *("", " ", "\n", "\0", '"', ",", ";", "-1", "0", "0.0001", "1e999", "1e-999", "1e99999999", "9" * 40),
    *(
        "9" * 5000,
        "nan",
        "inf",
        "null",
        "true",
        "[]",
        "{}",
        "[[1]]",
        '"x"',
        '"\\ud800"',
        "1,234",
        "1.234",
        "²",
        "٣",
    ),
    *(
        "1:30",
        "0001-01-01T00:00+14:00",
        "9999-12-31",
        "31/02/2024",
        "P",
        "1e9 PB",
        "work",
        "cpu",
        "Total",
        "#",
    ),
]
WORD = re.compile(r'("[^"\n]*"|[\w.%:-]+)')


@st.composite
def damaged(draw, text):
    """Noise seldom gets past the parser, so most cases are a good file with a few changes."""
    pieces = WORD.split(text)
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(pieces) // 2 - 1)) * 2 + 1
        pieces[at] = draw(st.sampled_from(AWKWARD) | st.sampled_from(pieces) | st.text(max_size=4))
    content = "".join(pieces).encode()
    return draw(st.just(content) | spliced(content) | spliced(gzip.compress(content, mtime=0)))


@st.composite
def spliced(draw, content):
    at = draw(st.integers(0, len(content)))
    return content[:at] + draw(st.binary(max_size=3)) + content[at + draw(st.sampled_from([0, 1, 9, 9999])) :]


def read_or_refuse(read, path, content):
    path.write_bytes(content)
    try:
        product = read(path)
    except ddcopt.InputError as error:
        assert str(path) in str(error)
        return
    if isinstance(product, ddcopt.Instance | ddcopt.Result):
        product.write(path.parent / "again.json")
        reread = ddcopt.load if isinstance(product, ddcopt.Instance) else ddcopt.read_result
        assert reread(path.parent / "again.json").to_dict() == product.to_dict()


@pytest.mark.parametrize("name", READERS)
def test_the_undamaged_sample_is_read(tmp_path, name):
    read, text = READERS[name]
    (tmp_path / name).write_bytes(text.encode())
    assert isinstance(read(tmp_path / name), ddcopt.Instance | ddcopt.Result | ddcopt.Datacenter)


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=EXAMPLES)
@given(data=st.data())
def test_any_bytes_are_read_or_refused(tmp_path, name, data):
    read, text = READERS[name]
    read_or_refuse(read, tmp_path / name, data.draw(damaged(text) | st.binary(max_size=200)))


@settings(max_examples=EXAMPLES // 3)
@given(data=st.data())
def test_any_workbook_is_read_or_refused(tmp_path, data):
    book, saved, rebuilt = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in (["name", "work", "cpu", "release"], ["a", 1.5, 2, 0], ["b", 60, 4, 7]):
        book.active.append(row)
    book.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(rebuilt, "w") as target:
        for part in source.namelist():
            content = source.read(part)
            target.writestr(part, data.draw(damaged(content.decode())) if "sheet1" in part else content)
    read_or_refuse(READERS["table.csv"][0], tmp_path / "book.xlsx", rebuilt.getvalue())


def places(value):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield value, key
        yield from places(item)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4)


@pytest.mark.parametrize("name", ["instance.json", "result.json"])
@settings(max_examples=EXAMPLES)
@given(data=st.data(), value=JSON)
def test_any_value_anywhere_in_json_is_read_or_refused(tmp_path, name, data, value):
    read, text = READERS[name]
    document = json.loads(text)
    spots = list(places(document))
    container, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    container[key] = value
    read_or_refuse(read, tmp_path / name, json.dumps(document).encode())
