from types import SimpleNamespace

from obstore.store import MemoryStore

from mngs_core import s3
from mngs_core.store.storage import open_storage
from mngs_core.store.storage.base import checksum


def test_a_cache_that_cannot_be_made_only_costs_speed(tmp_path, monkeypatch):
    bucket = MemoryStore()
    bucket.put("index/object", b"data")
    client = SimpleNamespace(request=lambda location, send: send(bucket))
    monkeypatch.setattr(s3, "open_bucket", lambda name: client)
    (tmp_path / "file").touch()
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path / "file" / "cache"))
    storage = open_storage("s3://bucket/index", cached=True)
    assert storage.load("object", checksum(b"data")) == b"data"
