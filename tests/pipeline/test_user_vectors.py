import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mngs_core.encoding.user_vectors import read_vectors
from mngs_core.errors import MngsError

PATHS, VALUES = ["a/1.jpg", "b/2.jpg"], [[3.0, 4.0], [0.0, -1e30]]
UNIT = [[0.6, 0.8], [0, -1]]
RECORDS = [{"id": "x", "image": path, "v": row} for path, row in zip(PATHS, VALUES, strict=True)]


def save(folder, kind, **columns):
    file = folder / f"vectors.{kind}"
    if kind == "npz":
        np.savez(file, **columns)
    elif kind == "npy":
        np.save(file, columns["vectors"])
        if "paths" in columns:
            file.with_suffix(".txt").write_text("\r\n".join([*columns["paths"], ""]), "utf-8-sig")
    elif "text" in columns:
        file.write_text(columns["text"])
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
        ("parquet", {"path": PATHS, "label": [1, 2], "f10": [4, -1], "f9": [3, 0]}),
        ("parquet", {"path": PATHS, "box": VALUES[::-1], "embedding": [[one] for one in VALUES]}),
        ("npz", dict(zip(PATHS, VALUES, strict=True))),
        ("npy", {"paths": PATHS, "vectors": np.reshape(VALUES, (2, 2, 1, 1))}),
        ("csv", {"text": ",path,0,1,label\n0,a/1.jpg,3,4,7\n,,,,\n \n1,b/2.jpg,0,-1,8\n"}),
        ("csv", {"text": '\ufeff"a/1.jpg";3.0;4.0\r\n"b/2.jpg";0.0;-1e30\r\n'}),
        ("csv", {"text": 'file,emb\na/1.jpg,"[3.0, 4.0]"\nb/2.jpg,"[ 0.\n -1.e+30]"\n'}),
        (
            "csv",
            {"text": "Vectors; all\n\npath,f0,f1\na/1.jpg,3,4\npath,f0,f1\nb/2.jpg,0,-1\nTotal,3"},
        ),
        ("csv", {"text": "Run 2,,\n,0,1\n a/1.jpg , 3,4\nb/2.jpg,0,-1\nMean,1.5,1.5\n"}),
        ("csv", {"text": "Run 2\nFile;f0;f1\na/1.jpg;0,3;0,4\nb/2.jpg;0;-1,5\n"}),
        ("tsv", {"text": "a/1.jpg\t3\t4\nb/2.jpg\t0\t-1\n"}),
        ("json", {"text": json.dumps(dict(zip(PATHS, VALUES, strict=True)))}),
        ("json", {"text": json.dumps({"paths": PATHS, "vectors": VALUES})}),
        ("json", {"text": json.dumps(RECORDS)}),
        ("jsonl", {"text": "\n".join(map(json.dumps, RECORDS))}),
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


@pytest.mark.parametrize("folder", ["/content/train/", "data/train/", "D:\\train\\"])
def test_vectors_made_elsewhere_belong_to_the_source_of_the_same_name(tmp_path, folder):
    vectors = read_vectors(save(tmp_path, "npz", paths=[folder + p for p in PATHS], v=VALUES))
    for source, rows in (("train", [0, 1]), ("test", [-1, -1])):
        assert vectors.find([f"/home/{source}/{path}" for path in PATHS], PATHS).tolist() == rows


@pytest.mark.parametrize(
    ("kind", "columns", "message"),
    [
        ("npz", {"paths": np.array(PATHS, object), "vectors": VALUES}, "dtype=str"),
        ("npz", {"paths": PATHS[:1], "vectors": VALUES}, "as many rows"),
        ("npz", {"paths": PATHS, "vectors": [[1, 2], [1, np.nan]]}, "b/2.jpg holds NaN"),
        ("npz", {"paths": ["a", "./a"], "vectors": VALUES}, "two that differ"),
        ("npz", {"vectors": VALUES}, "an array of paths"),
        ("parquet", {"path": PATHS, "x": VALUES, "y": VALUES}, "any of x, y"),
        ("parquet", {"path": PATHS, "vector": [[1, 2], [1, 2, 3]]}, "one length"),
        ("npy", {"vectors": VALUES}, r"list its images in .*vectors\.txt"),
        ("npy", {"paths": PATHS, "vectors": np.array(VALUES, object)}, "objects"),
        ("csv", {"text": "a.jpg,1,0.5,0.5\nb.jpg,2,0.5,0.1\n"}, "add a header"),
        ("csv", {"text": "path;f0;f1\na.jpg;1,234;2,500\n"}, "could be"),
        ("csv", {"text": "path,f0,f1\na.jpg,1\nb.jpg,1,2\n"}, "Expected 3 columns"),
        ("csv", {"text": "path;f0;f1\na.jpg;half;0,5\n"}, "column 'f0' must hold numbers"),
        ("csv", {"text": "path,f0,f1\na.jpg,0.5,\nb.jpg,1,2\n"}, "a.jpg holds NaN"),
        ("csv", {"text": "path,vector\na.jpg,[0.1 0.2 ... 0.3]\n"}, r"'\.\.\.'"),
        ("json", {"text": '{"a.jpg": ["x", "y"]}'}, "only numbers"),
        ("json", {"text": "[[1, 2]]"}, "it must be"),
        ("pt", {"text": ""}, "numpy.savez"),
    ],
)
def test_a_faulty_file_is_refused_with_its_fault(tmp_path, kind, columns, message):
    with pytest.raises(MngsError, match=message):
        read_vectors(save(tmp_path, kind, **columns))
