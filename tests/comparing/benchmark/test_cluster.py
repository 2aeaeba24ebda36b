import json
import os
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from subprocess import DEVNULL

import pytest

import ddcopt
from ddcopt.comparing.benchmark import dispatch
from tests.support.studies import GATED_POLICY, has_ended, running, wait_until

pytest.importorskip("distributed")
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture
def cluster(tmp_path):
    """The address of a scheduler, and the folder and the process ids of its two workers."""
    (away := tmp_path / "away").mkdir()
    with ExitStack() as stack:

        def dask(*arguments):
            scratch = os.environ | {"TMPDIR": str(away)}
            quiet = {"cwd": away, "stdout": DEVNULL, "stderr": DEVNULL, "env": scratch}
            return stack.enter_context(running("-m", "dask", *arguments, *LOOPBACK, **quiet)).pid

        dask("scheduler", "--port", 0, "--scheduler-file", "scheduler.json")
        file = away / "scheduler.json"
        address = json.loads(wait_until(lambda: file.exists() and file.read_text()))["address"]
        yield address, away, [dask("worker", address, "--nthreads", 1, "--no-nanny") for _ in range(2)]


def test_a_worker_killed_midway_loses_nothing_and_the_policy_is_sent_along(library, cluster):
    address, away, workers = cluster
    Path("code").mkdir()
    Path("code/mine.py").write_text("from gated import place\n")
    Path("code/gated.py").write_text(GATED_POLICY)

    def hide_the_code(*_):
        shutil.rmtree("code", ignore_errors=True)

    def kill_a_worker():
        try:
            wait_until(lambda: len(list(away.glob("waiting-*"))) == 2)
            (waiting,) = away.glob(f"waiting-*-{workers[0]}")
            os.kill(workers[0], signal.SIGKILL)
            wait_until(lambda: has_ended(int(waiting.name.split("-")[1])))
        finally:
            (away / "open").touch()

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_a_worker)
        table = ddcopt.bench(
            "pair", "code/mine.py:place", out="study", cluster=address, progress=hide_the_code
        )
        killing.result()
    assert list(table["makespan"]) == [7, 6]
    assert len(list(away.glob("waiting-*"))) == 3  # the lost run was made again


def test_a_scheduler_that_does_not_answer_is_bad_input(library, cli, monkeypatch):
    monkeypatch.setattr(dispatch, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        outcome = cli("bench", "five", "--out", "study", "--cluster", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert outcome.code == 2 and "cannot reach a Dask scheduler" in outcome.err
