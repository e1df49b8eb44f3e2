"""Decoding in a child process, so that a file which hangs or crashes a codec harms only itself."""

import ctypes
import math
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from types import SimpleNamespace
from typing import Self
from weakref import WeakSet

from mngs_core.errors import ImageError, MngsError, TransientError, UsageError
from mngs_core.images.decode import Decoded, Preprocessor, decode

DEFAULT_TIMEOUT_S = 120.0
_START_TIMEOUT_S = 120.0
_TIMEOUT_VARIABLE = "MNGS_DECODE_TIMEOUT"
_LONGEST_TIMEOUT_S = 86_400
_GROUP_BYTES = 1 << 20
_PR_SET_PDEATHSIG = 1
_LOST = (EOFError, OSError, pickle.UnpicklingError)
_DECODERS: "WeakSet[IsolatedDecoder]" = WeakSet()

_CHILD = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[3:]
from mngs_core.images.isolation import serve
serve(int(sys.argv[1]), int(sys.argv[2]))
"""


class IsolatedDecoder:
    """Runs `decode`, with thumbnails, in one persistent child. Threads take turns."""

    def __init__(self, timeout_s: float | None = None) -> None:
        self.timeout_s = _checked_timeout(timeout_s)
        self._remedy = f" ({_TIMEOUT_VARIABLE})" if timeout_s is None else ""
        self._child: _Child | None = None
        self._lock = threading.RLock()
        _DECODERS.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Start the child without waiting for it, so that it is warm when it is first needed."""
        self._running()

    def close(self) -> None:
        """End the child. A later call starts another."""
        with self._lock:
            child, self._child = self._child, None
            if child:
                child.end()

    def decode_many(
        self, blobs: Sequence[bytes], preprocessors: Sequence[Preprocessor] = ()
    ) -> list[Decoded | MngsError]:
        """A result or an error for each file, in order. Raises only if no child can start."""
        results: list[Decoded | MngsError] = []
        crashed_at = None
        with self._lock:
            while len(results) < len(blobs):
                child = self._running()
                try:
                    group = _next_group(blobs, len(results))
                    for result in child.decode(group, preprocessors, self.timeout_s):
                        results.append(result)
                except TimeoutError:
                    self.close()
                    waited = f"{self.timeout_s:g} s{self._remedy}"
                    results.append(ImageError(f"decoding hung: stopped after {waited}"))
                except _LOST:
                    self.close()
                    # One death may be the fault of an earlier file, or of a shortage of memory.
                    if crashed_at == len(results):
                        results.append(ImageError(f"decoding crashed twice ({child.fate()})"))
                    else:
                        crashed_at = len(results)
                except BaseException:
                    self.close()  # an answer still on its way would be taken for another file's
                    raise
        return results

    def _running(self) -> "_Child":
        with self._lock:
            self._child = self._child or _Child()
            return self._child


def _next_group(blobs: Sequence[bytes], start: int) -> list[bytes]:
    """Small files travel together, so that the child does not wait between them."""
    group: list[bytes] = []
    size = 0
    for at in range(start, len(blobs)):
        size += len(blobs[at])
        if group and size > _GROUP_BYTES:
            break
        group.append(bytes(blobs[at]))
    return group


class _Child:
    def __init__(self) -> None:
        # Look where this process looks, but in the current folder last: a user's `numpy.py` may
        # lie there, and so may the product itself.
        paths = sorted(map(str, sys.path), key=_is_current_folder)
        try:
            self._socket, theirs = socket.socketpair()
            self._lifeline, watched = socket.socketpair()
            with theirs, watched:
                for end in (self._socket, theirs):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _GROUP_BYTES)
                descriptors = (theirs.fileno(), watched.fileno())
                command = [sys.executable, "-P", "-c", _CHILD, *map(str, descriptors), *paths]
                self._process = _spawn(command, descriptors)
        except OSError as error:
            raise TransientError(f"the decoding process could not start: {error}") from None
        self._answers = self._socket.makefile("rb")
        self._ready = False

    def decode(
        self, blobs: list[bytes], preprocessors: Sequence[Preprocessor], timeout_s: float
    ) -> Iterator[Decoded | MngsError]:
        """Answers come one by one, so a silence or a death points at the next file."""
        if not self._ready:
            try:
                self._socket.settimeout(_START_TIMEOUT_S)
                pickle.load(self._answers)
            except _LOST:
                self.end()
                fate = self.fate()
                raise TransientError(f"the decoding process could not start ({fate})") from None
            self._socket.settimeout(timeout_s)
            self._ready = True
        _send(self._socket, (blobs, preprocessors))
        for _ in blobs:
            yield pickle.load(self._answers)

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self.disconnect()

    def disconnect(self) -> None:
        # Detached, because a fork may inherit the reader with its lock held.
        for end in (self._socket, self._lifeline):
            if end.fileno() >= 0:
                os.close(end.detach())

    def fate(self) -> str:
        status = self._process.returncode
        return f"exit status {status}" if status >= 0 else str(signal.strsignal(-status))


def _spawn(command: list[str], descriptors: tuple[int, ...]) -> subprocess.Popen[bytes]:
    """Linux ties a child's life to the thread that started it, so it gets a thread of its own."""
    started: Future[subprocess.Popen[bytes]] = Future()

    def keep() -> None:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=descriptors,
                process_group=0,  # Ctrl-C goes to the terminal's group
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            )
        except Exception as error:
            started.set_exception(error)
        else:
            started.set_result(process)
            process.wait()

    threading.Thread(target=keep, name="mngs-decoder", daemon=True).start()
    return started.result()


def serve(channel: int, lifeline: int) -> None:
    """The child's loop."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _die_with_parent(lifeline)
    connection = socket.socket(fileno=channel)
    requests = connection.makefile("rb")
    _send(connection, "ready")
    while True:
        blobs, preprocessors = pickle.load(requests)
        for data in blobs:
            try:
                _send(connection, decode(data, thumbnail=True, preprocessors=preprocessors))
            except MngsError as error:
                _send(connection, error)


def _die_with_parent(lifeline: int) -> None:
    if sys.platform == "linux":  # works even while a codec hangs holding the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    # However the parent ends, the system closes its end of the lifeline.
    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _send(connection: socket.socket, value: object) -> None:
    # Given a writer, pickle hands over a large file as it is, without a copy.
    pickle.dump(value, SimpleNamespace(write=connection.sendall), pickle.HIGHEST_PROTOCOL)


def _is_current_folder(path: str) -> bool:
    try:
        return os.path.samefile(path or os.curdir, os.curdir)
    except OSError:
        return False


def _leave_children_to_parent() -> None:
    """A fork must neither talk to its parent's children nor keep them alive."""
    for decoder in _DECODERS:
        if decoder._child:
            decoder._child.disconnect()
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
