"""How the kernels are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit

# numba's cache notices a change in a function's own file only, so each name carries a digest of them all.
_SOURCES = sorted(Path(__file__).parent.glob("*_kernel.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:10]
# Kernels allocate nothing, so they can do without reference counts, which would double their time.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": True, "no_cfunc_wrapper": True}


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call."""
    return njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def routine(function: Callable[..., Any]) -> Any:
    """Like `helper`, but too large to copy into each caller."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It lets other threads run, and is kept on disk where that is possible."""
    function.__qualname__ += f"_{_DIGEST}"
    compiled = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled.enable_caching()
    return compiled
