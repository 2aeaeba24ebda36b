import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from subprocess import DEVNULL

import psutil
import pytest

import ddcopt
from tests.support import doc_pages
from tests.support.studies import GATED_POLICY, has_ended, running, wait_until

distributed = pytest.importorskip("distributed")
CONNECT_SECONDS = "ddcopt.comparing.runners._CONNECT_SECONDS"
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

    with ThreadPoolExecutor() as pool, pytest.warns(UserWarning, match="any user of this machine"):
        killing = pool.submit(kill_a_worker)
        table = ddcopt.bench(
            "pair", "code/mine.py:place", out="study", cluster=address, progress=hide_the_code
        )
        killing.result()
    assert list(table["makespan"]) == [7, 6]
    assert len(list(away.glob("waiting-*"))) == 3  # the lost run was made again


def test_a_scheduler_that_does_not_answer_is_bad_input(library, cli, monkeypatch):
    monkeypatch.setattr(CONNECT_SECONDS, 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        outcome = cli("bench", "five", "--out", "study", "--cluster", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert outcome.code == 2 and "cannot reach a Dask scheduler" in outcome.err


def new_key(name):
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ddcopt -keyout {name} -out {name}"
    subprocess.run(command.split(), check=True, capture_output=True)
    return name


@pytest.fixture
def slurm_job(library):
    """The manual's script, on a "cluster" that is this machine's loopback. Its policy waits for a file."""
    manual = Path(ddcopt.__file__).parents[1] / "docs" / "bench.md"
    (script,) = (block.text for block in doc_pages.blocks_of(manual) if block.file == "study.sbatch")
    Path("study.sbatch").write_text(script.replace("bench all", "bench cxl-small").replace(",auto", ""))
    Path("my_policy.py").write_text(GATED_POLICY)
    Path(".venv/bin").mkdir(parents=True)
    Path(".venv/bin/activate").write_text(
        f'PATH="{Path(sys.executable).parent}:$PATH" TMPDIR=$PWD\n'
        'hostname() { echo 127.0.0.1; }\nsrun() { shift; exec "$@" --host 127.0.0.1; }\n'
    )
    as_bash = "import os; os.execvp('bash', ['bash', 'study.sbatch'])"
    with open("log", "w") as log, running("-c", as_bash, stdout=log, stderr=log) as job:
        wait_until(lambda: list(Path().glob("waiting-*")) or job.poll() is not None)
        assert job.poll() is None, Path("log").read_text()
        yield job


def test_the_manuals_slurm_script_admits_only_the_holder_of_its_key(slurm_job, cli, monkeypatch):
    (private,) = Path().glob("dask.*")
    address = json.loads((private / "scheduler.json").read_text())["address"]
    assert address.startswith("tls://127.0.0.1:") and private.stat().st_mode & 0o077 == 0

    listening = []
    for process in psutil.Process(slurm_job.pid).children(recursive=True):
        with suppress(psutil.Error):  # a run's process may end at any moment
            if "child_" not in " ".join(process.cmdline()):
                listening += [each.laddr for each in process.net_connections() if each.status == "LISTEN"]
    assert {place.ip for place in listening} == {"127.0.0.1"}
    answers = []
    for place in listening:
        with closing(http.client.HTTPConnection(*place, timeout=180)) as browser, suppress(OSError):
            browser.request("GET", "/health")
            answers.append(browser.getresponse().status)
    assert answers == [404, 404]  # the HTTP ports of the scheduler and the worker; the others speak only TLS

    with monkeypatch.context() as patch:
        patch.setattr(CONNECT_SECONDS, 1)
        for options in ([], ["--cluster-key", new_key("other.pem")]):
            outcome = cli(
                "bench", "five", "--out", "no", "--cluster", address.removeprefix("tls://"), *options
            )
            assert outcome.code == 2 and "cannot reach" in outcome.err and not Path("no").exists()
    table = ddcopt.bench("five", "ff", out="yes", cluster=address, cluster_key=private / "key.pem")
    assert list(table["makespan"]) == [7]

    Path("open").touch()
    assert slurm_job.wait(180) == 0, Path("log").read_text()
    assert list(ddcopt.studies.read_study("study")["status"]) == ["feasible", "feasible"]
    assert not private.exists()


class Connecting(Exception):
    pass


@pytest.fixture
def no_connection(library, monkeypatch):
    """Dask's client is replaced, so that no address of these tests is looked up or contacted."""

    def client(address, security, **_):
        raise Connecting(address, security)

    monkeypatch.setattr(distributed, "Client", client)


@pytest.mark.parametrize(
    "address",
    ["node.invalid:8786", "tcp://192.0.2.1:8786", "ws://localhost.invalid:1", "[2001:db8::1]:1", ":8786", ""],
)
def test_a_plain_connection_is_refused_unless_the_user_insists(no_connection, cli, address):
    outcome = cli("bench", "five", "--out", "study", "--cluster", address)
    assert outcome.code == 2 and "--insecure" in outcome.err and not Path("study").exists()
    with pytest.raises(Connecting):
        ddcopt.bench("five", out="study", cluster=address, insecure=True)


@pytest.mark.parametrize("address", ["localhost:8786", "tcp://127.0.0.2:8786", "[::1]:8786"])
def test_a_plain_connection_on_loopback_draws_a_warning(no_connection, address):
    with pytest.raises(Connecting), pytest.warns(UserWarning, match="any user of this machine"):
        ddcopt.bench("five", out="study", cluster=address)


def test_dasks_own_configuration_can_hold_the_key(no_connection):
    import dask

    key = new_key("key.pem")
    settings = {"distributed.comm.tls.ca-file": key, "distributed.comm.tls.client.cert": key}
    with dask.config.set(settings), pytest.raises(Connecting) as connecting:
        ddcopt.bench("five", out="study", cluster="tls://node.invalid:1")
    assert connecting.value.args[1].require_encryption


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cluster", "tls://node.invalid:1"], "needs the cluster's key"),
        (["--cluster", "tcp://node.invalid:1", "--cluster-key", "key.pem"], "write tls://"),
        (["--cluster", "node.invalid:1", "--cluster-key", "gone.pem"], "gone.pem: cannot read"),
        (["--cluster", "node.invalid:1", "--cluster-key", "library/five.json"], "in PEM format"),
        (["--cluster-key", "key.pem"], "give its address"),
    ],
)
def test_a_key_that_cannot_be_used_is_bad_input(no_connection, cli, options, message):
    outcome = cli("bench", "five", "--out", "study", *options)
    assert outcome.code == 2 and message in outcome.err
