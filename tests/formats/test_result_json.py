import json

import pytest

import ddcopt
from ddcopt import InputError
from tests.support.cases import CASES, two_jobs

# Written by release 0.1. Never regenerate these files: every later release must open them.
FROZEN = CASES / "release-0.1"


def test_the_files_of_release_0_1_open_and_pass_the_check():
    instance, result = ddcopt.load(FROZEN / "instance.json"), ddcopt.read_result(FROZEN / "result.json")
    assert result.digest == instance.digest
    assert (result.status, result.makespan) == ("optimal", 21)
    assert ddcopt.check(instance, result) == []


def test_a_certificate_of_release_0_1_still_proves_its_bound():
    result = ddcopt.read_result(FROZEN / "packed-result.json")
    assert result.certificate["bound"] == result.makespan == 21
    assert ddcopt.check(FROZEN / "packed.json", result) == []


def test_the_frozen_instance_uses_every_field_of_its_release():
    instance = ddcopt.load(FROZEN / "instance.json")
    site = instance.datacenter
    for parts, count in ((instance.jobs, 12), (site.pools, 12), (site.switches, 7), ([site], 3)):
        assert len({field for part in parts for field in part.model_fields_set}) == count


def test_a_result_is_written_and_read_without_loss(tmp_path):
    result = ddcopt.solve(two_jobs(), "ff")
    result.write(tmp_path / "r.json")
    assert ddcopt.read_result(tmp_path / "r.json").to_dict() == result.to_dict()
    assert list(result.to_frame()) == ["job", "start", "end", "remote_share", "cpu", "memory"]


def read_changed(folder, **fields):
    document = json.loads((FROZEN / "result.json").read_bytes())
    (folder / "r.json").write_text(json.dumps(document | fields))
    return ddcopt.read_result(folder / "r.json")


def test_unknown_top_level_fields_are_ignored(tmp_path):
    assert read_changed(tmp_path, added_later={"a": 1}).makespan == 21


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": "ddcopt-result/2"}, "upgrade"),
        ({"format": "ddcopt/1"}, "must be 'ddcopt-result/1'"),
        ({"status": "good"}, "status"),
        ({"makespan": 1.5}, "makespan: must be a whole number"),
        ({"seconds": float("nan")}, "seconds"),
        ({"schedule": [{"job": "a", "start": -1, "end": 1}]}, r"schedule\[0\] \('a'\).start"),
    ],
)
def test_a_bad_result_names_its_fault(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        read_changed(tmp_path, **fields)
