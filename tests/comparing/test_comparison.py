import csv
import signal
from pathlib import Path

import pytest

import ddcopt
from ddcopt.comparing.choices import name_methods
from tests.support.cases import on_one_pool, two_jobs
from tests.support.studies import GATED_POLICY, OWN_POLICY, five, has_ended, running, wait_until


def test_the_default_is_every_policy_beside_the_proven_optimum(empty_library):
    table = ddcopt.compare(five(), workers=1)
    assert list(table.columns[:6]) == ["instance", "method", "makespan", "gap_min", "gap_max", "seconds"]
    assert list(table["method"]) == ["ff", "bf", "nulb", "nalb", "risa", "risa-bf", "score", "auto"]
    assert list(table["gap_min"]) == list(table["gap_max"]) == [(end - 6) / 6 for end in table["makespan"]]
    assert (table["makespan"].iloc[0], table["makespan"].iloc[-1]) == (7, 6)


def test_policies_alone_are_still_measured_against_the_optimum(empty_library):
    (row,) = ddcopt.compare("five", "ff", workers=1).itertuples()
    assert (row.gap_min, row.gap_max, row.bound_from) == (1 / 6, 1 / 6, "a reference solve by auto")


def test_a_record_is_used_and_named_and_an_open_gap_is_a_range(library, cli):
    outcome = cli("compare", "pair", "--methods", "ff", "--csv", "gaps.csv")
    assert (outcome.code, outcome.err) == (0, "")
    assert "five: the optimum is 6, proven (from the library's record)" in outcome.out
    assert "20.0 to 50.0%" in outcome.out and "three: the optimum is not proven" in outcome.out
    rows = list(csv.DictReader(Path("gaps.csv").read_text().splitlines()))
    assert [(row["makespan"], float(row["gap_max"])) for row in rows] == [("7", 1 / 6), ("6", 0.5)]
    assert "record" not in cli("compare", "three", "--methods", "ff", "--no-records").out


def test_inter_rack_jobs_latency_and_rescues():
    racks = [ddcopt.Switch(name=name, level="rack", parent="core", latency=100) for name in ("a", "b")]
    pools = [
        ddcopt.Pool(name="cpu", kind="cpu", capacity=1, parent="a"),
        ddcopt.Pool(name="far", kind="memory", capacity=1, parent="b"),
        ddcopt.Pool(name="near", kind="memory", capacity=1, parent="a"),
    ]
    easy = ddcopt.Job(name="easy", work=1, demand={"cpu": 1, "memory": 1})
    instance = ddcopt.Instance(
        datacenter=ddcopt.Datacenter(switches=[ddcopt.Switch(name="core", latency=300), *racks], pools=pools),
        jobs=[easy, easy.replace(name="strict", max_latency=100)],
    )
    table = ddcopt.compare(instance, "ff,risa", workers=1)
    assert table[["inter_rack", "mean_latency", "rescued"]].to_numpy().tolist() == [[1, 200, 1], [0, 100, 0]]


def test_one_long_job_is_pointed_out(empty_library, cli):
    two_jobs().write("in.json")
    assert cli("compare", "in.json").out.count("job train alone sets the makespan") == 1


@pytest.mark.parametrize("jobs", [[], [ddcopt.Job(name="idle", work=5)]])
def test_no_jobs_or_no_demand_have_no_gap(jobs):
    table = ddcopt.compare(five().replace(jobs=jobs), workers=1)
    assert list(table["gap_min"]) == list(table["gap_max"]) == [0] * 8


def test_an_infeasible_instance_is_explained_once_and_spoils_no_other(library, cli):
    on_one_pool(64, (1, 65)).write("in.json")
    outcome = cli("compare", "in.json", "five", "--methods", "ff,bf")
    assert outcome.code == 1 and outcome.out.count("j0") == 1 and "16.7%" in outcome.out


def test_own_policies_by_file_and_as_callables_and_one_that_raises(library):
    def broken(job, free):
        raise KeyError("rack9")

    Path("mine.py").write_text(OWN_POLICY)
    table = ddcopt.compare("five", ["mine.py:place", broken, "ff"]).set_index("method")
    assert table["status"].to_dict() == {"mine.py:place": "feasible", "broken": "error", "ff": "feasible"}
    assert "j0" in table.loc["broken", "reason"] and "rack9" in table.loc["broken", "reason"]


def test_ctrl_c_keeps_the_rows_so_far(library):
    def impatient(job, free):
        raise KeyboardInterrupt

    previous = signal.getsignal(signal.SIGINT)
    table = ddcopt.compare("pair", ["ff", impatient, "bf"])
    assert table.attrs["interrupted"] and signal.getsignal(signal.SIGINT) is previous
    assert table[["instance", "method", "gap_max"]].to_numpy().tolist() == [["five", "ff", 1 / 6]]


