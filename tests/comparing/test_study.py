import os
import signal
from pathlib import Path

import pandas as pd
import pytest

import ddcopt
from ddcopt.methods.solving import available_cores
from ddcopt.studies import read_study
from tests.support.studies import GATED_POLICY, OWN_POLICY, five, has_ended, running, three, wait_until

pytestmark = pytest.mark.usefixtures("library")


def test_a_study_has_the_columns_of_compare_and_repeats_nothing(cli):
    command = "bench", "pair", "--methods", "ff", "--out", "study", "--parallel", 1
    first = cli(*command)
    assert (first.code, first.err) == (0, "")
    assert "2 runs made, 0 reused" in first.out and "On 2 of them the gaps draw on the library's" in first.out
    table, compared = pd.read_csv("study/results.csv"), ddcopt.compare("pair", "ff")
    for column in ("instance", "method", "makespan", "gap_min", "gap_max", "status", "inter_rack"):
        assert list(table[column]) == pytest.approx(list(compared[column]))
    assert ddcopt.check("five", Path("study", table["file"][0])) == []
    assert "0 runs made, 2 reused" in cli(*command).out
    assert pd.read_csv("study/results.csv").equals(table)


def test_a_changed_instance_option_or_policy_file_is_noticed():
    def runs_made(**options):
        return ddcopt.bench("in.json", "mine.py:place", out="study", **options).attrs["ran"]

    five().write("in.json")
    Path("mine.py").write_text("from helper import place\n")
    Path("helper.py").write_text(OWN_POLICY)
    assert (runs_made(), runs_made(), runs_made(seeds=2), runs_made(time_limit=99)) == (1, 0, 1, 1)
    Path("helper.py").write_text(OWN_POLICY + "# changed\n")
    assert runs_made() == 1
    three().replace(name="five").write("in.json")
    assert runs_made() == 1 and list(read_study("study")["makespan"]) == [6]
    Path("study", read_study("study")["file"][0]).write_text('{"cut sho')
    assert runs_made() == 1


def test_a_scripts_own_class_is_known_again_in_another_process():
    def fingerprint(lead, cores):
        script = (
            f"{lead}class Mine:\n"
            f"    def __call__(self, job, free): return job.name in {{'a', 'b', 'c', 'd'}} and {cores}\n"
            "from ddcopt.comparing.process import pack\n"
            "print(pack('mine', Mine, None).fingerprint)"
        )
        with running("-c", script) as process:
            return process.communicate(timeout=180)[0]

    assert fingerprint("", 1) == fingerprint("\n\n", 1) != fingerprint("", 2)


def test_without_a_record_or_an_optimiser_a_reference_is_solved():
    table = ddcopt.bench("three", "ff", out="study", records=False)
    assert table[["method", "gap_min", "gap_max"]].to_numpy().tolist() == [["ff", 0.2, 0.2]]
    assert "On 1 of them the gaps draw on a reference solve by auto." in table.attrs["notes"]


def test_each_failure_is_a_row_with_its_reason_and_spoils_no_other_run():
    def raises(job, free):
        raise KeyError("rack9")

    def overfills(job, free):
        return ddcopt.heuristics.Placement({"cpu": "cpu"})

    def crashes(job, free):
        os.kill(os.getpid(), signal.SIGKILL)

    methods = [raises, overfills, crashes, "ff"]
    table = ddcopt.bench("five", methods, out="study", parallel=1).set_index("method")
    assert list(table["status"]) == ["error", "error", "crashed", "feasible"]
    assert "j0" in table["reason"]["raises"] and "rack9" in table["reason"]["raises"]
    assert "j2" in table["reason"]["overfills"] and "signal 9" in table["reason"]["crashes"]
    assert ddcopt.bench("five", methods[2:], out="study").attrs["ran"] == 0
    assert ddcopt.bench("five", methods[2:], out="study", retry=True).attrs["ran"] == 1


