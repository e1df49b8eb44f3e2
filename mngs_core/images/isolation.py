"""Decoding in a child process, so that a file which hangs or crashes a codec harms only itself."""

import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from mngs_core.errors import ImageError, MngsError, PassingError, UsageError
from mngs_core.images.decode import Decoded, decode

DEFAULT_TIMEOUT_S = 120.0
_START_TIMEOUT_S = 120.0
_TIMEOUT_VARIABLE = "MNGS_DECODE_TIMEOUT"
_LONGEST_TIMEOUT_S = 86_400
_BUFFER_BYTES = 4 << 20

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
        self._child: _Child | None = None
        self._lock = threading.RLock()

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

    def decode_many(self, blobs: Sequence[bytes]) -> list[Decoded | MngsError]:
        """A result or an error for each file, in order. Raises only if no child can start."""
        with self._lock:
            try:
                return [self._decode(data) for data in blobs]
            except BaseException:
                self.close()  # an answer still on its way would be taken for the next file's
                raise

    def _running(self) -> "_Child":
        with self._lock:
            self._child = self._child or _Child()
            return self._child

    def _decode(self, data: bytes) -> Decoded | MngsError:
        # The first death may be no fault of this file: an earlier one, or a shortage of memory.
        for _ in range(2):
            child = self._running()
            try:
                return child.decode(data, self.timeout_s)
            except TimeoutError:
                self.close()
                return ImageError(
                    f"decoding hung: stopped after {self.timeout_s:g} s ({_TIMEOUT_VARIABLE})"
                )
            except (EOFError, OSError):
                self.close()
        return ImageError(f"decoding crashed twice ({child.fate()})")


class _Child:
    def __init__(self) -> None:
        # Look where this process looks, except in the current folder, where a user's `numpy.py`
        # may lie. That is searched last, in case the product itself was imported from there.
        here = ("", os.getcwd())
        paths = sorted(map(str, sys.path), key=lambda path: path in here)
        try:
            self._socket, theirs = socket.socketpair()
            self._lifeline, watched = socket.socketpair()
            with theirs, watched:
                for end in (self._socket, theirs):
                    with suppress(OSError):
                        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
                descriptors = (theirs.fileno(), watched.fileno())
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _CHILD, *map(str, descriptors), *paths],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=descriptors,
                    process_group=0,  # Ctrl-C goes to the terminal's group
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                )
        except OSError as error:
            raise PassingError(f"the decoding process could not start: {error}") from None
        self._ready = False

    def decode(self, data: bytes, timeout_s: float) -> Decoded | MngsError:
        if not self._ready:
            try:
                self._socket.settimeout(_START_TIMEOUT_S)
                _receive(self._socket)
            except (EOFError, OSError):
                self.end()
                raise PassingError(
                    f"the decoding process could not start ({self.fate()})"
                ) from None
            self._socket.settimeout(timeout_s)
            self._ready = True
        _send(self._socket, data)
        result: Decoded | MngsError = pickle.loads(_receive(self._socket))
        return result

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()
        self._lifeline.close()

    def fate(self) -> str:
        status = self._process.returncode
        return f"exit status {status}" if status >= 0 else str(signal.strsignal(-status))


def serve(channel: int, lifeline: int) -> None:
    """The child's loop."""
    connection = socket.socket(fileno=channel)
    threading.Thread(target=lambda: (os.read(lifeline, 1), os._exit(0)), daemon=True).start()
    _send(connection, b"")
    while True:
        data = bytes(_receive(connection))
        result: Decoded | MngsError
        try:
            result = decode(data, thumbnail=True)
        except MngsError as error:
            result = error
        _send(connection, pickle.dumps(result, pickle.HIGHEST_PROTOCOL))


def _send(connection: socket.socket, data: bytes) -> None:
    connection.sendall(len(data).to_bytes(8) + data)


def _receive(connection: socket.socket) -> bytearray:
    return _exactly(connection, int.from_bytes(_exactly(connection, 8)))


def _exactly(connection: socket.socket, count: int) -> bytearray:
    data = bytearray(count)
    rest = memoryview(data)
    while rest:
        received = connection.recv_into(rest)
        if not received:
            raise EOFError
        rest = rest[received:]
    return data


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
