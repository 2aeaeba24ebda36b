import csv
import json

import pytest

import ddcopt
from ddcopt import ScheduledJob
from ddcopt.checking.schedules import check_schedule
from tests.support.cases import CASES, on_one_pool, two_jobs

CROWDED = CASES / "bench/dredbox-30-1.json"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(cli, tmp_path, *arguments):
    assert cli("simulate", *arguments, "--out", "run.json").code == 0
    return json.loads((tmp_path / "run.json").read_text())


def test_it_drops_by_default_and_saves_the_promised_fields(cli, tmp_path):
    run = saved(cli, tmp_path, CROWDED, "--policy", "nulb")
    assert run["blocking"] == len(run["dropped"]) / 30 > 0
    assert 0 <= run["inter_rack"] <= 1
    assert all(row.keys() == {"job", "cause"} for row in run["dropped"])
    rows = [ScheduledJob(**row) for row in run["schedule"]]
    assert check_schedule(ddcopt.load(CROWDED), rows, [row["job"] for row in run["dropped"]]) == []


def test_waiting_saves_the_schedule_that_solve_saves(cli, tmp_path):
    run = saved(cli, tmp_path, CROWDED, "--policy", "score", "--on-block", "wait")
    assert cli("solve", CROWDED, "--method", "score", "--out", "result.json").code == 0
    assert run["schedule"] == json.loads((tmp_path / "result.json").read_text())["schedule"]


def test_it_shows_the_offered_load_and_says_when_blocking_is_forced(cli):
    on_one_pool(4, (10, 3), (10, 3, 5)).write("full.json")
    code, out, _ = cli("simulate", "full.json")
    assert code == 0
    assert all(text in out for text in ("50.00% (cpu 50.00%)", "150.0%", "some blocking is forced"))


def test_energy_parameters_are_options(cli, tmp_path):
    two_jobs().write("two.json")
    energies = [saved(cli, tmp_path, "two.json", *more)["energy"] for more in ([], ["--pj-per-bit", 45])]
    assert energies[1] == pytest.approx(2 * energies[0]) != 0


def test_the_dynamics_are_marked_as_outside_the_exact_problem(cli, tmp_path):
    options = ["--live-congestion", "--high-watermark", 0.8, "--resize-factors", "0.5, 3", "--seed", 4]
    run = saved(cli, tmp_path, "cxl-small", "--on-block", "wait", *options)
    assert (run["options"]["tiering"]["high"], run["options"]["resizing"]["factors"]) == (0.8, [0.5, 3])
    assert {"demotions", "refused_growths"} <= run["dynamics"].keys()
    assert "outside the exact problem" in cli("simulate", "cxl-small", "--live-congestion").out
    assert "outside the exact problem" not in cli("simulate", "cxl-small").out
    assert "nothing to move" in cli("simulate", CROWDED, "--tiering").out


def test_users_text_stays_text(cli, tmp_path):
    instance = on_one_pool(4, (10, 3))
    instance.replace(name="$x^$ [red]", jobs=[instance.jobs[0].replace(name="=1+1")]).write("odd.json")
    files = ["--jobs-csv", "jobs.csv", "--series-csv", "series.csv", "--plot", "run.svg"]
    code, out, _ = cli("simulate", "odd.json", *files)
    assert (code, out.startswith("$x^$ [red], risa")) == (0, True)
    jobs, series = ((tmp_path / name).read_text("utf-8-sig").splitlines() for name in files[1:4:2])
    assert [row["job"] for row in csv.DictReader(jobs)] == ["'=1+1"]
    assert [row["running"] for row in csv.DictReader(series)] == ["1", "0"]
    assert "<svg" in (tmp_path / "run.svg").read_text()


def test_a_queue_that_would_never_empty_exits_with_1(cli):
    on_one_pool(64, (5, 65)).write("big.json")
    code, _, err = cli("simulate", "big.json", "--on-block", "wait")
    assert (code, "j0" in err, "65" in err) == (1, True, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policy", "rissa"], "did you mean 'risa'"),
        (["--policy", "cpsat"], "unknown policy"),
        (["--on-block", "queue"], "drop or wait"),
        (["--sharing", "90"], "sharing"),
        (["--pj-per-bit", "nan"], "pj_per_bit"),
        (["--low-watermark", "0.95"], "low watermark"),
        (["--resize-factors", "0.5;2"], "--resize-factors"),
        (["--plot", "run.docx"], "run.docx"),
        (["--out", "two.json"], "also an input"),
    ],
)
def test_bad_input_exits_with_2_before_anything_is_written(cli, tmp_path, options, message):
    two_jobs().write("two.json")
    code, out, err = cli("simulate", "two.json", "--jobs-csv", "jobs.csv", *options)
    assert (code, out, message in err) == (2, "", True), err
    assert [path.name for path in tmp_path.iterdir()] == ["two.json"]


def test_solve_and_simulate_take_the_same_rules_for_the_queue(cli, tmp_path):
    rules = ["--order", "longest", "--queue", "easy", "--durations", "estimated:2", "--seed", "3"]
    solved, simulated = tmp_path / "solved.json", tmp_path / "simulated.json"
    assert cli("solve", "cxl-small", "--method", "nalb", *rules, "--out", solved)[0] == 0
    _, out, _ = cli(
        "simulate", "cxl-small", "--policy", "nalb", "--on-block", "wait", *rules, "--out", simulated
    )
    assert "easy, order longest; durations estimated:2, used" in out
    result, run = json.loads(solved.read_text()), json.loads(simulated.read_text())
    assert result["schedule"] == run["schedule"]
    assert result["makespan"] != ddcopt.solve("cxl-small", "nalb").makespan
    assert all(
        result["options"][name] == run[name] for name in ("order", "queue", "durations", "used_durations")
    )
