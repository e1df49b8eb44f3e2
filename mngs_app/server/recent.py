"""What one request leaves in memory for later ones."""

import math
import threading
import time
from collections import OrderedDict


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

    def expire(self, everything: bool = False) -> list[Value]:
        """Forget what is too old or too much, and return it."""
        gone, size, oldest = [], 0 if everything else self._size, time.monotonic() - self._idle_s
        with self._lock:
            for key, (value, used) in list(self._held.items()):
                if len(self._held) > size or used < oldest:
                    del self._held[key]
                    gone.append(value)
        return gone
