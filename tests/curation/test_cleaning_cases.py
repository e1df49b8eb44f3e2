"""Folders that rebuild public bug reports against other tools. They lie beside the data sets."""

from pathlib import Path

import pytest

from mngs_core.curation.duplicates import find_duplicates
from tests.curation.scenes import indexed

pytestmark = pytest.mark.full


@pytest.fixture
def copies_in(shared_data, tmp_path):
    def find(case):
        folder = shared_data.parent / "cases" / case
        if not folder.is_dir():
            pytest.skip("the cases are not in ../shared/cases")
        files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}
        groups = find_duplicates(indexed(tmp_path, files))
        return [(Path(group.keep), copy) for group in groups for copy in group.copies]

    return find


@pytest.mark.parametrize(
    "case",
    ["animations", "bands", "certificates", "subtitles", "spots", "person", "burst-and-colours"],
)
def test_distinct_images_are_not_even_variants(copies_in, case):
    assert copies_in(case) == []


def test_the_original_is_kept_over_a_worse_copy(copies_in):
    assert [keep.stem for keep, _ in copies_in("worse-copy")] == ["original"] * 3


def test_a_heic_is_kept_over_its_export(copies_in):
    assert [keep.suffix for keep, _ in copies_in("heic-and-export")] == [".HEIC"] * 10


def test_an_edit_is_listed_with_its_original_and_stays(copies_in):
    found = {keep.stem: (Path(copy.path).stem, copy.drop) for keep, copy in copies_in("edited")}
    assert found == {f"{n}": (f"{n}-edited", False) for n in range(8)}
