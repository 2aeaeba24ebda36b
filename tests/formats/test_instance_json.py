import copy
import gzip
import json
from decimal import Decimal

import jsonschema
import pytest

import ddcopt
from ddcopt import InputError, RoundingWarning
from tests.support.cases import CASES, TINY, two_jobs
from tests.support.random_instances import random_instance

DOCUMENT = json.loads(json.dumps(two_jobs().to_dict(), default=float))
JOB, HOST, CXL = ("jobs", 0), ("datacenter", "pools", 0), ("datacenter", "pools", 1)
RACK = ("datacenter", "switches", 0)


def changed(place, **fields):
    document = part = copy.deepcopy(DOCUMENT)
    for step in place:
        part = part[step]
    part.update(fields)
    return document


@pytest.fixture
def load(tmp_path):
    def run(content):
        path = tmp_path / "mine.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return ddcopt.load(path)

    return run


def test_writing_and_reading_loses_nothing(tmp_path):
    for instance in [*map(random_instance, range(60)), *(ddcopt.load(CASES / name) for name in TINY)]:
        instance.write(tmp_path / "a.json")
        again = ddcopt.load(tmp_path / "a.json")
        again.write(tmp_path / "b.json")
        assert again == instance and again.digest == instance.digest
        assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


def test_digits_beyond_a_float_and_any_meta_are_kept(load, tmp_path):
    long = "0.12345678901234567890123456789012345"
    meta = f'{{"x": [{long}, 1e400, {10**30}, null, false, {{}}, [{{"a": 1}}, 2]], "é": "\\ud800\\n"}}'
    text = f'{{"meta": {meta}, "datacenter": {{}}, "jobs": [{{"name": "a", "work": {long}}}]}}'
    load(text.encode()).write(tmp_path / "out.json")
    written = json.loads((tmp_path / "out.json").read_bytes(), parse_float=Decimal)
    assert written["jobs"][0]["work"] == Decimal(long)
    assert written["meta"] == json.loads(meta, parse_float=Decimal)
    assert written["name"] == "mine"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads_the_same(load, encoding):
    document = changed(JOB, name="Zoë's 訓練")
    text = json.dumps(document, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert load(text.encode(encoding)) == load(document)
    assert load(document).jobs[0].name == "Zoë's 訓練"


def test_a_file_name_that_is_not_unicode_still_names_the_instance(tmp_path):
    (tmp_path / "caf\udce9.json").write_text('{"datacenter": {}}')
    assert ddcopt.load(tmp_path / "caf\udce9.json").name == "caf\ufffd"


def test_a_gzipped_file_loads_the_same(load):
    assert load(gzip.compress(json.dumps(DOCUMENT).encode())) == two_jobs()


def test_all_that_is_rounded_gives_one_warning(load):
    jobs = [{"name": f"j{n}", "work": 1, "demand": {"cpu": 0.0001}} for n in range(5)]
    with pytest.warns(RoundingWarning, match="job 'j0'.*up to 0.001, and 4 more") as caught:
        load(DOCUMENT | {"jobs": jobs})
    assert len(caught) == 1


INVALID = [
    (JOB, {"max_latncy": 1}, "jobs[0] ('train').max_latncy: unknown field; did you mean 'max_latency'?"),
    (JOB, {"cpu": 1}, "cpu: belongs inside demand"),
    (JOB, {"parts": []}, "parts: is reserved"),
    (JOB, {"name": "etl"}, "'etl' is used twice"),
    (JOB, {"after": ["elt"]}, "unknown job 'elt'; did you mean 'etl'?"),
    (JOB, {"after": ["train"]}, "after has a cycle: 'train' -> 'train'"),
    (JOB, {"after": "etl"}, "after: must be a list"),
    (JOB, {"work": -1}, "work: must be a finite number of at least 0, not -1"),
    (JOB, {"work": float("nan")}, "not NaN"),
    (JOB, {"work": float("inf")}, "not Infinity"),
    (JOB, {"work": "5"}, "work: must be a number, not '5'"),
    (JOB, {"work": True}, "work: must be a number, not True"),
    (JOB, {"work": 10**12 + 1}, "must be at most 1,000,000,000,000"),
    (JOB, {"release": 0.5}, "release: must be a whole number"),
    (JOB, {"demand": {"cpu": 10**9 + 1}}, "demand.cpu: must be at most 1,000,000,000"),
    (JOB, {"demand": {"memory": 1}}, "memory needs a demand for cpu"),
    (JOB, {"demand": {"gpu": 1}, "bandwidth": {"gpu": 1}}, "bandwidth needs a demand for cpu"),
    (JOB, {"bandwidth": {"cpu": 1}}, "bandwidth.cpu has no meaning"),
    (JOB, {"bandwidth": {"storage": 1}}, "which the job does not demand"),
    (JOB, {"requires": {"gpu": ["a"]}}, "which the job does not demand"),
    (JOB, {"requires": {"cpu": []}}, "lists no label"),
    (JOB, {"hot_share": 0.5}, "both or neither"),
    (JOB, {"hot_share": 1, "hot_access": 1}, "strictly between 0 and 1"),
    (JOB, {"hot_share": 0.5, "hot_access": 0.4}, "at least hot_share"),
    (HOST, {"name": "rack0"}, "'rack0' is used twice"),
    (HOST, {"parent": "rack1"}, "unknown parent 'rack1'; did you mean 'rack0'?"),
    (HOST, {"parent": "cxl"}, "'cxl' is a pool"),
    (HOST, {"speed": 0}, "speed: must be above 0"),
    (HOST, {"bandwidth": 0}, "bandwidth: must be above 0"),
    (HOST, {"background": 257}, "above the bandwidth"),
    (HOST, {"bandwidth": None, "background": 1}, "background needs a bandwidth"),
    (HOST, {"latency": 1}, "latency belongs on a memory pool"),
    (HOST, {"within": "rack0"}, "within does not apply to a cpu pool"),
    (HOST, {"level": "rack"}, "level: belongs on a switch"),
    (CXL, {"speed": 1}, "speed belongs on a cpu pool"),
    (CXL, {"within": "host"}, "is not a switch above it"),
    (CXL, {"parent": None, "bandwidth": None}, "a memory pool needs a parent"),
    (RACK, {"bandwidth": 1}, "a node without a parent has none"),
    (RACK, {"parent": "rack0"}, "parent has a cycle"),
    (RACK, {"capacity": 1}, "capacity: belongs on a pool"),
    (("datacenter",), {"remote_shares": []}, "remote_shares: must list at least one"),
    (("datacenter",), {"remote_shares": [1.5]}, "remote_shares[0]: must be at most 1"),
    ((), {"tick": 0}, "tick: must be above 0"),
    ((), {"format": "ddcopt/2"}, "for a newer one such as 'ddcopt/2', upgrade it"),
]


@pytest.mark.parametrize(("place", "fields", "message"), INVALID, ids=[case[2] for case in INVALID])
def test_invalid_input_is_named_by_file_place_and_cause(load, place, fields, message):
    with pytest.raises(InputError, match=r"mine\.json: ") as error:
        load(changed(place, **fields))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"jobs": [{"name": "a", "work": 1, "work": 2}]}', "'work' is repeated in the object named 'a'"),
        (b'{\n"jobs": [],\n}', r"line \d, column \d+: not JSON"),
        (b"", "not JSON"),
        (b"[]", "must be a JSON object"),
        (b"{}", "datacenter: is required"),
        (b'{"name": "\x81"}', "is not text in UTF-8"),
        (b'{"tick": 1e99999999999999999999}', "exponent"),
        (gzip.compress(b"{}", mtime=0)[:-5], "cut short"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_several_faults_are_reported_at_once(load):
    with pytest.raises(InputError) as error:
        load(DOCUMENT | {"jobs": [{"name": f"j{n}"} for n in range(25)]})
    lines = str(error.value).splitlines()
    assert lines[9].endswith("jobs[9] ('j9').work: is required") and lines[10:] == ["and 15 more"]


def test_a_table_given_as_an_instance_gets_the_import_command(cli, tmp_path):
    (tmp_path / "jobs.csv").write_text("name,work\na,1\n")
    code, _, err = cli("solve", tmp_path / "jobs.csv")
    assert code == 2 and "ddcopt import table" in err


def test_the_schema_accepts_instances_and_rejects_faults(cli):
    schema = json.loads(cli("schema").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in [*(CASES / name for name in TINY), CASES / "release-0.1" / "instance.json"]:
        validator.validate(json.loads(path.read_bytes()))
    faults = [(JOB, {"work": -1}), (JOB, {"work": "5"}), (JOB, {"wrk": 1}), (JOB, {"release": 0.5})]
    for place, fields in [*faults, (HOST, {"speed": 0}), ((), {"format": "ddcopt/2"})]:
        assert not validator.is_valid(changed(place, **fields)), fields
