"""The program of a run's own process: it solves the task in a scratch folder, and leaves the answer there."""

import faulthandler
import os
import pickle
import shutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from types import FrameType

from ddcopt.comparing.benchmark.process import (
    ANSWER_FILE,
    TASK_FILE,
    Answer,
    Task,
    failed,
    kill_with_children,
)
from ddcopt.comparing.outcomes import failure_of, outcome_of
from ddcopt.errors import InputError
from ddcopt.files import write_json
from ddcopt.formats.instance_json import read_instance
from ddcopt.methods.solving import solve
from ddcopt.problem.job import Job


def main(scratch: Path) -> None:
    _end_with_parent(scratch)
    task: Task = pickle.loads((scratch / TASK_FILE).read_bytes())
    (scratch / "instance.json").write_bytes(task.instance)
    instance = read_instance(scratch / "instance.json")
    if task.method.choice in ("auto", "search"):
        from ddcopt.search.readiness import wait_for_kernels

        wait_for_kernels()  # or a study's first runs would have no search
    if task.is_optimiser:
        # Loading a solver takes a second or two, which would drown the times of easy instances.
        with suppress(InputError):
            solve(instance.replace(jobs=()), task.method.unpack(scratch / "policy"), **task.options)
    _end_at_deadline(scratch, task.deadline)
    started = time.monotonic()
    try:
        result = solve(instance, task.method.unpack(scratch / "policy"), **task.options)
    except InputError as error:
        outcome, reason = failure_of(error, time.monotonic() - started), str(error)
        for folder in filter(None, (scratch / "policy", task.method.folder)):
            reason = reason.replace(f"{folder}{os.sep}", "")  # a report is for other people's eyes
        _finish(scratch, {"outcome": outcome.replace(reason=reason).model_dump()})
    else:
        _finish(scratch, result.to_dict() | {"outcome": outcome_of(instance, result).model_dump()})


def _finish(scratch: Path, answer: Answer) -> None:
    write_json(scratch / ANSWER_FILE, answer)
    os._exit(0)  # a thread that the policy left running must not hold the process


def _end_with_parent(scratch: Path) -> None:
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        shutil.rmtree(scratch, ignore_errors=True)
        kill_with_children(os.getpid())

    threading.Thread(target=watch, daemon=True).start()


def _end_at_deadline(scratch: Path, deadline: float) -> None:
    main_thread = threading.get_ident()

    def watch() -> None:
        time.sleep(deadline)
        place = _place_of(sys._current_frames()[main_thread])
        _finish(scratch, failed("timeout", f"stopped at the deadline of {deadline:.0f} s{place}", deadline))

    threading.Thread(target=watch, daemon=True).start()
    # Compiled code can keep Python's threads from running; this watchdog needs none of them.
    faulthandler.enable()
    faulthandler.dump_traceback_later(deadline + 10, exit=True)


def _place_of(frame: FrameType) -> str:
    """The job that a hung policy was given, and the line that it has reached."""
    for caller, line in reversed(list(traceback.walk_stack(frame))):
        if caller.f_globals.get("__name__", "").startswith("ddcopt."):
            continue
        if job := next((value for value in list(caller.f_locals.values()) if isinstance(value, Job)), None):
            return f", while placing job {job.name} ({Path(caller.f_code.co_filename).name}, line {line})"
    return ""


if __name__ == "__main__":
    main(Path(sys.argv[1]))
