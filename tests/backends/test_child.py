import os

import pytest

from ddcopt import InputError
from ddcopt.backends.child import ChildDied, run_in_child


def run(name, task=None, stop_at_first=False):
    heard = []
    run_in_child(
        f"tests.support.child_tasks:{name}",
        task,
        on_message=heard.append,
        should_stop=lambda: stop_at_first and bool(heard),
    )
    return heard


def test_a_child_is_used_again_also_after_a_refusal():
    first = run("tell_pid")
    with pytest.raises(InputError, match="too large"):
        run("refuse", "too large")
    assert run("tell_pid") == first != [os.getpid()]


@pytest.mark.parametrize("name", ["hang", "chatter"])
def test_a_task_that_never_ends_is_ended_with_its_process(name):
    pid = run(name, stop_at_first=True)[0]
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_crash_is_reported_and_the_next_task_runs():
    with pytest.raises(ChildDied, match="code 7"):
        run("crash")
    assert len(run("tell_pid")) == 1
