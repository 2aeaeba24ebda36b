"""How the search's functions are compiled, and kept on disk.

Every function is cached by itself, so a compilation that is cut short goes on from there the next time.
"""

import hashlib
import re
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numba import config, float32, float64, int64, njit

# The arrays that kernels take. A kernel is compiled for the types that its annotations name.
Ints = Annotated[np.ndarray, int64[::1]]
IntTable = Annotated[np.ndarray, int64[:, ::1]]
Floats = Annotated[np.ndarray, float64[::1]]
FloatTable = Annotated[np.ndarray, float64[:, ::1]]
Floats32 = Annotated[np.ndarray, float32[::1]]
Float32Table = Annotated[np.ndarray, float32[:, ::1]]

# Kernels allocate nothing, so they can do without reference counts, which would double their time.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": True, "no_cfunc_wrapper": True}


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, to be copied into each caller."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, and that is too large to copy into each caller."""
    return _compiled(function, no_cpython_wrapper=True)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It lets other threads run meanwhile."""
    return _compiled(function, nogil=True)


def _compiled(function: Callable[..., Any], **options: bool) -> Any:
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
    compiled = njit(**options, **_OPTIONS)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        config.CACHE_DIR = _temporary_cache().name
        compiled.enable_caching()
    return compiled


@cache
def _digest(source: Path) -> str:
    """numba's cache notices a change in a function's own file, but not in the kernels that it imports."""
    text = source.read_text(encoding="utf-8")
    imported = re.findall(r"^from ddcopt\.search\.(\w+_kernel) import", text, re.MULTILINE)
    digests = [_digest(source.with_stem(name)) for name in imported]
    return hashlib.sha256("".join([text, *digests]).encode()).hexdigest()[:10]


@cache
def _temporary_cache() -> tempfile.TemporaryDirectory[str]:
    warnings.warn("no folder can keep the compiled search; set NUMBA_CACHE_DIR to one", stacklevel=1)
    return tempfile.TemporaryDirectory(prefix="ddcopt-", ignore_cleanup_errors=True)
