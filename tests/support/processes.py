"""Finding the processes that a test has started, however far they were handed down."""

from contextlib import suppress
from pathlib import Path


def processes_with(variable):
    """The ids of the living processes whose environment holds NAME=VALUE. Only Linux can tell."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if variable.encode() in path.read_bytes().split(b"\0"):
                found.append(int(path.parent.name))
    return found
