"""The program that ends a child process, with all that it started, and removes its temporary folder.

It waits for its stdin, which the parent writes to or, by dying, closes. A thread in the child could not do
this job, because compiled code can keep Python's threads from running. It imports nothing from ddcopt.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress

TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def ignore_terminations() -> None:
    """Leave SIGTERM and SIGHUP to the parent: Slurm and systemd send them to every process of a job."""
    for number in TERMINATIONS:
        signal.signal(number, signal.SIG_IGN)
    if hasattr(os, "register_at_fork"):  # a policy must still be able to terminate a pool of its own
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


if __name__ == "__main__":
    ignore_terminations()
    os.read(0, 1)
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(int(sys.argv[1]), signal.SIGTERM)
        else:
            os.killpg(int(sys.argv[1]), signal.SIGKILL)
    shutil.rmtree(sys.argv[2], ignore_errors=True)
