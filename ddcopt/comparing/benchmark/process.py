"""One run in a process of its own, which ends by its deadline whatever it does."""

import faulthandler
import os
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from ddcopt.backends.child import ChildDied, ChildProcess, Send
from ddcopt.comparing.benchmark.inputs import PRESENT, RunInputs, installed_name, installed_software, state_of
from ddcopt.comparing.benchmark.policy_code import PortableMethod
from ddcopt.comparing.benchmark.watching import FileUse, FileWatcher
from ddcopt.comparing.method_list import is_optimiser
from ddcopt.comparing.outcomes import Attempt, attempt, failed_attempt
from ddcopt.errors import UnsoundResult
from ddcopt.methods.table import find_method
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.simulation.rules import QueueRules

_POLICY_GRACE = 3.0
_OPTIMISER_GRACE = 30.0
_STARTUP_GRACE = 300.0  # a first run waits for the search to compile
_WATCHDOG_GRACE = 2.0
_PARTS = ("policy", "order")  # the folders for copies of a task's code
FinishedRun = tuple[Attempt, RunInputs]


@dataclass(frozen=True)
class RunTask:
    """All that a run needs, so that it can go to a machine that shares no files with this one."""

    instance: Instance
    method: PortableMethod
    options: dict[str, Any]
    order: PortableMethod | None = None  # if it is the user's own
    must_load: bool = False  # a policy that cannot be loaded raises, and is not just a failed attempt

    @property
    def is_optimiser(self) -> bool:
        """Whether the method is an optimiser, and not a policy."""
        return isinstance(self.method.choice, str) and is_optimiser(self.method.choice)

    @property
    def code(self) -> list[PortableMethod]:
        """The method and, if it is the user's own, the order."""
        return [self.method] if self.order is None else [self.method, self.order]

    @property
    def deadline(self) -> float:
        """Seconds from the start of the solve until the run is stopped by force."""
        return 1.1 * self.options["time_limit"] + (_OPTIMISER_GRACE if self.is_optimiser else _POLICY_GRACE)

    def original_of(self, path: str, scratch: Path) -> str | None:
        """The user's file for which a path stands, or None if it is a temporary file of the run."""
        for part, code in zip(_PARTS, self.code, strict=False):
            if Path(path).is_relative_to(scratch / part):
                return str(code.folder / Path(path).relative_to(scratch / part))
        return None if Path(path).is_relative_to(scratch) else path

    def timed_out(self, place: str) -> Attempt:
        """The attempt of this run if it reached its deadline at `place`."""
        reason = f"stopped at the deadline of {self.deadline:.0f} s{place}"
        return failed_attempt("timeout", reason, self.deadline)


def run_in_process(task: RunTask, cancelled: Callable[[], bool] = lambda: False) -> Attempt:
    """Make a run in a child process. A crash or a hang is a failed attempt."""
    return run_with_inputs(task, cancelled)[0]


def run_with_inputs(task: RunTask, cancelled: Callable[[], bool] = lambda: False) -> FinishedRun:
    """Like `run_in_process`, and say what the run rested on. Any executor can call this."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(task.options["workers"]))
    started = time.monotonic()
    heard: list[Attempt] = []
    software: dict[str, str] = {}
    files: dict[str, str] = {}

    def hear(message: Attempt | FileUse | dict[str, str]) -> None:
        if isinstance(message, Attempt):
            heard.append(message)
        elif not isinstance(message, FileUse):
            software.update(message)
        elif (path := task.original_of(message.path, child.scratch)) is not None:
            name = installed_name(path)
            if name not in files or (message.was_read and files[name] == PRESENT):
                files[name] = state_of(message)

    def should_stop() -> bool:
        return bool(heard) or cancelled() or time.monotonic() > started + task.deadline + _STARTUP_GRACE

    try:
        with ChildProcess(threads) as child:
            child.call(f"{__name__}:make_run", task, on_message=hear, should_stop=should_stop)
    except ChildDied as death:
        lines = death.error_output.splitlines()
        own_files = [name for code in task.code for name in code.files]
        frames = [line for line in lines if any(f'{name}", line' in line for name in own_files)]
        place = f", at {frames[-1].strip()}" if frames else ""
        if any(line.startswith("Timeout (") for line in lines):
            heard.append(task.timed_out(place))
        heard.append(failed_attempt("crashed", f"the process {death}{place}", time.monotonic() - started))
    except UnsoundResult as error:
        heard.append(
            failed_attempt("crashed", str(error).strip().splitlines()[-1], time.monotonic() - started)
        )
    return heard[0] if heard else task.timed_out(""), RunInputs(software=software, files=files)


def make_run(task: RunTask, send: Send) -> None:
    """The child's side of `run_with_inputs`: it sends its software, the files it uses, and the attempt."""
    instance = task.instance
    scratch = Path(tempfile.gettempdir())
    send(installed_software(task.options.get("solver", "highs") if task.is_optimiser else "highs"))
    if task.method.choice in ("auto", "search"):
        from ddcopt.search.readiness import wait_for_kernels

        wait_for_kernels()  # or a study's first runs would have no search
    if task.is_optimiser:
        # Loading a solver takes a second or two, which would drown the times of easy instances.
        for_no_jobs = {key: value for key, value in task.options.items() if key != "start"}
        attempt(instance.replace(jobs=()), task.method.unpack(scratch / "policy"), **for_no_jobs)
    main_thread = threading.get_ident()
    threading.Timer(
        task.deadline, lambda: send(task.timed_out(_place_of(sys._current_frames()[main_thread])))
    ).start()
    # Compiled code can keep Python's threads from running; this watchdog needs none of them.
    faulthandler.dump_traceback_later(task.deadline + _WATCHDOG_GRACE, exit=True)
    folders = [code.put_in_place(scratch / part) for part, code in zip(_PARTS, task.code, strict=False)]
    if any(code.folder for code in task.code):
        FileWatcher(send).start()
    method = task.method.load(folders[0])
    options = dict(task.options)
    if task.order is not None:
        options["order"] = task.order.load(folders[1])
    if task.must_load:
        find_method(method, rules=QueueRules(options.get("order", "own")))
    made = attempt(instance, method, **options)
    if (reason := made.outcome.reason) is not None:
        for folder in filter(Path.is_absolute, folders):
            reason = reason.replace(f"{folder}{os.sep}", "")  # a report is for other people's eyes
        made = Attempt(made.result.replace(reason=reason), made.outcome.replace(reason=reason))
    send(made)


def _place_of(frame: FrameType) -> str:
    """The job that a hung policy was given, and the line that it has reached."""
    for caller, line in reversed(list(traceback.walk_stack(frame))):
        jobs = [value for value in list(caller.f_locals.values()) if isinstance(value, Job)]
        if jobs and not caller.f_globals.get("__name__", "").startswith("ddcopt."):
            return f", while placing job {jobs[0].name} ({Path(caller.f_code.co_filename).name}, line {line})"
    return ""
