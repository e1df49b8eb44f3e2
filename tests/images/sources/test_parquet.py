import datetime
import decimal
import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mngs_core.errors import ImageError, MngsError
from mngs_core.images.sources.archives.parquet_table import ParquetTable
from tests.images.sources.trees import Scan, noise, write

IMAGES = [b"\xff\xd8\xff" + noise(i, 50) for i in range(2500)]
_POOLS = []  # a pool must outlive what was allocated from it


def save(path, columns, metadata=None, **options):
    pq.write_table(pa.table(columns, metadata=metadata), path, **options)
    return path


@pytest.mark.parametrize("group_rows", [100, 2500])
@pytest.mark.parametrize("column", ["Image", "payload"])
def test_a_binary_column(tmp_path, group_rows, column):
    columns = {"digest": [b"abc"] * 2500, column: IMAGES, "n": range(2500)}
    scan = Scan(save(tmp_path / "t.parquet", columns, row_group_size=group_rows))
    assert scan.read() == {f"t.parquet/{i}": data for i, data in enumerate(IMAGES)}
    assert scan.metadata["t.parquet/1234"] == {"n": 1234}
    for some in ([5, 1100], [1101, 1102, 2499], [2400, 7, 7 + 1024], [3]):
        assert [*scan.read([f"t.parquet/{i}" for i in some]).values()] == [IMAGES[i] for i in some]


def test_a_large_row_group_is_read_once_over_many_calls(tmp_path, monkeypatch):
    scan = Scan(save(tmp_path / "t.parquet", {"image": IMAGES}))
    starts, batches = [], ParquetTable.batches
    monkeypatch.setattr(
        ParquetTable, "batches", lambda *args: starts.append(args) or batches(*args)
    )
    for i in range(0, 2500, 100):
        assert scan.read([f"t.parquet/{i}"]) == {f"t.parquet/{i}": IMAGES[i]}
    assert len(starts) == 1
    scan = Scan(save(tmp_path / "t.parquet", {"image": IMAGES[1:]}))
    assert scan.read(["t.parquet/2400"]) == {"t.parquet/2400": IMAGES[2401]}


def test_a_hugging_face_table(tmp_path):
    paths = ["a.jpg", "a.jpg", None, "b.png", "absent.jpg"]
    images = [{"bytes": d, "path": p} for d, p in zip([*IMAGES[:4], None], paths, strict=True)]
    features = {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}
    info = {"huggingface": json.dumps({"info": {"features": features}})}
    save(tmp_path / "t.parquet", {"img": [*images, None], "label": [1, 0, -1, 0, 0, 0]}, info)
    scan = Scan(tmp_path, exclude=["*.png"])
    assert scan.read() == {
        f"t.parquet/{n}": IMAGES[i] for i, n in enumerate(["a.jpg", "a~2.jpg", 2])
    }
    assert scan.metadata["t.parquet/a.jpg"] == {"label": 1, "label_name": "dog"}
    assert scan.metadata["t.parquet/2"] == {"label": -1}
    assert set(scan.having("failed")) == {"t.parquet/absent.jpg", "t.parquet/5"}
    assert scan.having("skipped") == {"t.parquet/b.png": "excluded"}


def test_every_column_and_list_of_images_is_read(tmp_path):
    def file(number, path=None):
        return {"bytes": IMAGES[number], "path": path}

    columns = {
        "frames": [[file(0), None, file(1, "x.jpg")], [], None, [file(2)]],
        "after": [None, None, IMAGES[3], IMAGES[4]],
        "image": [file(number) for number in range(5, 9)],
        "digests": [[b"abc"]] * 4,
        "n": range(4),
    }
    scan = Scan(save(tmp_path / "t.parquet", columns, row_group_size=3))
    names = ["frames/0_0", "frames/x.jpg", "frames/3_0", "after/2", "after/3", 0, 1, 2, 3]
    assert scan.read() == {f"t.parquet/{name}": IMAGES[i] for i, name in enumerate(names)}
    assert len(scan.rows) == len(names)
    assert scan.metadata["t.parquet/frames/3_0"] == {"n": 3}
    # Indexes hold a row's number as the position of its first image.
    assert scan.rows["t.parquet/3"]["position"] == 3


def repeated(value, count):
    return pa.DictionaryArray.from_arrays(pa.array([0] * count, pa.int32()), [value])


