"""However a solve is stopped, its best schedule is on disk."""

import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

import ddcopt
from ddcopt.methods.solving import ResultNotSaved
from tests.support.cases import CASES
from tests.support.processes import processes_with
from tests.support.studies import five, running, wait_until

HARD = CASES / "bench/cxl-30-1.json"  # no method proves it before the test stops it

pytestmark = pytest.mark.usefixtures("empty_library")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_termination_saves_the_best_schedule_and_shows_in_the_status(cli, number):
    def terminate_after_the_first_checkpoint():
        wait_until(Path("out.json").exists)
        os.kill(os.getpid(), number)

    earlier = signal.signal(number, signal.SIG_DFL)  # the tests may run under nohup
    threading.Thread(target=terminate_after_the_first_checkpoint, daemon=True).start()
    outcome = cli(
        "solve", HARD, "--method", "cpsat", "--workers", 1, "--time-limit", 900, "--out", "out.json"
    )
    assert signal.signal(number, earlier) == signal.SIG_DFL
    result = ddcopt.read_result("out.json")
    assert (outcome.code, result.stop_reason, ddcopt.check(HARD, result)) == (128 + number, "interrupted", [])
    assert f"makespan     {result.makespan}" in outcome.out


def test_a_killed_solve_leaves_a_checkpoint_to_go_on_from_and_no_process(cli, tmp_path):
    command = "-m", "ddcopt", "solve", CASES / "bench/cxl-20-2.json", "--method", "milp-flow", "--workers", 1
    mark = f"SOLVING_FOR={tmp_path}"
    environment = os.environ | {"SOLVING_FOR": str(tmp_path)}
    with running(*command, "--time-limit", 900, "--out", "out.json", env=environment) as solve:
        wait_until(lambda: Path("out.json").exists() and len(processes_with(mark)) > 1)
        solve.kill()
        wait_until(lambda: not processes_with(mark))
    checkpoint = ddcopt.read_result("out.json")
    assert (checkpoint.stop_reason, ddcopt.check(command[3], checkpoint)) == ("unfinished", [])
    assert cli("solve", command[3], "--start", "out.json", "--out", "out.json", "--time-limit", 0.1).code == 0
    resumed = ddcopt.read_result("out.json")
    assert resumed.stop_reason != "unfinished" and resumed.makespan <= checkpoint.makespan


def test_checkpoints_begin_before_a_relative_deadline_is_known():
    found = []

    def interrupt_at_the_first_checkpoint():
        wait_until(Path("out.json").exists)
        found.append(ddcopt.read_result("out.json"))
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=interrupt_at_the_first_checkpoint, daemon=True).start()
    settings = {"objective": "flow", "finish_by": "5%", "workers": 1, "out": "out.json"}
    ddcopt.solve(HARD, "cpsat", time_limit=900, **settings)
    (checkpoint,) = found
    assert (checkpoint.objective, checkpoint.stop_reason) == ("makespan", "unfinished")
    resumed = ddcopt.solve(HARD, "cpsat", time_limit=0.1, start=checkpoint, **settings)
    assert resumed.objective == "flow" and resumed.finish_by <= 1.05 * checkpoint.makespan + 1


@pytest.mark.parametrize("out", ["/proc/result.json", "library/five.json/result.json"])
def test_a_place_that_cannot_be_written_is_refused_before_any_work(out):
    moments = []
    with pytest.raises(ddcopt.InputError, match="cannot write"):
        ddcopt.solve("five", out=out, progress=moments.append)
    assert moments == []


def test_a_write_that_fails_later_goes_elsewhere_and_says_where(tmp_path):
    folder = tmp_path / "results"
    folder.mkdir()

    def replace_the_folder_by_a_file(moment):
        if folder.is_dir():
            shutil.rmtree(folder)
            folder.touch()

    with pytest.raises(ResultNotSaved) as failure:
        ddcopt.solve("five", "ff", out=folder / "result.json", progress=replace_the_folder_by_a_file)
    (rescued,) = tmp_path.glob("ddcopt-rescued-*-result.json")
    assert f"saved as {rescued} instead" in str(failure.value)
    assert ddcopt.read_result(rescued) == failure.value.result and ddcopt.check(five(), rescued) == []
