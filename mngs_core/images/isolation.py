"""Decoding in a child process, so that a file which hangs or crashes a codec harms only itself."""

import contextlib
import math
import os
import re
import resource
import threading
from collections.abc import Callable, Sequence
from functools import partial
from subprocess import DEVNULL
from typing import Self
from weakref import WeakSet

from mngs_core.child import BUFFER_BYTES, LOST, Channel, Child
from mngs_core.errors import ImageError, MngsError, TransientError, UsageError
from mngs_core.images.decode import Decoded, Preprocessor, decode
from mngs_core.memory import DecodeBudget

DEFAULT_TIMEOUT_S = 120.0
_START_TIMEOUT_S = 120.0
_TIMEOUT_VARIABLE = "MNGS_DECODE_TIMEOUT"
_LONGEST_TIMEOUT_S = 86_400
_DECODERS: WeakSet[IsolatedDecoder] = WeakSet()


class IsolatedDecoder:
    """Runs `decode`, with thumbnails, in one persistent child. Threads take turns."""

    def __init__(self, timeout_s: float | None = None) -> None:
        self.timeout_s = _checked_timeout(timeout_s)
        self._remedy = f" ({_TIMEOUT_VARIABLE})" if timeout_s is None else ""
        self._child: Child | None = None
        self._lock = threading.RLock()
        _DECODERS.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> Child:
        """Start the child without waiting for it, so that it is warm when it is first needed."""
        with self._lock:
            if self._child:
                return self._child
            environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            try:
                self._child = Child(serve, stderr=DEVNULL, env=environment)
            except OSError as error:
                raise TransientError(f"the decoding process could not start: {error}") from None
            return self._child

    def close(self) -> None:
        """End the child. A later call starts another."""
        with self._lock:
            child, self._child = self._child, None
            if child:
                child.close()

    def decode_many(
        self, blobs: Sequence[bytes], preprocessors: Sequence[Preprocessor] = ()
    ) -> list[Decoded | MngsError]:
        """Return a result or an error for each file, in order. Raise only if no child can start."""
        function = partial(decode, thumbnail=True, properties=True, preprocessors=preprocessors)
        return self.map(function, blobs)

    def map[Result](
        self, function: Callable[[bytes], Result], blobs: Sequence[bytes]
    ) -> list[Result | MngsError]:
        """Like `decode_many`, for any picklable function that decodes a file's bytes."""
        budget = DecodeBudget.of_this_thread()
        with self._lock:
            with budget.turn(alone=False):
                results = self._map(function, blobs, budget.share)
            for at, result in enumerate(results):
                if budget.share < budget.whole and _may_need_memory(result):
                    with budget.turn(alone=True):
                        [results[at]] = self._map(function, [blobs[at]], budget.whole)
        remedy = f"within {budget.whole >> 20:,} MiB: give it more, and use --retry-failed"
        return [
            ImageError(f"{one} {remedy}") if _may_need_memory(one, "^not enough memory") else one
            for one in results
        ]

    def _map[Result](
        self, function: Callable[[bytes], Result], blobs: Sequence[bytes], memory_bytes: int
    ) -> list[Result | MngsError]:
        results: list[Result | MngsError] = []
        crashed_at, suspects_end = None, 0
        while len(results) < len(blobs):
            child, start = self._ready_child(), len(results)
            group = _next_group(blobs, start, 0 if start < suspects_end else BUFFER_BYTES)
            try:
                child.send(memory_bytes)
                child.send((function, group))
                for result in child.receive():
                    results.append(result)
                    if _may_need_memory(result, "^not enough memory"):
                        self.close()  # what it still holds would fail the next file
                        break
            except LOST as error:
                self.close()
                if len(group) > 1:  # sent one by one, they show which is at fault
                    suspects_end = start + len(group)
                elif isinstance(error, TimeoutError):
                    waited = f"{self.timeout_s:g} s{self._remedy}"
                    results.append(ImageError(f"decoding hung: stopped after {waited}"))
                # One death may be the fault of an earlier file, or of a shortage of memory.
                elif crashed_at == start:
                    results.append(ImageError(f"decoding crashed twice ({child.describe_exit()})"))
                else:
                    crashed_at = start
            except BaseException:
                self.close()  # an answer still on its way would be taken for another file's
                raise
        return results

    def _ready_child(self) -> Child:
        child = self.start()
        if child.socket.gettimeout() is None:  # it has not said that it is ready
            try:
                child.socket.settimeout(_START_TIMEOUT_S)
                child.receive()
            except BaseException as error:
                self.close()
                if not isinstance(error, LOST):
                    raise
                cause = child.describe_exit()
                raise TransientError(f"the decoding process could not start ({cause})") from None
            child.socket.settimeout(self.timeout_s)
        return child


def _may_need_memory(result: object, pattern: str = "memory|damaged|crashed") -> bool:
    """Some codecs report a failed allocation as damage, and some crash."""
    return isinstance(result, ImageError) and bool(re.search(pattern, str(result)))


def _next_group(blobs: Sequence[bytes], start: int, most_bytes: int) -> list[bytes]:
    """Small files travel together: waking the parent for each would cost a tenth of their time."""
    group: list[bytes] = []
    size = 0
    for at in range(start, len(blobs)):
        size += len(blobs[at])
        if group and size > most_bytes:
            break
        group.append(bytes(blobs[at]))
    return group


def serve(parent: Channel) -> None:
    """Decode the groups of files that the parent sends."""
    import psutil

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resting_bytes = getattr(psutil.Process().memory_info(), "data", 1 << 60)  # only on Linux
    hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
    parent.send("ready")
    while True:
        # Past this limit an allocation fails. Past a container's, the whole container is killed.
        limit = resting_bytes + parent.receive()
        with contextlib.suppress(ValueError):  # the user's own hard limit is lower
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard_limit))
        function, blobs = parent.receive()
        parent.send([_outcome(function, data) for data in blobs])


def _outcome(function: Callable[[bytes], object], data: bytes) -> object:
    try:
        return function(data)
    except MngsError as error:
        return error.with_traceback(None)  # whose frames would hold the pixels


def _leave_children_to_parent() -> None:
    for decoder in _DECODERS:
        decoder._child, decoder._lock = None, threading.RLock()


os.register_at_fork(after_in_child=_leave_children_to_parent)


def _checked_timeout(timeout_s: float | None) -> float:
    given = os.environ.get(_TIMEOUT_VARIABLE) or DEFAULT_TIMEOUT_S
    try:
        seconds = float(given if timeout_s is None else timeout_s)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _LONGEST_TIMEOUT_S:
        name, value = (_TIMEOUT_VARIABLE, given) if timeout_s is None else ("timeout_s", timeout_s)
        raise UsageError(f"{name}: give seconds above 0, up to {_LONGEST_TIMEOUT_S}, not {value!r}")
    return seconds
