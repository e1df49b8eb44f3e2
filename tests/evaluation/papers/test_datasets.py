import io
import shutil
import tarfile

import numpy as np
import pytest
from scipy.io import savemat

from mngs_core.errors import MngsError
from mngs_core.evaluation.papers import ExperimentContext, corpus, datasets

PAPERS_FOUR = ["078.fried-egg", "224.touring-bike", "234.tweezer", "242.watermelon"]


@pytest.mark.parametrize(
    ("name", "members", "prefixes", "classes"),
    [
        ("cifar10", ["data_batch_1.bin", "test_batch.bin"], [[0], [9]], ["airplane", "truck"]),
        ("cifar100", ["train.bin", "test.bin"], [[7, 7], [10, 49]], ["beetle", "mountain"]),
    ],
)
@pytest.mark.parametrize("source", ["data", "data/cifar-binary.tar.gz"])
def test_cifars_binary_archives_load(
    tmp_path, catalog_of, name, members, prefixes, classes, source
):
    (tmp_path / "data").mkdir()
    with tarfile.open(tmp_path / "data/cifar-binary.tar.gz", "w:gz") as archive:
        for batch, member in enumerate(members):
            records = [bytes(prefixes[i % 2] + [100 * (i % 2) + batch] * 3072) for i in range(12)]
            info = tarfile.TarInfo(f"cifar-binary/{member}")
            info.size = sum(map(len, records))
            archive.addfile(info, io.BytesIO(b"".join(records)))
    photos = datasets.list_photos(catalog_of(tmp_path, **{name: source}), name)
    assert sorted(photos.labels) == sorted(classes * 12)
    read = dict(photos.pixels(np.arange(1, 24)))
    assert {row: classes[pixels[0, 0, 0] // 100] for row, pixels in read.items()} == {
        row: photos.labels[row] for row in range(1, 24)
    }


@pytest.mark.parametrize("source", ["256_ObjectCategories", "256_ObjectCategories.tar", "*.tar"])
def test_caltechs_download_gives_the_papers_classes(tmp_path, catalog_of, write_classes, source):
    write_classes(tmp_path / "256_ObjectCategories", ["001.ak47", *PAPERS_FOUR])
    shutil.make_archive(tmp_path / "256_ObjectCategories", "tar", tmp_path, "256_ObjectCategories")
    found = corpus.corpus_of(
        ExperimentContext(catalog_of(tmp_path, caltech256=source), 1), "caltech256"
    )
    assert set(found.labels) == {"fried-egg", "touring-bike", "tweezer", "watermelon"}
    assert "not the paper's" not in found.note
    colours = found.views["classic"][3]
    distances = np.linalg.norm(colours[:, None] - colours, axis=2) + 9 * np.eye(len(colours))
    assert np.mean(found.labels[distances.argmin(1)] == found.labels) > 0.9


def test_other_classes_stand_in_and_the_note_says_so(tmp_path, catalog_of, write_classes):
    write_classes(tmp_path / "photos", ["a", "b", "c", "d", "Touring-Bike"])
    found = corpus.corpus_of(
        ExperimentContext(catalog_of(tmp_path, caltech256="photos"), 1), "caltech256"
    )
    assert set(found.labels) == {"a", "b", "c", "touring-bike"}
    assert "not the paper's classes" in found.note
    assert "draws 40 images (the paper: 415)" in found.note


def test_a_draw_holds_its_queries_out():
    labels = np.repeat(list("abc"), 50)
    images, queries = corpus.draw(labels, ["a", "c"], 60, seed=0)
    assert labels[queries].tolist() == ["a"] * 10 + ["c"] * 10
    assert set(labels[images]) == {"a", "c"}
    assert len({*images, *queries}) == 80
    assert set(corpus.draw(labels, ["a", "c"], 60, seed=1)[1]) != set(queries)


def test_faulty_photos_are_named(tmp_path, catalog_of, write_classes):
    def load(**entry):
        catalog = catalog_of(tmp_path, cifar10={"sources": "photos", "labels": "folder", **entry})
        corpus.corpus_of(ExperimentContext(catalog, 1), "cifar10")

    write_classes(tmp_path / "photos", ["cat", "dog"])
    with pytest.raises(MngsError, match="class 'owl' has 0 images"):
        load(classes=["cat", "owl"])
    with pytest.raises(MngsError, match="no images in folders of classes"):
        load(sources="photos/cat")
    (tmp_path / "photos/dog/0003.jpg").write_text("no picture")
    with pytest.raises(MngsError, match=r"dog/0003\.jpg"):
        load()


def test_matlab_pictures_come_upright(tmp_path, catalog_of):
    picture = np.arange(9).reshape(3, 3)
    savemat(tmp_path / "orl.mat", {"fea": picture.ravel("F")[None], "gnd": [[4]]})
    pictures, labels = datasets.load_aligned(catalog_of(tmp_path, orl="orl.mat"), "orl")
    np.testing.assert_allclose(pictures, [picture / 8])
    assert labels == [4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read .* as a MATLAB file"),
        ({"X": np.ones((2, 4)), "gnd": [1, 2]}, "no matrix 'fea'"),
        ({"fea": np.ones((3, 4)), "gnd": [1, 2]}, "one nonnegative row for each label"),
        ({"fea": np.ones((2, 5)), "gnd": [1, 2]}, "not square"),
    ],
)
def test_faulty_matrices_are_named(tmp_path, catalog_of, content, message):
    (tmp_path / "orl.mat").write_text("<html>Not found</html>")
    if content:
        savemat(tmp_path / "orl.mat", content)
    with pytest.raises(MngsError, match=message):
        datasets.load_aligned(catalog_of(tmp_path, orl="orl.mat"), "orl")
