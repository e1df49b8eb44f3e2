import io
import math
import os
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from benchmarks import reference_views as reference
from benchmarks.views import relative_errors, to_picture
from mngs_core.errors import UsageError
from mngs_core.settings import VIEW_NAMES
from mngs_core.views import _VIEWS, SIDE, describe, signature, widths

# With AVX-512, NumPy's own rounds otherwise, and moves the gradients that lie on a bin's edge.
_ARCTAN2 = np.vectorize(math.atan2)


def _assert_agrees(pictures, name):
    found = describe(pictures, [name], root=False)
    with mock.patch.object(np, "arctan2", _ARCTAN2):
        expected = reference.describe(pictures, [name])
    assert found.dtype == np.float32
    assert found.shape == expected.shape == (len(pictures), *widths([name]))
    assert relative_errors(found, expected).max() < (0.01 if name.startswith("gist") else 1e-6)


def _run(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    subprocess.run(command, check=True, env=os.environ | environment)


@pytest.mark.parametrize("name", VIEW_NAMES)
def test_each_view_agrees_with_its_reference(photos, name):
    _assert_agrees(photos, name)


@pytest.mark.full
@pytest.mark.parametrize("archive", ["corel1k", "caltech256-ten", "cifar100-four"])
def test_each_view_agrees_on_public_photos(shared_data, archive):
    with tarfile.open(shared_data / f"{archive}.tar.gz") as tar:
        files = [member for member in tar if member.isfile()][::10]
        blobs = [io.BytesIO(tar.extractfile(each).read()) for each in files]
    pictures = np.stack([to_picture(Image.open(blob)) for blob in blobs])
    for name in VIEW_NAMES:
        _assert_agrees(pictures, name)


@pytest.mark.parametrize("name", ["hog", "hog576", "lbp"])
def test_ties_fall_as_in_the_reference(name):
    # The roots of these levels are multiples of 1, sqrt(2) and sqrt(11): many lie on bin edges.
    levels = np.array([0, 1, 2, 4, 8, 9, 11, 18, 22, 32, 44, 50, 162, 200], np.uint8)
    grey = np.random.default_rng(0).choice(levels, (4, SIDE, SIDE, 1))
    _assert_agrees(grey.repeat(3, axis=-1), name)


def test_views_stand_in_the_order_asked_and_all_but_pixels_are_rooted(photos):
    names = ["lbp", "pixels", "color96", "gist"]
    raw = [describe(photos, [name], root=False) for name in names]
    rooted = [np.sqrt(raw[0]), raw[1], np.sqrt(raw[2]), np.sqrt(raw[3])]
    np.testing.assert_array_equal(describe(photos, names, root=False), np.hstack(raw))
    np.testing.assert_array_equal(describe(photos, names, root=True), np.hstack(rooted))


def test_a_row_depends_on_its_picture_alone(photos):
    alone = np.vstack([describe(each[None], VIEW_NAMES, root=True) for each in photos])
    rng = np.random.default_rng(0)
    draws = [rng.integers(len(photos), size=size) for size in (2, 7, 33, 70)]
    with ThreadPoolExecutor(len(draws)) as pool:
        batches = pool.map(lambda rows: describe(photos[rows], VIEW_NAMES, root=True), draws)
    for rows, batch in zip(draws, batches, strict=True):
        np.testing.assert_array_equal(batch, alone[rows])


def test_strided_and_read_only_pictures_are_described_alike(photos):
    mirrored = photos[:, :, ::-1]
    frozen = mirrored.copy()
    expected = describe(frozen, VIEW_NAMES, root=False)
    frozen.flags.writeable = False
    np.testing.assert_array_equal(describe(mirrored, VIEW_NAMES, root=False), expected)
    np.testing.assert_array_equal(describe(frozen, VIEW_NAMES, root=False), expected)


@pytest.mark.parametrize("level", [0, 77, 255])
def test_a_blank_picture_has_no_structure(level):
    blank = np.full((1, SIDE, SIDE, 3), level, np.uint8)
    assert not describe(blank, ["gist", "gist256", "hog", "hog576"], root=True).any()
    for name in ("lbp", "color", "pixels"):
        found = describe(blank, [name], root=False)
        np.testing.assert_allclose(found, reference.describe(blank, [name]), rtol=1e-6)


def test_harsh_pictures_fit_float16():
    pictures = np.zeros((4, SIDE, SIDE, 3), np.uint8)
    pictures[0, 0, 0] = pictures[1, :, ::2] = pictures[2, 31] = 255
    pictures[3] = np.random.default_rng(0).integers(2, size=(SIDE, SIDE, 1)) * 255
    rows = describe(pictures, VIEW_NAMES, root=False).astype(np.float16)
    assert np.isfinite(rows).all()
    assert rows.min() >= 0


def test_no_pictures_give_no_rows():
    rows = describe(np.empty((0, SIDE, SIDE, 3), np.uint8), ["gist", "lbp"], root=True)
    assert rows.shape == (0, 1024)


@pytest.mark.parametrize(
    ("pixels", "name", "message"),
    [
        (np.zeros((1, SIDE, SIDE, 3), np.uint8), "sift", "unknown view 'sift'"),
        (np.zeros((1, SIDE, SIDE, 3)), "gist", "not float64"),
        (np.zeros((SIDE, SIDE, 3), np.uint8), "gist", r"shape \(128, 128, 3\)"),
        (np.zeros((1, 64, 64, 3), np.uint8), "hog", r"shape \(1, 64, 64, 3\)"),
    ],
)
def test_bad_input_is_named(pixels, name, message):
    with pytest.raises(UsageError, match=message):
        describe(pixels, [name], root=False)


def test_settings_name_exactly_the_registered_views():
    assert set(VIEW_NAMES) == set(_VIEWS)


def test_signatures_differ_exactly_where_outputs_do(photos):
    cases = [(name, root) for name in VIEW_NAMES for root in (False, True)]
    keys = [signature(name, root=root) for name, root in cases]
    outputs = [describe(photos[:1], [name], root=root).tobytes() for name, root in cases]
    assert len(set(keys)) == len(set(outputs)) == len(set(zip(keys, outputs, strict=True)))


_FRESH_PROCESS = """
import sys
import numpy as np
from mngs_core import views

assert not {"numba", "scipy"} & set(sys.modules)
saved = np.load(sys.argv[1])
assert np.array_equal(views.describe(saved["photos"], sys.argv[2:], root=True), saved["rows"])
"""


@pytest.fixture
def saved(photos, tmp_path):
    np.savez(tmp_path / "saved.npz", photos=photos, rows=describe(photos, VIEW_NAMES, root=True))
    return tmp_path / "saved.npz"


def test_a_fresh_process_gives_the_same_bits(saved):
    _run(_FRESH_PROCESS, saved, *VIEW_NAMES, OPENBLAS_NUM_THREADS="3")


@pytest.mark.full
def test_views_work_where_no_cache_can_be_written(saved):
    # This locator accepts only notebook cells, so Numba finds no folder for the cache.
    _run(_FRESH_PROCESS, saved, *VIEW_NAMES, NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator")
