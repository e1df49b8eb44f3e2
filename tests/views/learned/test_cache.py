import errno
import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor

from mngs_core.views.learned import cache


def test_processors_with_and_without_vnni_share_no_compiled_model(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_CPU_INFO", tmp_path / "cpuinfo")
    keys = []
    for flags in ("avx2", "avx2 rdpid", "avx2 avx_vnni", "avx2 avx512_vnni"):
        (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
        keys.append(cache.machine.__wrapped__())
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_one_worker_compiles_where_locks_need_a_writable_file(tmp_path, monkeypatch):
    def as_on_nfs(file, operation, flock=fcntl.flock):
        if fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        flock(file, operation)

    def make(folder):
        made.append(folder)
        time.sleep(0.1)
        return {"precision": "int8"}

    made = []
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path))
    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(lambda _: cache.entry("model", make), range(4)))
    assert entries == [(*made, {"precision": "int8"})] * 4
