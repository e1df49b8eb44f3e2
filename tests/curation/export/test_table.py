"""The exported table, the diverse subset, and the manual's lines that load them."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from benchmarks.edits import scaled
from mngs_core import Index, build_index
from mngs_core.curation.export import diverse
from tests.curation.scenes import photo
from tests.photos import write_photos

GUIDE = Path(__file__).parents[3] / "docs" / "guide" / "datasets.md"


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    """Four classes, with a blank image, an identical copy and a reduced one."""
    folder = tmp_path_factory.mktemp("messy")
    first = write_photos(folder / "photos", 80)[0]
    shutil.copy(first, first.with_name("the twin.jpg"))
    Image.new("RGB", (96, 72), "white").save(first.with_name("blank.png"))
    photo(0).save(first.with_name("large.jpg"), quality=95)
    scaled(photo(0), 0.5).save(first.with_name("small.jpg"))
    build_index(folder / "photos", folder / "index", views="classic")
    return SimpleNamespace(location=folder / "index", index=Index.open(folder / "index"))


def test_one_table_has_the_findings_and_the_clusters(mngs, messy, tmp_path):
    assert mngs("export", tmp_path / "all.parquet", "--index", messy.location).status == 0
    table = messy.index.table()
    assert pq.read_table(tmp_path / "all.parquet").to_pylist() == table.to_pylist()
    assert table["path"].to_pylist() == messy.index.paths()
    rows = {row["name"]: row for row in table.to_pylist()}
    groups = {name: row["duplicate_group"] for name, row in rows.items()}
    assert groups["0.jpg"] == groups["the twin.jpg"] != groups["large.jpg"] == groups["small.jpg"]
    assert sum(group is not None for group in groups.values()) == 4
    assert {name for name, row in rows.items() if "duplicate" in row["issue"]} == {
        "the twin.jpg",
        "small.jpg",
    }
    assert "blank" in rows["blank.png"]["issue"]
    assert rows["blank.png"]["outlier_score"] > rows["1.jpg"]["outlier_score"]
    assert (rows["1.jpg"]["label"], rows["1.jpg"]["cluster_name"]) == ("kind1", "kind1")
    quick = messy.index.table(vectors="none", duplicates=False)
    assert (len(quick) - quick["duplicate_group"].null_count, "vector" in quick.schema.names) == (
        2,
        False,
    )


def test_a_diverse_subset_covers_the_classes_without_copies_or_outliers(mngs, messy, tmp_path):
    def chosen(share):
        words = ("export", tmp_path / "few.parquet", "--diverse", share, "--index", messy.location)
        assert mngs(*words).status == 0
        return pq.read_table(tmp_path / "few.parquet").to_pylist()

    few = chosen("15%")
    assert (len(few), len({row["label"] for row in few})) == (13, 4)
    names = {row["name"] for row in chosen("1")}
    assert len(names) >= 76
    assert not names & {"blank.png", "the twin.jpg", "small.jpg"}
    assert (
        "0.05 or 5%"
        in mngs("export", tmp_path / "x.csv", "--diverse", "5", "--index", messy.location).err
    )


@pytest.mark.parametrize("count", [1, 40, 300, 999, 1000, 2000])
def test_cover_gives_exactly_that_many_points_even_among_repeats(count, monkeypatch):
    monkeypatch.setattr(diverse, "MAX_CENTRES", 32)
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(size=(700, 8)), np.ones((300, 8))]).astype(np.float32)
    chosen = diverse.cover(points, count, rng)
    assert len(set(chosen.tolist())) == len(chosen) == min(count, 1000)


@pytest.mark.full
def test_the_guides_lines_load_the_table_into_pandas_datasets_and_pytorch(
    mngs, messy, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path))
    section = GUIDE.read_text().partition("## Export it")[2]
    for line in re.findall(r"^mngs ([^#\n]+)", section, re.MULTILINE):
        assert (
            mngs(*[messy.location if word == "idx" else word for word in line.split()]).status == 0
        )
    names = {}
    for code in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
        exec(code, names)
    assert 55 <= len(names["train"]) <= 68
    assert names["images"].features["label"].names == ["kind0", "kind1", "kind2", "kind3"]
    assert tuple(names["batch"]["pixels"].shape) == (32, 3, 64, 64)
