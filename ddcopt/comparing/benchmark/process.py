"""One run in a process of its own, which ends by its deadline whatever it does."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ddcopt.comparing.benchmark.policy_code import PortableMethod
from ddcopt.comparing.method_list import is_optimiser
from ddcopt.comparing.outcomes import Failure, Outcome
from ddcopt.formats.json_document import read_json

TASK_FILE, ANSWER_FILE = "task.pickle", "answer.json"
_POLICY_GRACE = 3.0
_OPTIMISER_GRACE = 30.0
_STARTUP_GRACE = 300.0  # a first run waits for the search to compile
Answer = dict[str, Any]  # the fields of a result, if there is one, and an "outcome"


@dataclass(frozen=True)
class Task:
    """All that a run needs, so that it can go to a machine that shares no files with this one."""

    instance: bytes  # its JSON file
    method: PortableMethod
    options: dict[str, Any]

    @property
    def is_optimiser(self) -> bool:
        return isinstance(self.method.choice, str) and is_optimiser(self.method.choice)

    @property
    def deadline(self) -> float:
        """Seconds from the start of the solve until the run is stopped by force."""
        return 1.1 * self.options["time_limit"] + (_OPTIMISER_GRACE if self.is_optimiser else _POLICY_GRACE)


def failed(status: Failure, reason: str, seconds: float) -> Answer:
    return {"outcome": Outcome(status=status, reason=reason, seconds=round(seconds, 4)).model_dump()}


def run_in_process(task: Task, cancelled: threading.Event | None = None) -> Answer:
    """Any executor can run this. Dask's workers may start a subprocess, but no `multiprocessing` child."""
    with tempfile.TemporaryDirectory(prefix="ddcopt-run-", ignore_cleanup_errors=True) as name:
        scratch, started = Path(name), time.monotonic()
        (scratch / TASK_FILE).write_bytes(pickle.dumps(task))
        with (scratch / "stderr").open("w+b") as log:
            code = _run_child(task, scratch, log.fileno(), cancelled or threading.Event())
            log.seek(max(0, log.seek(0, os.SEEK_END) - 20_000))
            last_words = log.read().decode(errors="replace").strip().splitlines()
        if (scratch / ANSWER_FILE).exists():
            return read_json(scratch / ANSWER_FILE)
    seconds = time.monotonic() - started
    place = next(
        (f", at {line.strip()}" for line in reversed(last_words) if _is_policy_frame(line, task)), ""
    )
    if code is None or any(line.startswith("Timeout (") for line in last_words):
        return failed("timeout", f"stopped at the deadline of {task.deadline:.0f} s{place}", seconds)
    if code < 0:
        return failed("crashed", f"killed by signal {-code} ({signal.strsignal(-code)}){place}", seconds)
    said = f": {last_words[-1][:500]}" if last_words else ""
    return failed("crashed", f"the process ended with status {code} and no result{said}", seconds)


def _is_policy_frame(line: str, task: Task) -> bool:
    return any(f'{name}", line' in line for name in task.method.files)


def _run_child(task: Task, scratch: Path, log: int, cancelled: threading.Event) -> int | None:
    """The exit status, or None if the process had to be killed."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(task.options["workers"]))
    limit = time.monotonic() + task.deadline + _STARTUP_GRACE
    # The pipe is a lifeline: when this process dies, even by kill -9, the child reads its end and quits.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "ddcopt.comparing.benchmark.child", str(scratch)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=log,
        env=os.environ | threads | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,  # Ctrl-C must not turn half a run into a finished one
    ) as child:
        try:
            while time.monotonic() < limit and not cancelled.is_set():
                with suppress(subprocess.TimeoutExpired):
                    return child.wait(0.1)
            return None
        finally:
            kill_with_children(child.pid)


def kill_with_children(leader: int) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)
