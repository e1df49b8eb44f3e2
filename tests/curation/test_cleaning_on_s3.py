"""Marks in an index on S3, and cleaning a source that lies there."""

import csv
from concurrent.futures import ThreadPoolExecutor

import pytest

from mngs_core import Index, build_index, clean, find_duplicates, mark, undo_clean, write_keep_list
from tests.curation.scenes import write
from tests.curation.test_drops import A, B
from tests.minio import minio  # noqa: F401

pytestmark = pytest.mark.full


def test_marks_and_cleaning_with_a_bucket(minio, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path / "cache"))
    bucket, local = minio.new_bucket(), write(tmp_path / "local", {"a.jpg": A})
    names = {"a.jpg": A, "b.jpg": B, "c.jpg": B, "notes.pdf": b"?"}
    minio.upload({f"{bucket}/photos/{name}": data for name, data in names.items()})
    build_index([f"{bucket}/photos", local], location := f"{bucket}/index", views="color")
    index, b = Index.open(location), f"{bucket}/photos/b.jpg"
    assert not index.matches("tag != null").any()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: mark(Index.open(location), b, tag=f"t{n}"), range(12)))
    assert index.matches(" and ".join(f"tag = t{n}" for n in range(12))).sum() == 2

    result = clean(index, apply=True, prefer=f"{bucket}/photos")
    assert [one.path for one in result.moved] == [str(local / "a.jpg")]
    assert [(one.path[-5:], "S3" in one.reason) for one in result.left] == [("c.jpg", True)]
    undo_clean(index)
    minio.filesystem().delete_file(b.removeprefix("s3://"))
    write_keep_list(index, find_duplicates(index, prefer=local), tmp_path / "k.csv")
    with open(tmp_path / "k.csv", newline="") as file:
        kept = {row["path"] for row in csv.DictReader(file)}
    assert kept == {str(local / "a.jpg"), f"{bucket}/photos/c.jpg", f"{bucket}/photos/notes.pdf"}
