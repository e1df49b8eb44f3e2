"""How inner loops are compiled: without the GIL, once, and quick to load afterwards.

Compiled code here never allocates; its callers pass every array in. It therefore needs nothing
of Numba's runtime, which is what lets a fresh process load it without starting the compiler.
"""

import fcntl
import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

# NumPy's error model has no check for division by zero, which would keep loops from vectorising.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _KernelCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole library of functions, and scipy.linalg with it: that
        # doubles the time to a process's first image, and only compiling needs it.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba watches a kernel's own file, but not those of the routines that it calls.
        newest = max(path.stat().st_mtime for path in Path(__file__).parent.glob("views/**/*.py"))
        return super()._index_key(sig, codegen), newest


def jit_entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop that Python calls, and keep its machine code on disk."""
    compiled = njit(function, nogil=True, **_OPTIONS)
    # Where no folder can be written, as in a read-only container, each process compiles its own.
    with suppress(RuntimeError):
        compiled._cache = _KernelCache(function)
        compiled._compile_for_args = _in_turn(compiled._compile_for_args, inspect.getfile(function))
    return compiled


def _in_turn(build: Callable[..., Any], source: str) -> Callable[..., Any]:
    """Of the workers that start together one compiles, and the others then load its work."""

    def locked(*arguments: Any) -> Any:
        with open(source) as file:
            with suppress(OSError):  # not every file system has locks
                fcntl.flock(file, fcntl.LOCK_EX)
            return build(*arguments)

    return locked


def jit_routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels and other routines call."""
    return njit(function, no_cpython_wrapper=True, **_OPTIONS)
