import os
import signal

import pytest

from ddcopt import InputError
from ddcopt.backends.child import ChildDied, ChildProcess, run_in_child
from tests.support.studies import has_ended, running, wait_until


def run(name, task=None, stop_at_first=False):
    heard = []
    run_in_child(
        f"tests.support.child_tasks:{name}",
        task,
        on_message=heard.append,
        should_stop=lambda: stop_at_first and bool(heard),
    )
    return heard


def test_a_child_is_used_again():
    assert run("tell_pid") == run("tell_pid") != [os.getpid()]


def test_a_refusal_is_raised_in_the_parent():
    with pytest.raises(InputError, match="too large"):
        run("refuse", "too large")


@pytest.mark.parametrize("name", ["hang", "chatter"])
def test_a_task_that_never_ends_is_ended_with_its_process(name):
    pid = run(name, stop_at_first=True)[0]
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_crash_is_reported_and_the_next_task_runs():
    with pytest.raises(ChildDied, match="status 7: its last words"):
        run("crash")
    assert len(run("tell_pid")) == 1


def test_a_crash_is_noticed_while_a_fork_holds_the_pipe():
    with ChildProcess() as child, pytest.raises(ChildDied, match="signal 11") as death:
        child.call("tests.support.child_tasks:fork_and_crash")
    assert "fork_and_crash" in death.value.error_output
    assert not child.scratch.exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_to_the_whole_job_is_left_to_the_parent(number):
    heard = []
    with ChildProcess({"FOR_THE_CHILD": "alive"}) as child:
        assert child.call("tests.support.child_tasks:signal_itself", number, on_message=heard.append)
    assert heard == ["alive"]


def test_nothing_outlives_a_killed_parent():
    code = """if True:
        from ddcopt.backends.child import ChildProcess
        function = "tests.support.child_tasks:start_a_program_and_hold_the_interpreter"
        ChildProcess().call(function, on_message=lambda line: print(line, flush=True))
    """
    with running("-c", code) as parent:
        child, program, scratch = parent.stdout.readline().split()
        parent.kill()
        wait_until(lambda: has_ended(child) and has_ended(program) and not os.path.exists(scratch), 30)
