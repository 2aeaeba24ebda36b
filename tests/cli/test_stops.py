"""However a solve is stopped, its best schedule is on disk."""

import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

import ddcopt
from ddcopt.methods import confirming
from ddcopt.methods.lookup import OPTIMISERS, Method
from ddcopt.methods.solving import ResultNotSaved
from ddcopt.problem.tables import schedule_of
from tests.support.cases import CASES, on_one_pool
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


@pytest.mark.parametrize(
    ("number", "handler", "status"),
    [
        (signal.SIGTERM, "signal.SIG_DFL", -signal.SIGTERM),
        (signal.SIGHUP, "signal.SIG_DFL", -signal.SIGHUP),
        (signal.SIGTERM, "lambda *_: sys.exit(7)", 7),
    ],
)
def test_a_script_saves_and_does_not_run_on_after_a_termination(number, handler, status):
    script = f"""if True:
        import signal, sys, ddcopt
        signal.signal({number}, {handler})
        ddcopt.solve(sys.argv[1], "cpsat", workers=1, time_limit=900, out="out.json")
        print("the loop runs on")
    """
    with running("-c", script, HARD) as process:
        wait_until(Path("out.json").exists)
        process.send_signal(number)
        printed = process.communicate(timeout=180)[0]
    result = ddcopt.read_result("out.json")
    assert (process.returncode, printed) == (status, "")
    assert (result.status, result.stop_reason, ddcopt.check(HARD, result)) == ("feasible", "interrupted", [])


def test_a_terminated_policy_does_not_cost_the_earlier_result():
    earlier = ddcopt.solve("five", "ff", out="out.json")
    Path("stuck.py").write_text(
        "import time\ndef place(job, free):\n    print('stuck', flush=True)\n    time.sleep(900)\n"
    )
    command = "-m", "ddcopt", "solve", "library/five.json", "--method", "stuck.py:place", "--out", "out.json"
    with running(*command) as solve:
        assert solve.stdout.readline() == "stuck\n"
        solve.terminate()
        complaint = solve.communicate(timeout=180)[1]
    assert solve.returncode == 143 and "kept as kept-out.json" in complaint
    assert ddcopt.read_result("kept-out.json") == earlier


def test_confirm_ends_in_130_after_ctrl_c(cli, monkeypatch):
    def interrupted(*_):
        signal.raise_signal(signal.SIGINT)
        return confirming.SatAnswer(False)

    ddcopt.solve("five", "ff", out="out.json")
    monkeypatch.setattr(confirming, "decide_by_sat", interrupted)
    outcome = cli("confirm", "five", "out.json")
    assert outcome.code == 130 and "interrupted" in outcome.out


def test_the_first_schedule_of_a_large_instance_is_saved_however_short_the_limit(monkeypatch):
    instance = on_one_pool(1, *[(1, 1)] * 600)

    def offer_and_wait(run):
        rows = [
            ddcopt.ScheduledJob(job=job.name, start=tick, end=tick + 1, pools={"cpu": pool.name})
            for tick, job in enumerate(instance.jobs)
            for pool in instance.datacenter.pools
        ]
        run.offer_schedule(schedule_of(run.problem, rows))
        wait_until(Path("out.json").exists)
        assert ddcopt.read_result("out.json").makespan == 600

    monkeypatch.setitem(OPTIMISERS, "auto", Method("auto", offer_and_wait))
    ddcopt.solve(instance, time_limit=0.01, out="out.json")


def test_each_better_schedule_is_saved_as_it_comes(monkeypatch):
    rows = ddcopt.solve("five", "ff").schedule

    def improve_twice(run):
        for delay in (2, 1, 0):
            later = [row.replace(start=row.start + delay, end=row.end + delay) for row in rows]
            run.offer_schedule(schedule_of(run.problem, later))
            wait_until(
                lambda: Path("out.json").exists() and ddcopt.read_result("out.json").value == run.value
            )

    monkeypatch.setitem(OPTIMISERS, "auto", Method("auto", improve_twice))
    assert ddcopt.solve("five", time_limit=900, out="out.json").schedule == rows
    assert not list(Path().glob("kept-*"))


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
        os.kill(os.getpid(), signal.SIGINT)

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


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("compare", {"methods": ["ff", "cpsat"], "records": False}),
        ("frontier", {"objective": "flow", "policies": "ff", "method": "cpsat"}),
        ("size", {"what": "cpu", "finish_by": 9, "methods": "ff"}),
    ],
)
def test_a_long_function_saves_its_last_table_before_a_termination_takes_its_course(function, options):
    events = []
    earlier = signal.signal(signal.SIGTERM, lambda *_: events.append("terminated"))
    sent = []

    def terminate_after_a_checkpoint(moment):
        if events and not sent:
            sent.append(True)
            signal.raise_signal(signal.SIGTERM)

    try:
        getattr(ddcopt, function)(
            "five", workers=1, checkpoint=events.append, progress=terminate_after_a_checkpoint, **options
        )
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert events[-1] == "terminated" and events[-2].attrs["interrupted"]
