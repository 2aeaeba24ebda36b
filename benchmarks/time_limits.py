"""How promptly `solve` returns at a time limit and after Ctrl-C, on the largest inputs that it promises.

    python benchmarks/time_limits.py

It rewrites its table in docs/performance.md. The baseline is the promise: the limit plus 10% plus 1 s.
"""

import os
import signal
import tempfile
import threading

from field_instances import unequal_hosts
from measuring import auto, measure, publish, stored

import ddcopt

SIZES = ((1000, 500), (16, 25_000), (4760, 25_000))  # hosts and jobs; 4,760 hosts make 4,998 pools
SHORT, LONG = 1, 20
CTRL_C_AFTER = 10


def interrupted(instance: ddcopt.Instance, time_limit: float, workers: int) -> ddcopt.Result:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    threading.Timer(time_limit, os.kill, [os.getpid(), signal.SIGINT]).start()
    return auto(instance, 60, workers)


def uncompiled(instance: ddcopt.Instance, time_limit: float, workers: int) -> ddcopt.Result:
    return auto(instance, time_limit, workers)


def main() -> None:
    rows = []
    for hosts, jobs in SIZES:
        file = stored(f"unequal-{hosts}-{jobs}", lambda size=(hosts, jobs): unequal_hosts(0, *size, True))
        runs = {f"limit of {limit} s": measure(auto, file, limit) for limit in (SHORT, LONG)}
        if jobs > hosts:
            runs[f"Ctrl-C after {CTRL_C_AFTER} s"] = measure(interrupted, file, CTRL_C_AFTER)
        if jobs > 100 * hosts:
            with tempfile.TemporaryDirectory() as empty:
                os.environ["NUMBA_CACHE_DIR"] = empty
                runs[f"limit of {LONG} s, nothing compiled"] = measure(uncompiled, file, LONG, compiled=False)
                del os.environ["NUMBA_CACHE_DIR"]
        for stop, run in runs.items():
            figures = f"{run.seconds:.1f}", f"{run.bound:,} to {run.value:,}", run.megabytes
            rows.append((f"{jobs:,} jobs, {hosts:,} hosts", stop, *figures))
    publish("limits", ["Instance", "Stop", "Seconds", "Bound to makespan", "Peak MB"], rows)


if __name__ == "__main__":
    main()