@pytest.mark.parametrize("shape", ["binary", "unnamed", "struct", "list", "text", "late"])
def test_a_bomb_fails_alone_without_being_unpacked(tmp_path, shape):
    large = IMAGES[0] + bytes(8 << 20)
    files = repeated(large, 1000)
    late = pa.DictionaryArray.from_arrays([None] * 50 + [0] * 50 + [1] * 900, [IMAGES[0], large])
    columns = {
        "binary": {"image": files},
        "unnamed": {"payload": files},
        "struct": {"image": pa.StructArray.from_arrays([files], ["bytes"])},
        "list": {"images": pa.ListArray.from_arrays([0, 1000], files)},
        "text": {"image": IMAGES[:1000], "note": repeated("x" * 900_000, 1000)},
        "late": {"image": late},
    }[shape]
    options = {"compression": "zstd", "store_schema": False, "dictionary_pagesize_limit": 1 << 30}
    bomb = save(tmp_path / "bomb.parquet", columns, write_statistics=False, **options)
    save(tmp_path / "sound.parquet", {"image": IMAGES[:1]})
    assert bomb.stat().st_size < 100_000
    default = pa.default_memory_pool()
    pa.set_memory_pool(pool := pa.proxy_memory_pool(default))
    _POOLS.append(pool)
    try:
        scans = Scan(tmp_path), Scan(bomb)
    finally:
        pa.set_memory_pool(default)
    for scan in scans:
        assert scan.having("failed") == {"bomb.parquet": "unpacks to more than 200 times its size"}
    assert scans[0].images == {"sound.parquet/0"}
    assert 0 < pool.max_memory() < 100 << 20


def test_an_ordinary_table_is_listed_in_one_pass(tmp_path, monkeypatch):
    images = [{"bytes": IMAGES[0] + noise(i, 20_000), "path": f"{i}.jpg"} for i in range(200)]
    path = save(tmp_path / "t.parquet", {"image": images, "n": ["a"] * 200}, row_group_size=100)
    monkeypatch.setattr(ParquetTable, "_encoded", None)
    assert Scan(path).read() == {f"t.parquet/{one['path']}": one["bytes"] for one in images}


def test_repeats_within_the_limit_are_read_in_small_batches(tmp_path):
    large = IMAGES[0] + bytes(1 << 20)
    path = save(tmp_path / "t.parquet", {"image": repeated(large, 300)}, store_schema=False)
    with path.open("rb") as file:
        sizes = [len(one) for one in ParquetTable(file, path.stat().st_size).batches(["image"])]
    assert (sum(sizes), max(sizes)) == (300, 127)


def test_a_manifest_keeps_its_types_and_counts_only_as_the_source(tmp_path):
    columns = {
        "File Path": pa.array(["a.jpg", None]).dictionary_encode(),
        "digest": [b"abc", None],
        "score": pa.array([0.1, None], pa.float32()),
        "nan": [float("nan"), None],
        "price": [decimal.Decimal("1.50"), None],
        "day": [datetime.date(2020, 1, 2), None],
        "time": pa.array([1_000_000_001, None], pa.timestamp("ns")),
        "box": [{"tags": ["x"], "y": float("inf")}, None],
    }
    scan = Scan(save(write(tmp_path, ["a.jpg"]) / "m.parquet", columns))
    assert scan.metadata == {
        "a.jpg": {
            "score": 0.1,
            "price": 1.5,
            "day": "2020-01-02",
            "time": "1970-01-01T00:00:01",
            "box": {"tags": ["x"], "y": None},
        }
    }
    assert Scan(tmp_path).having("skipped") == {"m.parquet": "holds no images"}


def test_a_table_of_neither_kind_is_refused(tmp_path):
    with pytest.raises(MngsError, match="no column holds paths"):
        Scan(save(tmp_path / "m.parquet", {"n": [1]}))


def test_damage_is_named_and_never_raised(tmp_path):
    path = save(tmp_path / "t.parquet", {"image": IMAGES[:30], "n": range(30)}, row_group_size=10)
    whole, generator = path.read_bytes(), random.Random(0)
    path.write_bytes(whole[:-100])
    assert list(Scan(tmp_path).having("failed")) == ["t.parquet"]
    for trial in range(200):
        data = bytearray(whole)
        data[generator.randrange(len(data))] = generator.randrange(256)
        path.write_bytes(data)
        os.utime(path, ns=(trial, trial))
        scan = Scan(tmp_path)
        assert scan.rows
        assert all(isinstance(result, bytes | ImageError) for result in scan.read().values())
