"""Sending runs to a Dask cluster, over a connection that only its owner can use."""

import os
import ssl
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import Any

from ddcopt.comparing.benchmark.dispatch import Runner
from ddcopt.comparing.benchmark.inputs import RunInputs
from ddcopt.comparing.benchmark.process import run_with_inputs
from ddcopt.comparing.outcomes import failed_attempt
from ddcopt.errors import InputError
from ddcopt.files import PathLike

_CONNECT_SECONDS = 15
_ENCRYPTED = ("tls", "wss")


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
    if address.rpartition("://")[0] in _ENCRYPTED:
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
            lambda task: ask(lambda: executor.submit(run_with_inputs, task)),
            lambda future: ask(future.result),
            lambda: max(1, min(parallel or 2**31, sum(ask(client.nthreads).values()))),
        )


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
