"""Run a function in a child process that ends with its parent, however the parent ends.

`multiprocessing` would import the user's main module again, and leaves orphans after SIGKILL.
"""

import contextlib
import ctypes
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from weakref import WeakSet

BUFFER_BYTES = 1 << 20
LOST = (EOFError, OSError, pickle.UnpicklingError)
"""What a channel raises once the other process has ended."""

_PR_SET_PDEATHSIG = 1
_CHILDREN: WeakSet[Child] = WeakSet()
_BOOTSTRAP = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[6:]
from mngs_core.child import _main
_main(*sys.argv[1:3], *map(int, sys.argv[3:6]))
"""


class Channel:
    """One end of a connection that carries pickled values."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
        self.socket, self._reader = connection, connection.makefile("rb")

    def send(self, value: object) -> None:
        # Given a writer, pickle hands over large bytes without a copy.
        pickle.dump(value, SimpleNamespace(write=self.socket.sendall), pickle.HIGHEST_PROTOCOL)

    def receive(self) -> Any:
        return pickle.load(self._reader)


class Child(Channel):
    """A new interpreter that runs ``function(channel)``, and the parent's end of that channel.

    A child that loses its parent is killed. With `grace_s`, it first gets SIGTERM and that long
    to stop. `options` are those of `subprocess.Popen`.
    """

    def __init__(
        self, function: Callable[[Channel], None], *, grace_s: int = 0, **options: Any
    ) -> None:
        (ours, theirs), (self._lifeline, watched) = socket.socketpair(), socket.socketpair()
        super().__init__(ours)
        _CHILDREN.add(self)
        paths = sorted(map(str, sys.path), key=_is_users_folder)
        with theirs, watched:
            descriptors = theirs.fileno(), watched.fileno()
            words = function.__module__, function.__name__, *descriptors, grace_s, *paths
            options["pass_fds"] = (*descriptors, *options.get("pass_fds", ()))
            try:
                command = [sys.executable, "-P", "-c", _BOOTSTRAP, *map(str, words)]
                self.process = _spawn(command, options)
            except OSError:
                self._disconnect()
                raise

    def close(self, *, kill: bool = True) -> None:
        """End the child and wait for it. Without `kill`, it gets its `grace_s`."""
        if kill:
            self.process.kill()
        self._disconnect()
        self.process.wait()

    def describe_exit(self) -> str:
        status = self.process.wait()
        return f"exit status {status}" if status >= 0 else str(signal.strsignal(-status))

    def _disconnect(self) -> None:
        # Detached, because a fork may inherit the reader with its lock held.
        for end in (self.socket, self._lifeline):
            if end.fileno() >= 0:
                os.close(end.detach())


def _spawn(command: list[str], options: dict[str, Any]) -> subprocess.Popen[bytes]:
    """Start a process from a thread of its own, since Linux ties its life to that thread."""
    started: Future[subprocess.Popen[bytes]] = Future()
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, **options}

    def keep() -> None:
        try:
            # In a group of its own, so that Ctrl-C reaches only the parent.
            process = subprocess.Popen(command, process_group=0, **options)
        except Exception as error:
            started.set_exception(error)
        else:
            started.set_result(process)
            process.wait()

    threading.Thread(target=keep, name="mngs-child", daemon=True).start()
    return started.result()


def _main(module: str, function: str, channel: int, lifeline: int, grace_s: int) -> None:
    if sys.platform == "linux" and not grace_s:  # works even while a codec hangs holding the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        os.read(lifeline, 1)  # returns when the system closes the parent's end
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(grace_s)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    getattr(import_module(module), function)(Channel(socket.socket(fileno=channel)))


def _is_users_folder(path: str) -> bool:
    """The current folder is searched last, for it may hold a `numpy.py`, unless mngs is in it."""
    with contextlib.suppress(OSError):
        home = os.path.dirname(os.path.dirname(__file__))
        return os.path.samefile(path or ".", ".") and not os.path.samefile(home, ".")
    return False


def _disconnect_all() -> None:
    """Keep a fork from talking to its parent's children, or keeping them alive."""
    for child in _CHILDREN:
        child._disconnect()


os.register_at_fork(after_in_child=_disconnect_all)
