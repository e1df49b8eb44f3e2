import io
import os

import pytest
from PIL import Image

from mngs_core import Index
from mngs_core.errors import UnknownIdError


@pytest.fixture(scope="module")
def index(small_index):
    return Index.open(small_index.location)


def test_images_are_those_of_the_filter_and_the_cluster(index):
    assert sorted(image.path for image in index.images()) == sorted(index.paths())
    rows = zip(index.paths(), index.cluster_labels(), index.matches("path glob *1*"), strict=True)
    expected = {path for path, cluster, passes in rows if cluster == 1 and passes}
    found = index.images("path glob *1*", cluster=1)
    assert {image.path for image in found} == expected != set()
    assert list(found[1:3]) == [found[1], found[2]]


def test_columns_and_details_describe_the_files(index):
    assert index.column("size").to_pylist() == [os.path.getsize(path) for path in index.paths()]
    assert set(index.column("width").to_pylist()) == {96}
    image = index.images()[0]
    details = index.details(image.id[:8])
    assert (details.id, details.height, details.format) == (image.id, 72, "JPEG")
    assert [file.path for file in details.files] == [image.path]
    assert Image.open(io.BytesIO(index.preview(image.id, 48))).size == (48, 36)


def test_an_unknown_id_is_named(index):
    assert not index.holds("0" * 32)
    with pytest.raises(UnknownIdError, match="no image has the id 0"):
        index.details("0" * 32)
