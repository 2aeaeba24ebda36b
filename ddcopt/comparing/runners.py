"""Where the runs of a study go: to processes on this machine, or to a Dask cluster."""

import os
import ssl
import threading
import time
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import Any, NamedTuple

from ddcopt.comparing.folder import StudyRun
from ddcopt.comparing.inputs import RunInputs
from ddcopt.comparing.outcomes import failed_attempt
from ddcopt.comparing.process import FinishedRun, RunTask, run_in_process
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.methods.solving import available_cores

OnProgress = Callable[[int, int, float | None], None]  # runs done, runs in all, and seconds left if known

_CONNECT_SECONDS = 15


class Runner(NamedTuple):
    """Somewhere to send runs."""

    submit: Callable[[RunTask], Future[FinishedRun]]
    collect: Callable[[Future[FinishedRun]], FinishedRun]
    slots: Callable[[], int]  # how many runs may be under way now


@contextmanager
def local_runner(parallel: int | None, workers: int) -> Iterator[Runner]:
    """A runner that makes `parallel` runs at a time on this machine, and kills those left at its end.

    Each run has `workers` threads. By default, there are as many runs at a time as the cores hold.
    """
    cores = available_cores()
    slots = parallel or max(1, cores // workers)
    if slots * workers > cores:
        warnings.warn(
            f"{slots} runs at a time × {workers} threads exceed the {cores} cores, "
            "so each run gets less done within its time limit",
            stacklevel=4,
        )
    cancelled = threading.Event()
    with ThreadPoolExecutor(slots) as pool:
        try:
            yield Runner(
                lambda task: pool.submit(run_in_process, task, cancelled.is_set),
                Future.result,
                lambda: slots,
            )
        finally:
            cancelled.set()


@contextmanager
def cluster_runner(
    address: str, key: PathLike | None, insecure: bool, parallel: int | None
) -> Iterator[Runner]:
    """A runner on Dask. The scheduler hands the run of a lost worker to another, and workers may join."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("a cluster needs Dask: pip install 'ddcopt[cluster]'") from None
    if "://" not in address:
        address = f"{'tcp' if key is None else 'tls'}://{address}"
    security = None
    if address.rpartition("://")[0] in ("tls", "wss"):
        security = _tls_settings(address, key)
    elif key is not None:
        raise InputError(f"{address} does not use TLS, so --cluster-key would do nothing; write tls://")
    elif not insecure:
        _require_loopback(address)
    try:
        client = Client(address, security=security, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        hint = "; it must run with the same key as this command" if security else ""
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}{hint}") from None

    def ask(question: Callable[[], Any]) -> Any:
        try:
            return question()
        except KilledWorker as error:
            reason = f"each of the {error.allowed_failures + 1} workers that ran it died"
            return failed_attempt("crashed", reason, 0), RunInputs()
        except Exception as error:
            raise InputError(
                f"the cluster at {address} failed ({type(error).__name__}: {error}); "
                "finished runs are kept, and the same command resumes"
            ) from None

    with client:
        executor = client.get_executor(pure=False)
        yield Runner(
            lambda task: ask(lambda: executor.submit(run_in_process, task)),
            lambda future: ask(future.result),
            lambda: max(1, min(parallel or 2**31, sum(ask(client.nthreads).values()))),
        )


def run_all(
    runner: Runner,
    runs: Iterable[StudyRun],
    task_of: Callable[[StudyRun], RunTask],
    meanwhile: Callable[[], None],
) -> Iterator[tuple[StudyRun, FinishedRun, float]]:
    """Each run as it ends, with its wall seconds. `meanwhile` is called at least every two seconds."""
    waiting = deque(runs)
    active: dict[Future[FinishedRun], tuple[StudyRun, float]] = {}
    while waiting or active:
        for _ in range(min(len(waiting), runner.slots() - len(active))):
            run = waiting.popleft()
            active[runner.submit(task_of(run))] = run, time.monotonic()
        meanwhile()
        for future in wait(active, timeout=2, return_when=FIRST_COMPLETED).done:
            run, started = active.pop(future)
            yield run, runner.collect(future), time.monotonic() - started


class TimeLeft:
    """Estimates each kind of run apart, since a policy takes a moment and a solver may take its whole limit.

    `kinds` has one entry for each run to come. Until a run of some kind has ended, it is expected to take
    its seconds in `guesses`, or else the mean of all runs so far.
    """

    def __init__(self, kinds: Iterable[str], guesses: Mapping[str, float]) -> None:
        self._left = Counter(kinds)
        self._guesses = guesses
        self._done: Counter[str] = Counter()
        self._spent: dict[str, float] = defaultdict(float)

    def after(self, kind: str, seconds: float, slots: int = 1) -> float:
        """Note a run that has ended, and return the seconds left with `slots` runs at a time."""
        self._left[kind] -= 1
        self._done[kind] += 1
        self._spent[kind] += seconds
        mean = sum(self._spent.values()) / self._done.total()
        expected = {**self._guesses} | {each: self._spent[each] / count for each, count in self._done.items()}
        work = sum(count * expected.get(each, mean) for each, count in self._left.items())
        return work / max(1, min(slots, self._left.total()))


def _tls_settings(address: str, key: PathLike | None) -> Any:
    """The certificate is its own authority, so each side accepts only those who hold the same key."""
    from distributed import Security

    roles = ["tls_ca_file", "tls_client_cert", "tls_client_key"]
    files = {} if key is None else dict.fromkeys(roles, os.fspath(key))
    security = Security(require_encryption=True, **files)
    source = key or "Dask's configuration"
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except ssl.SSLError:
        raise InputError(f"{source}: must hold a private key and its certificate, in PEM format") from None
    except OSError as error:
        raise InputError(f"{source}: cannot read the key: {error.strerror}") from None
    if context is None:
        raise InputError(f"{address} needs the cluster's key: give --cluster-key FILE (cluster_key=FILE)")
    return security


def _require_loopback(address: str) -> None:
    """This goes by the address as it is written, so that nothing is looked up or contacted."""
    from distributed.comm.addressing import parse_host_port

    danger = "can run code as you; start the cluster with TLS and give --cluster-key FILE (cluster_key=FILE)"
    with suppress(ValueError):
        host, _ = parse_host_port(address, default_port=0)
        if host == "localhost" or ip_address(host).is_loopback:
            warnings.warn(f"without TLS, any user of this machine {danger}", stacklevel=5)
            return
    raise InputError(
        f"{address} does not use TLS, so whoever reaches it {danger}, or insist with --insecure "
        "(insecure=True)"
    )