def test_a_policy_that_hangs_is_stopped_and_its_job_is_named(cli):
    Path("gated.py").write_text(GATED_POLICY)
    outcome = cli("bench", "five", "--methods", "gated.py:place", "--time-limit", 3, "--out", "study")
    assert outcome.code == 1 and "timeout" in outcome.out and "job j0 (gated.py, line" in outcome.out


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_study_resumes_and_leaves_no_process_behind(blow, cli):
    Path("gated.py").write_text(GATED_POLICY)
    command = (
        "bench",
        "library/five.json",
        "--methods",
        "ff,gated.py:place",
        "--parallel",
        1,
        "--out",
        "study",
    )
    with running("-m", "ddcopt", *command) as study:
        (waiting,) = wait_until(lambda: list(Path().glob("waiting-*")))
        second = cli(*command)
        assert second.code == 2 and "another bench command is running" in second.err
        study.send_signal(blow)
        printed, complaint = study.communicate(timeout=180)
        wait_until(lambda: has_ended(int(waiting.name.split("-")[1])))
    if blow != signal.SIGKILL:
        assert (study.returncode, complaint) == (128 + blow, "") and "the same command resumes" in printed
    Path("open").touch()
    assert "1 runs made, 1 reused" in cli(*command).out
    assert list(read_study("study")["makespan"]) == [7, 7]


def test_more_threads_than_cores_draws_a_warning_and_progress_has_the_time_left():
    moments = []
    with pytest.warns(UserWarning, match="exceed the"):
        ddcopt.bench(
            "pair",
            "ff",
            out="study",
            workers=available_cores() + 1,
            progress=lambda *now: moments.append(now),
        )
    assert [moment[:2] for moment in moments] == [(0, 2), (1, 2), (2, 2)]
    assert moments[1][2] > 0 == moments[2][2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--methods", "gone.py:place"], "no such policy file"),
        (["--methods", "no_such_module:place"], "no module named"),
        (["--methods", "rissa"], "did you mean"),
        (["--seeds", 0], "at least 1"),
        (["--seeds", 10**9], "past the limit"),
        (["--parallel", 0], "parallel must be"),
    ],
)
def test_bad_input_is_refused_before_the_folder_is_made(cli, arguments, message):
    outcome = cli("bench", "five", "--out", "study", *arguments)
    assert outcome.code == 2 and message in outcome.err and not Path("study").exists()


def test_another_tools_results_are_not_overwritten(cli):
    Path("results.csv").write_text("precious")
    assert cli("bench", "five", "--methods", "ff", "--out", ".").code == 2
    assert Path("results.csv").read_text() == "precious"


def test_a_study_remembers_its_runs_until_a_change_outdates_them(cli):
    def methods(listed, instances="five", **options):
        table = ddcopt.bench(instances, listed, out="study", all_runs=True, **options)
        return sorted(table["instance"] + " " + table["method"])

    Path("mine.py").write_text(OWN_POLICY)
    assert methods("ff,mine.py:place") == ["five ff", "five mine.py:place"]
    assert (
        "Earlier runs that this table leaves out: 2"
        in cli("bench", "five", "--methods", "bf", "--out", "study").out
    )
    assert list(read_study("study")["method"]) == list(pd.read_csv("study/results.csv")["method"]) == ["bf"]
    assert list(read_study("study", all_runs=True)["method"]) == ["ff", "mine.py:place", "bf"]
    assert cli("report", "study", "--all").code == 0 and "mine.py:place" in Path("report.html").read_text()
    assert methods("bf", time_limit=5) == ["five bf"]
    Path("mine.py").write_text(OWN_POLICY + "# changed\n")
    assert methods("bf", "three") == ["five bf", "five ff", "three bf"]
    assert (
        "Earlier runs that a changed policy, file, instance, option or program outdates: 2."
        in read_study("study").attrs["notes"]
    )
    assert methods("bf", three().replace(name="five")) == ["five bf", "three bf"]
