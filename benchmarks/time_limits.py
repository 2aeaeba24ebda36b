"""How promptly `solve` returns at a time limit and after Ctrl-C, on the largest inputs that it promises.

    python benchmarks/time_limits.py

It rewrites its tables in docs/performance.md. The baseline is the promise: the limit plus 10% plus 1 s.
It also times `describe`, which has no limit, beside the time to load the instance.
"""

import os
import signal
import tempfile
import threading
from pathlib import Path

import loading
from field_instances import unequal_hosts
from measuring import auto, measure, publish, stored

import ddcopt

SIZES = ((1000, 500), (16, 25_000), (4760, 25_000))  # hosts and jobs; 4,760 hosts make 4,998 pools
SHORT, LONG = 1, 20
FOR_FLOW = 5
CTRL_C_AFTER = 10


def interrupted(instance: ddcopt.Instance, time_limit: float, workers: int) -> ddcopt.Result:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    threading.Timer(time_limit, os.kill, [os.getpid(), signal.SIGINT]).start()
    return auto(instance, 60, workers)


def uncompiled(instance: ddcopt.Instance, time_limit: float, workers: int) -> ddcopt.Result:
    return auto(instance, time_limit, workers)


def least_flow(instance: ddcopt.Instance, time_limit: float, workers: int) -> ddcopt.Result:
    return ddcopt.solve(instance, objective="flow", time_limit=time_limit, workers=workers)


def main() -> None:
    rows = []
    described = []
    for hosts, jobs in SIZES:
        file = stored(f"unequal-{hosts}-{jobs}", lambda size=(hosts, jobs): unequal_hosts(0, *size, True))
        runs = {f"limit of {limit} s": measure(auto, file, limit) for limit in (SHORT, LONG)}
        name = f"{jobs:,} jobs, {hosts:,} hosts"
        whole, reading = (loading.measure(task, Path(file)) for task in ("describe", "load"))
        described.append((name, f"{whole.seconds:.1f}", round(whole.megabytes), f"{reading.seconds:.1f}"))
        if jobs > hosts:
            runs[f"limit of {FOR_FLOW} s, for `flow`"] = measure(least_flow, file, FOR_FLOW)
            runs[f"Ctrl-C after {CTRL_C_AFTER} s"] = measure(interrupted, file, CTRL_C_AFTER)
        if jobs > 100 * hosts:
            with tempfile.TemporaryDirectory() as empty:
                os.environ["NUMBA_CACHE_DIR"] = empty
                runs[f"limit of {LONG} s, nothing compiled"] = measure(uncompiled, file, LONG, compiled=False)
                del os.environ["NUMBA_CACHE_DIR"]
        for stop, run in runs.items():
            figures = f"{run.seconds:.1f}", f"{run.bound:,} to {run.value:,}", run.megabytes
            rows.append((name, stop, *figures))
    publish("limits", ["Instance", "Stop", "Seconds", "Bound to value", "Peak MB"], rows)
    publish("describe", ["Instance", "CPU seconds", "Peak MB", "Seconds of `load` alone"], described)


if __name__ == "__main__":
    main()
