import io
import os
import pty
import signal

import pytest

import ddcopt
from tests.support.cases import CASES, on_one_pool, two_jobs
from tests.support.studies import ODD_NAMES, five, oddly_named, running, wait_until

pytestmark = pytest.mark.usefixtures("empty_library")


def test_solve_prints_saves_and_plots_and_is_quiet_in_a_pipe(cli, tmp_path):
    two_jobs().write("in.json")
    outcome = cli("solve", "in.json", "--method", "cpsat", "--out", "out.json", "--plot", "out.svg")
    assert (outcome.code, outcome.err) == (0, "")
    assert "optimal" in outcome.out and "makespan     128" in outcome.out and "\x1b" not in outcome.out
    assert "job train alone sets the makespan" in outcome.out
    assert ddcopt.read_result("out.json").makespan == 128
    assert "<svg" in (tmp_path / "out.svg").read_text()


def test_an_infeasible_instance_ends_in_1_with_the_reason(cli):
    on_one_pool(64, (1, 65)).write("in.json")
    outcome = cli("solve", "in.json", "--out", "out.json", "--plot", "out.png")
    assert outcome.code == 1
    assert all(word in outcome.out for word in ("infeasible", "j0", "65", "64"))
    assert ddcopt.read_result("out.json").status == "infeasible"


def test_gap_and_solver_reach_the_method(cli):
    cli("solve", "five", "--method", "milp-time", "--gap", "0.5", "--solver", "highs", "--out", "out.json")
    options = ddcopt.read_result("out.json").options
    assert (options["gap"], options["solver"]) == (0.5, "highs")
    outcome = cli("solve", "five", "--method", "milp-time", "--solver", "nosuch")
    assert outcome.code == 2 and "nosuch" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.json"], "no such file"),
        (["five", "--method", "cpsta"], "did you mean 'cpsat'"),
        (["five", "--time-limit", "0"], "time limit"),
        (["five", "--gap", "2"], "fraction"),
        (["five", "--plot", "chart.txt"], "must end in"),
        (["five", "--out", "library"], "it is a folder"),
        (["library/five.json", "--out", "library/five.json"], "also an input"),
    ],
)
def test_bad_input_ends_in_2_before_any_work(cli, arguments, message):
    outcome = cli("solve", *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert ddcopt.load("five") == five()


def test_names_stay_text_on_the_terminal(cli):
    oddly_named().replace(name="clear\x1b[2J").write("in.json")
    outcome = cli("solve", "in.json", "--method", "ff")
    assert all(name in outcome.out for name in ODD_NAMES)
    assert "\x1b" not in outcome.out


def test_a_name_that_the_output_cannot_encode_is_escaped(cli, monkeypatch):
    five().replace(name="作").write("in.json")
    monkeypatch.setattr("sys.stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert cli("solve", "in.json", "--method", "ff").code == 0
    assert b"\\u4f5c, ff: feasible" in pipe.buffer.getvalue()


def test_a_terminal_shows_progress_and_ctrl_c_keeps_the_best_schedule():
    crowded = ddcopt.load(CASES / "bench/cxl-100-1.json")
    crowded.replace(jobs=crowded.jobs[:60]).write("in.json")
    screen, terminal = pty.openpty()
    command = "-m", "ddcopt", "solve", "in.json", "--method", "cpsat", "--time-limit", 900, "--workers", 1
    with running(*command, "--out", "out.json", stderr=terminal, env=os.environ | {"TERM": "xterm"}) as solve:
        os.close(terminal)
        wait_until(lambda: all(map(os.read(screen, 9999).__contains__, (b"best ", b"bound ", b"gap "))))
        solve.send_signal(signal.SIGINT)
        printed = solve.communicate(timeout=180)[0]
    os.close(screen)
    result = ddcopt.read_result("out.json")
    assert (solve.returncode, result.stop_reason, ddcopt.check("in.json", result)) == (130, "interrupted", [])
    assert f"makespan     {result.makespan}" in printed


def test_a_second_ctrl_c_ends_a_method_that_does_not_stop(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import signal, time\n"
        "def place(job, free):\n"
        "    first = signal.getsignal(signal.SIGINT)\n"
        "    print('stuck', flush=True)\n"
        "    while signal.getsignal(signal.SIGINT) is first: time.sleep(0.01)\n"
        "    print('still stuck', flush=True)\n"
        "    time.sleep(900)\n"
    )
    with running("-m", "ddcopt", "solve", "library/five.json", "--method", "stuck.py:place") as solve:
        for line in ("stuck\n", "still stuck\n"):
            assert solve.stdout.readline() == line
            solve.send_signal(signal.SIGINT)
        complaint = solve.communicate(timeout=180)[1]
    assert solve.returncode == 130 and "Traceback" not in complaint
