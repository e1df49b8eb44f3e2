import threading

import pyarrow as pa

from mngs_core.store.bundle import write_bundle
from mngs_core.store.storage.local import LocalStorage


def test_no_thread_of_arrow_is_left_to_release_python_s_bytes(tmp_path):
    """One that asks for the interpreter while that ends aborts the process."""
    releasers = []

    class Watched(bytes):
        def __del__(self):
            releasers.append(threading.get_ident())

    class WatchedStorage(LocalStorage):
        def load(self, key, expected):
            return Watched(super().load(key, expected))

    storage, table = WatchedStorage(str(tmp_path)), pa.table({name: [1, 2] for name in "abcd"})
    bundle = write_bundle(storage, "parts/one", {"rows": table})
    for _ in range(2000):
        assert bundle.table(storage, "rows") == table
    assert releasers == [threading.get_ident()] * 2000
