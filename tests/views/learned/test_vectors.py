import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mngs_core.errors import MngsError
from mngs_core.views.learned.vectors import read_vectors

PATHS, VALUES = ["a/1.jpg", "b/2.jpg"], [[3.0, 4.0], [0.0, -1e30]]
UNIT = [[0.6, 0.8], [0, -1]]


def save(folder, kind, **columns):
    file = folder / f"vectors.{kind}"
    if kind == "npz":
        np.savez(file, **columns)
    else:
        pq.write_table(pa.table(columns), file)
    return str(file)


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("npz", {"paths": PATHS, "vectors": VALUES, "labels": ["x", "y"]}),
        ("npz", {"arr_0": VALUES, "arr_1": np.array(PATHS, "S")}),
        ("parquet", {"Path": PATHS, "label": ["x", "y"], "clip": VALUES}),
        ("parquet", {"file": [*PATHS, "c.jpg"], "vector": [*VALUES, None], "tags": [["x"]] * 3}),
        ("parquet", {"name": PATHS, "v": pa.array(VALUES, pa.list_(pa.float32(), 2))}),
    ],
)
def test_usual_layouts_give_the_same_unit_vectors(tmp_path, kind, columns):
    vectors = read_vectors(save(tmp_path, kind, **columns))
    rows = vectors.find([f"/photos/{path}" for path in PATHS], PATHS)
    assert np.allclose(vectors.values[rows], UNIT, atol=1e-3)


def test_a_path_may_be_written_in_several_ways(tmp_path):
    written = [f"{tmp_path}/photos/0.jpg", ".\\a\\1.jpg", "photos/2.jpg", "e\u0301.jpg"]
    paths = ["0.jpg", "a/1.jpg", "2.jpg", "\u00e9.jpg", "other/0.jpg"]
    vectors = read_vectors(save(tmp_path, "npz", paths=written, vectors=np.eye(4)))
    rows = vectors.find([f"{tmp_path}/photos/{path}" for path in paths], paths)
    assert rows.tolist() == [0, 1, 2, 3, -1]


@pytest.mark.parametrize(
    ("kind", "columns", "message"),
    [
        ("npz", {"paths": np.array(PATHS, object), "vectors": VALUES}, "dtype=str"),
        ("npz", {"paths": PATHS[:1], "vectors": VALUES}, "as many rows"),
        ("npz", {"paths": PATHS, "vectors": [[1, 2], [1, np.nan]]}, "b/2.jpg holds NaN"),
        ("npz", {"paths": ["a", "./a"], "vectors": VALUES}, "two that differ"),
        ("npz", {"vectors": VALUES}, "one array of paths"),
        ("parquet", {"path": PATHS, "x": VALUES, "y": VALUES}, "among x, y"),
        ("parquet", {"path": PATHS, "vector": [[1, 2], [1, 2, 3]]}, "one length"),
    ],
)
def test_a_faulty_file_is_refused_with_its_fault(tmp_path, kind, columns, message):
    with pytest.raises(MngsError, match=message):
        read_vectors(save(tmp_path, kind, **columns))
