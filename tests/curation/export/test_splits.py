"""Splits follow the labels, keep related images together, and last."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.edits import cropped, scaled
from mngs_core import Index, MngsError, build_index, export, prune
from mngs_core.curation.export.splits import NONE, assign_splits, parse_split
from tests.curation.scenes import photo
from tests.photos import write_photos

SHARES = np.array([0.7, 0.2, 0.1])


def alone(labels, before=None):
    rows = np.arange(len(labels))
    before = np.full(len(labels), NONE) if before is None else before
    return assign_splits(rows, before, rows, labels, SHARES)


@pytest.mark.parametrize("seed", range(5))
def test_each_label_is_split_in_proportion_also_after_it_grows(seed):
    rng = np.random.default_rng(seed)
    labels = rng.zipf(1.5, 3000).clip(max=40)
    first = alone(labels[:2000])
    second = alone(labels, np.append(first, np.full(1000, NONE)))
    assert np.array_equal(second[:2000], first)
    for label in np.unique(labels):
        counts = np.bincount(second[labels == label], minlength=3)
        assert np.abs(counts - SHARES * counts.sum()).max() < 2


def test_labels_of_one_image_each_are_split_in_proportion_overall():
    assert np.abs(np.bincount(alone(np.arange(1000))) - 1000 * SHARES).max() <= 1


def test_a_group_that_turns_out_to_span_two_splits_goes_to_the_larger():
    groups, before, rows = np.array([0, 0, 0, 1]), np.array([2, 0, NONE, 2]), np.arange(4)
    assert assign_splits(groups, before, rows, np.zeros(4), SHARES).tolist() == [0, 0, 0, 2]


@pytest.mark.parametrize(
    "text", ["train=0.8,test=0.2", " train = 80% ; test = 20 %,", "train=80,test=20"]
)
def test_a_split_is_read_as_people_write_it(text):
    assert parse_split(text) == {"train": 0.8, "test": 0.2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.8,0.2", "write a split as"),
        ("train=0,8,test=0,2", "write a split as"),
        ("train=0.8,test=0.3", "not to 1.1"),
        ("train=1", "different names"),
        ("a=0.5,a=0.5", "different names"),
        ("train=1,test=0", "above 0"),
    ],
)
def test_a_bad_split_is_explained(text, cause):
    with pytest.raises(MngsError, match=cause):
        parse_split(text)


def test_copies_stay_together_and_old_images_stay_where_they_are(mngs, tmp_path):
    photos, location = tmp_path / "photos", tmp_path / "index"
    write_photos(photos, 40)

    def splits(name, text="train=0.5,test=0.5"):
        assert mngs("export", tmp_path / name, "--split", text, "--index", location).status == 0
        table = pq.read_table(tmp_path / name)
        return dict(zip(map(Path, table["path"].to_pylist()), table["split"].to_pylist()))  # noqa: B905

    for number in range(4):
        photo(number).save(photos / "kind0" / f"photo{number}.jpg")
        scaled(photo(number), 0.5).save(photos / "kind1" / f"photo{number}-small.jpg")
        shutil.copy(photos / "kind0" / f"photo{number}.jpg", photos / "kind2")
    build_index(photos, location, views="classic")
    first = splits("first.parquet")
    by_label = Counter((path.parent.name, split) for path, split in first.items())
    assert all(abs(by_label[kind, "train"] - by_label[kind, "test"]) <= 2 for kind, _ in by_label)

    write_photos(photos, 20, seed=1)
    for number in range(4):
        cropped(photo(number), 0.05).save(photos / "kind3" / f"photo{number}-crop.jpg")
    assert build_index(None, location).refitted
    prune(location, 1, grace_s=0)
    second = splits("second.parquet", "test=50%,train=50%")
    assert first.items() < second.items()
    for number in range(4):
        own = [split for path, split in second.items() if path.name.startswith(f"photo{number}")]
        assert (len(own), len(set(own))) == (4, 1)

    export(Index.open(location), tmp_path / "arrays.npz", split={"train": 0.5, "test": 0.5})
    arrays = np.load(tmp_path / "arrays.npz")
    assert dict(zip(map(Path, arrays["paths"]), arrays["splits"], strict=True)) == second
