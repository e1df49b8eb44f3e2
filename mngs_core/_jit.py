"""Compile inner loops with Numba, and cache their machine code on disk."""

import fcntl
import functools
import hashlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from numbers import Number
from pathlib import Path
from types import CodeType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

# NumPy's error model has no check for division by zero, which would keep loops from vectorising.
_OPTIONS = {"error_model": "numpy"}
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}


def jit_routine(function: Callable[..., Any]) -> Any:
    """Compile a function that other compiled functions call."""
    return numba.njit(function, **_OPTIONS)


def jit_entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only Python calls, with positional arguments. It releases the GIL."""
    compiled, first_call = None, threading.Lock()

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        # This waits for the first call because routines may be defined further down the module.
        if compiled is None:
            with first_call:
                compiled = compiled or _compile(function, arguments)
        return compiled(*arguments)

    return call


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start to load the cache line at an address, which need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, place = ir.IntType(32), builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [place.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [place, word(0), word(3), word(1)])

    return numba.void(numba.int64), generate


def _compile(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Return the cached dispatcher. Of the processes that start together, only one compiles."""
    # Numba notices a change to the function's own file, but not to constants and routines from
    # other files. It names cache files after the function, so the name carries their digest.
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {_OPTIONS}".encode())
    for content in _dependencies(function, set()):
        digest.update(content)
    function.__qualname__ = name = f"{function.__name__}_{digest.hexdigest()[:16]}"
    try:
        compiled = numba.njit(function, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # no folder can be written, as in a read-only container
        return numba.njit(function, nogil=True, **_OPTIONS)
    # NFS locks only files that are open for writing. Without locks, each process compiles.
    with suppress(OSError), open(Path(compiled.stats.cache_path, f"{name}.lock"), "a+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        lock.seek(0)
        if not lock.read():
            compiled.compile(tuple(map(numba.typeof, arguments)))
            lock.write("compiled")
    return compiled


def _dependencies(value: Any, seen: set[Any]) -> Iterator[bytes]:
    """Yield a constant's value, or a function's source file and the globals that it reaches."""
    value = inspect.unwrap(value) if callable(value) else value
    if isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape}".encode() + value.tobytes()
    elif isinstance(value, tuple):
        for item in value:
            yield from _dependencies(item, seen)
    elif isinstance(value, Number | str | np.generic | np.dtype | type):
        yield repr(value).encode()
    elif inspect.isfunction(value) and value not in seen and _is_ours(value.__module__):
        seen.add(value)
        with suppress(OSError):  # a notebook cell has no file, and Numba tracks its source
            yield Path(inspect.getfile(value)).read_bytes()
        used = _globals(value.__globals__, sorted(_names(value.__code__)))
        yield from _dependencies((*used, value.__defaults__), seen)


def _globals(namespace: dict[str, Any], names: list[str]) -> Iterator[Any]:
    """Yield the values of these names, also where they are read as `module.name`."""
    for name in filter(namespace.__contains__, names):
        if not inspect.ismodule(value := namespace[name]):
            yield value
        elif _is_ours(value.__name__):
            yield from _globals(vars(value), [other for other in names if other != name])


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] not in _LIBRARIES


def _names(code: CodeType) -> set[str]:
    nested = (_names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return set(code.co_names).union(*nested)
