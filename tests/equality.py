"""What it means for two indexes to be equal, and for one to be right."""

import hashlib
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from mngs_core import Index


def id_of(data):
    return hashlib.sha256(data).hexdigest()[:32]


def indexed(location, version=None):
    """Each indexed path's id."""
    index = Index.open(location, version)
    ids = map(index.collection.id_of, index.collection.rows_of_files)
    return dict(zip(index.paths(), ids, strict=True))


def on_disk(folder):
    return {str(path): id_of(path.read_bytes()) for path in Path(folder).rglob("*.jpg")}


def assert_equal_indexes(first, second, *, same_paths=True):
    """The same files and ids, features to 1e-5, cluster ARI and top-10 overlap of 0.99."""
    one, other = indexed(first), indexed(second)
    assert one == other if same_paths else sorted(one.values()) == sorted(other.values())
    ids, indexes = sorted(set(one.values())), [Index.open(first), Index.open(second)]
    rows = [np.array([index.collection.row_of(id) for id in ids]) for index in indexes]
    features = [index.collection.features(own) for index, own in zip(indexes, rows, strict=True)]
    np.testing.assert_allclose(*features, atol=1e-5, rtol=0)
    clusters = [index.collection.clusters[own] for index, own in zip(indexes, rows, strict=True)]
    assert adjusted_rand_score(*clusters) >= 0.99
    overlaps = []
    for id in ids[:100]:
        left, right = ({hit.id for hit in index.search_by_id(id, 10)} for index in indexes)
        overlaps.append(len(left & right) / len(left))
    assert np.mean(overlaps) >= 0.99
