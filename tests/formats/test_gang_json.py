"""Gangs in the files of instances and results."""

import json

import jsonschema
import pytest

import ddcopt
from ddcopt import InputError, Result, ScheduledJob, Worker
from tests.support.gangs import GANG_OPTIMA

WORKERS = [
    {"pools": {"cpu": "h0"}, "remote_share": 0},
    {"pools": {"cpu": "h1", "memory": "m"}, "remote_share": 0.5},
]
GANG = {"job": "ring", "start": 0, "end": 5, "workers": WORKERS}
PLAIN = {"job": "etl", "start": 1, "end": 3, "pools": {"cpu": "h0"}, "remote_share": 0}


def saved(tmp_path, document):
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(document))
    return path


def test_each_row_is_written_in_its_own_form_and_keeps_the_schema(tmp_path):
    result = Result(status="feasible", makespan=5, schedule=[GANG, PLAIN])
    result.write(tmp_path / "result.json")
    document = json.loads((tmp_path / "result.json").read_text())
    assert document["schedule"] == [GANG, PLAIN]
    assert ddcopt.read_result(tmp_path / "result.json") == result
    jsonschema.validate(document, Result.model_json_schema())


def test_the_table_has_a_row_for_each_worker():
    frame = Result(status="feasible", schedule=[GANG, PLAIN]).to_frame()
    expected = [["ring", 0, "h0", 0], ["ring", 1, "h1", 0.5], ["etl", 0, "h0", 0]]
    assert frame[["job", "worker", "cpu", "remote_share"]].to_numpy().tolist() == expected
    assert "worker" not in Result(status="feasible", schedule=[PLAIN]).to_frame()
    assert ScheduledJob(**GANG).placements[0] == Worker(pools={"cpu": "h0"})


def test_the_schema_accepts_gangs_and_lists_and_rejects_faults(cli):
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema").out))
    for path in GANG_OPTIMA:
        document = json.loads(path.read_text())
        validator.validate(document)
    for fault in ({"workers": 0}, {"workers": 1.5}, {"share_hosts": "yes"}, {"traffic": -1}):
        assert not validator.is_valid(document | {"jobs": [document["jobs"][0] | fault]})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"workers": 0}, ".workers: must be at least 1, not 0"),
        ({"workers": 2.5}, ".workers: must be a whole number, not 2.5"),
        ({"workers": True}, ".workers: must be a number, not True"),
        ({"workers": 100_001}, ".workers: must be at most 100,000"),
        ({"workers": 2, "demand": {}}, ": several workers need a demand for cpu"),
        ({"share_hosts": "no"}, ".share_hosts: must be true or false"),
        ({"traffic": -1}, ".traffic: must be a finite number of at least 0"),
        ({"cross_rack_slowdown": "30%"}, ".cross_rack_slowdown: must be a number, not '30%'"),
        ({"worker": 2}, ".worker: unknown field; did you mean 'workers'?"),
    ],
)
def test_a_bad_field_of_a_job_is_named(tmp_path, fields, cause):
    job = {"name": "ring", "work": 1, "demand": {"cpu": 1}} | fields
    with pytest.raises(InputError) as error:
        ddcopt.load(saved(tmp_path, {"datacenter": {}, "jobs": [job]}))
    assert f"mine.json: jobs[0] ('ring'){cause}" in str(error.value)


def test_too_many_workers_in_all_are_refused(tmp_path):
    jobs = [
        {"name": f"j{number}", "work": 1, "demand": {"cpu": 1}, "workers": 100_000} for number in range(41)
    ]
    with pytest.raises(InputError, match="4,100,000 workers, past the limit of 4,000,000"):
        ddcopt.load(saved(tmp_path, {"datacenter": {}, "jobs": jobs}))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"pools": {"cpu": "h0"}}, "workers: takes the place of the row's pools"),
        ({"remote_share": 1}, "workers: takes the place of the row's pools"),
        ({"workers": 2}, "workers: must be a list"),
        ({"workers": [WORKERS[0], {}]}, "workers[1].pools: is required"),
        (
            {"workers": [WORKERS[0] | {"remote_shar": 1}]},
            "workers[0].remote_shar: unknown field; did you mean",
        ),
    ],
)
def test_a_bad_field_of_a_row_is_named(tmp_path, fields, cause):
    with pytest.raises(InputError) as error:
        ddcopt.read_result(saved(tmp_path, {"status": "feasible", "schedule": [GANG | fields]}))
    assert f"mine.json: schedule[0] ('ring').{cause}" in str(error.value)
