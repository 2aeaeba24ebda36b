import pytest

import ddcopt


def test_the_command_writes_what_the_function_makes(cli, tmp_path):
    out = tmp_path / "a.json"
    options = "--jobs 30 --seed 4 --batch --rack-type 2 --request B --set latency-limits=100,400"
    outcome = cli("generate", "dredbox", *options.split(), "--set", "sensitivities=.001", "--out", out)
    same = {"rack_type": 2, "request": "b", "latency_limits": [100, 400], "sensitivities": 0.001}
    assert ddcopt.load(out) == ddcopt.generate("dredbox", jobs=30, seed=4, batch=True, **same)
    assert outcome.code == 0 and "30 jobs" in outcome.out and "load 2." in outcome.out


def test_jobs_go_on_the_data_centre_of_a_file(cli, tmp_path):
    site, out = tmp_path / "site.json", tmp_path / "a.json"
    ddcopt.generate("cxl", racks=1, jobs=0).write(site)
    assert cli("generate", "cxl", "--jobs", 5, "--datacenter", site, "--out", out).code == 0
    assert ddcopt.load(out).digest == ddcopt.generate("cxl", racks=1, jobs=5).digest


def test_parameters_are_listed(cli):
    assert "Ports of a box's switch" in cli("generate", "risa", "--parameters").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--set racks", "must be NAME=VALUE"),
        ("--racks 2 --set racks=3", "given twice"),
        ("--set units=many", "units: must be a number, not 'many'"),
        ("--workload ai", "risa has no parameter 'workload'"),
    ],
)
def test_bad_options_write_nothing(cli, tmp_path, options, message):
    outcome = cli("generate", "risa", *options.split(), "--out", tmp_path / "a.json")
    assert outcome.code == 2 and message in outcome.err
    assert not list(tmp_path.iterdir())
