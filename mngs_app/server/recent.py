"""What one request leaves in memory for later ones."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable


class Recent[Value]:
    """Holds the `size` values that were last used, each until it has been idle for `idle_s`."""

    def __init__(self, size: int, idle_s: float = math.inf) -> None:
        self._size, self._idle_s = size, idle_s
        self._held: OrderedDict[str, tuple[Value, float]] = OrderedDict()
        self._lock = threading.Lock()

    def put(self, key: str, value: Value) -> None:
        with self._lock:
            self._held[key] = value, time.monotonic()
            self._held.move_to_end(key)

    def get(self, key: str) -> Value | None:
        if found := self._held.get(key):
            self.put(key, found[0])
        return found[0] if found else None

    def expire(self, is_unwanted: Callable[[Value], bool] = lambda _: False) -> list[Value]:
        """Forget what is too old, too much or unwanted, and return it."""
        gone, oldest = [], time.monotonic() - self._idle_s
        with self._lock:
            for key, (value, used) in list(self._held.items()):
                if len(self._held) > self._size or used < oldest or is_unwanted(value):
                    del self._held[key]
                    gone.append(value)
        return gone