def test_a_wrong_method_is_refused_before_any_run(library, cli):
    outcome = cli("compare", "five", "--methods", "ff,rissa")
    assert (outcome.code, outcome.out) == (2, "") and "did you mean 'risa'" in outcome.err


def test_methods_as_users_type_them():
    assert list(name_methods(" FF, score(a=1,b=2),ff,My.py:f,")) == ["ff", "score(a=1,b=2)", "My.py:f"]
    assert list(name_methods([lambda: 1, lambda: 2])) == ["<lambda>", "<lambda> (2)"]


def test_auto_goes_on_from_a_users_policy_that_would_have_beaten_it(empty_library, monkeypatch):
    def clever(job, free):
        return ddcopt.heuristics.ff(job, free)

    clever.order = lambda jobs, free: [jobs[number] for number in (0, 2, 3, 1, 4)]
    starts = []
    monkeypatch.setattr("ddcopt.methods.auto.run_auto", lambda run: starts.append(run.value))
    table = ddcopt.compare("five", ["auto", "ff", clever], workers=1)
    assert list(table["makespan"]) == [6, 7, 6] and starts[0] == 6


def test_the_real_scheduler_stands_beside_the_rest_and_enters_no_gap(empty_library, cli):
    logged = five().replace(
        jobs=[job.replace(logged_start=1, logged_end=4) for job in five().jobs],
        meta={"import": {"core_hours": {"unfit_share": 0.4}}},
    )
    (row,) = ddcopt.compare(logged, "ff", workers=1).itertuples()
    assert (row.logged_makespan, row.logged_mean_wait, row.optimum_max, row.mean_wait) == (4, 1, 6, 2.2)
    logged.write("log.json")
    printed = cli("compare", "log.json", "--methods", "ff,bf", "--workers", 1).out
    assert "real scheduler (logged, not checked) 4 1.0" in " ".join(printed.split())
    assert printed.count("dropped 40% of the core-hours") == 1
    assert "logged_makespan" not in ddcopt.compare("five", "auto", workers=1)


def test_cold_reaches_the_formulations_alone(library):
    table = ddcopt.compare("five", "ff,cpsat", cold=True, workers=1).set_index("method")
    assert list(table["makespan"]) == [7, 6] and table["variables"]["cpsat"] > 0
    with pytest.raises(ddcopt.InputError, match="none of them"):
        ddcopt.compare("five", "ff", cold=True)


def test_rescues_are_marked_and_explained(library, cli):
    Path("mine.py").write_text("def place(job, free):\n    return None\n")
    printed = cli("compare", "five", "--methods", "ff,mine.py:place").out
    assert "mine.py:place †" in printed and "ff †" not in printed
    assert "5 of 5 jobs were rescued, so its figures measure the rescue rule and not the policy" in printed
    assert "5 of 5 jobs were rescued" in ddcopt.explain("five", method="mine.py:place").summary


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        ("os._exit(0)", "crashed", "ended with status 0"),
        ("ctypes.string_at(0)", "crashed", 'mine.py", line 3'),
        ("while True: pass", "timeout", "job j0 (mine.py, line 3)"),
    ],
)
def test_on_the_command_line_a_policy_that_crashes_or_hangs_is_a_row(library, cli, body, status, reason):
    Path("mine.py").write_text(f"import ctypes, os\ndef place(job, free):\n    {body}\n")
    outcome = cli("compare", "five", "--methods", "mine.py:place,ff", "--time-limit", 1, "--csv", "gaps.csv")
    assert outcome.code == 1 and reason in outcome.out and "16.7%" in outcome.out
    rows = csv.DictReader(Path("gaps.csv").read_text().splitlines())
    assert [row["status"] for row in rows] == [status, "feasible"]


def test_a_policy_that_cannot_be_loaded_is_bad_input(library, cli):
    Path("mine.py").write_text(OWN_POLICY)
    outcome = cli("compare", "five", "--methods", "mine.py:plaice")
    assert outcome.code == 2 and "did you mean 'place'" in outcome.err


@pytest.mark.parametrize("blow", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_stopped_command_has_saved_its_rows_and_leaves_no_process(empty_library, blow):
    Path("gated.py").write_text(GATED_POLICY)
    command = "compare", "library/five.json", "--methods", "ff,gated.py:place", "--csv", "gaps.csv"
    with running("-m", "ddcopt", *command) as process:
        (waiting,) = wait_until(lambda: list(Path().glob("waiting-*")))
        process.send_signal(blow)
        process.communicate(timeout=180)
        wait_until(lambda: has_ended(int(waiting.name.split("-")[1])))
    assert process.returncode == (-blow if blow == signal.SIGKILL else 128 + blow)
    assert [row["makespan"] for row in csv.DictReader(Path("gaps.csv").read_text().splitlines())] == ["7"]
