"""The same jobs on other hardware."""

import pandas as pd
import pytest

import ddcopt
from ddcopt import InputError, load_datacenter
from tests.support.cases import on_one_pool

RACK = '[rack]\n[rack.host]\ncount = 1\ncores = 4\n[rack.memory]\ncapacity = "64 GB"\n'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rack.toml").write_text(RACK)
    on_one_pool(2, (10, 2), (10, 2), (10, 2), (10, 2)).replace(name="jobs").write("jobs.json")


@pytest.mark.parametrize("amount", ["2048", "2TB", '"2 TB"', "2 TB", "2T", "2.048e3"])
def test_a_value_of_a_toml_file_is_set_as_users_type_it(amount):
    site = load_datacenter(f"rack.toml:rack.memory.capacity={amount},rack.host.capacity=8,rack.host.count=2")
    assert [pool.capacity for pool in site.pools] == [8, 8, 2048]


def test_one_of_several_tables_is_chosen_by_its_number(tmp_path):
    (tmp_path / "two.toml").write_text("[[rack.host]]\ncores = 4\n[[rack.host]]\ncores = 8\n")
    for key, cores in (("rack.host.1.cores", [4, 16]), ("rack.host.cores", [16, 16])):
        assert [pool.capacity for pool in load_datacenter("two.toml", {key: 16}).pools] == cores


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "rack.toml:rack.hots.count=2",
            "cannot set rack.hots.count: there is no table 'hots'; did you mean 'host'",
        ),
        ("rack.toml:rack.host.coers=2", "unknown key 'coers'; did you mean 'cores'"),
        ("rack.toml:rack.host=2", "it is a table"),
        ("rack.toml:rack.host.3.cores=2", "numbered from 0 to 0"),
        ("rack.toml:count", "values are set as in"),
        ("jobs.json:count=2", "only a preset or a TOML file"),
        ("lost.toml:rack.count=2", "lost.toml: no such file"),
    ],
)
def test_a_wrong_setting_is_named(source, message):
    with pytest.raises(InputError, match=message):
        load_datacenter(source)


def test_solve_check_describe_and_explain_take_other_hardware(cli):
    other = "jobs.json", "--datacenter", "rack.toml"
    assert "jobs on rack, auto: optimal" in cli("solve", *other, "--out", "result.json").out
    assert ddcopt.read_result("result.json").makespan == 20
    assert (
        cli("check", *other, "result.json").code == 0 and cli("check", "jobs.json", "result.json").code == 1
    )
    assert ddcopt.check("jobs.json", "result.json", datacenter="rack.toml") == []
    assert "busy until 20" in cli("describe", *other).out
    assert "The optimum is 20." in cli("explain", *other).out
    assert "it is also an input" in cli("solve", *other, "--out", "rack.toml").err


def test_jobs_that_no_longer_fit_are_named_even_where_they_would_be_dropped(cli):
    code, _, err = cli(
        "compare", "jobs.json", "--datacenter", "rack.toml:rack.host.cores=1", "--objective", "blocking"
    )
    assert code == 0 and "jobs that fit nowhere (4 of 4): j0, j1, j2, j3" in err


def test_jobs_that_the_import_left_out_are_named():
    table = pd.DataFrame({"name": ["small", "large"], "work": [5, 5], "cpu": [2, 8]})
    with pytest.warns(UserWarning):
        instance = ddcopt.import_table(table, "rack.toml")
    with pytest.warns(UserWarning, match=r"fitted nowhere when it was imported \(large\)"):
        ddcopt.solve(instance, "ff", datacenter="rack.toml:rack.host.cores=8")


def test_compare_has_rows_for_each_data_centre(cli):
    sites = "--datacenter", "rack.toml", "--datacenter", "rack.toml:rack.host.count=2"
    assert cli("compare", "jobs.json", *sites, "--methods", "ff", "--csv", "table.csv").code == 0
    rows = pd.read_csv("table.csv")[["instance", "makespan"]].values.tolist()
    assert rows == [["jobs on rack", 20], ["jobs on rack:rack.host.count=2", 10]]


def test_a_sweep_varies_a_toml_data_centre_and_the_option_replaces_it(cli, tmp_path, monkeypatch):
    sweep = 'instances = "jobs.json"\nmethods = "auto"\n'
    sweep += '[[datacenter]]\nsource = "rack.toml"\nrack.host.count = [1, 2]\n'
    (tmp_path / "sweep.toml").write_text(sweep)
    monkeypatch.chdir(tmp_path.parent)
    table = ddcopt.bench(tmp_path / "sweep.toml", out=tmp_path / "study")
    assert table[["datacenter.rack.host.count", "makespan"]].values.tolist() == [[1, 20], [2, 10]]
    assert cli("report", tmp_path / "study", "--out", tmp_path / "report.html").code == 0
    assert "datacenter.rack.host.count" in (tmp_path / "report.html").read_text()
    other = "--datacenter", f"{tmp_path / 'rack.toml'}:rack.host.cores=2"
    assert cli("bench", tmp_path / "sweep.toml", *other, "--out", tmp_path / "study").code == 0
    assert pd.read_csv(tmp_path / "study" / "results.csv").makespan.tolist() == [40]
