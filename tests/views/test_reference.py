"""The references are the oracle of the other tests, so they are checked against outside facts."""

import numpy as np
import pytest

from benchmarks import reference_views as reference


@pytest.mark.parametrize(
    ("result", "orientations", "grid"),
    [
        ("nblocks2", (8, 8, 4), 2),
        ("nblocks4", (8, 8, 4), 4),
        ("ops_4_4_4", (4, 4, 4), 4),
        ("ops_8_8_8", (8, 8, 8), 4),
    ],
)
def test_gist_agrees_with_the_lear_program(shared_data, result, orientations, grid):
    folder = shared_data / "gist-lear"
    planes = np.moveaxis(np.load(folder / "scene.npy"), -1, 0).astype(float)
    expected = np.loadtxt(folder / f"scene.{result}.result")
    found = reference.gist_of_planes(planes, orientations, grid)
    # The program prints four decimals.
    np.testing.assert_allclose(found, expected, atol=6e-5, rtol=0)


def test_lbp_gives_each_neighbour_of_a_bright_pixel_its_own_bit():
    picture = np.zeros((128, 128, 3), np.uint8)
    picture[40, 70] = 200
    expected = np.zeros(512)
    expected[2 ** np.arange(9)] = 1
    expected[0] = 126**2 - 9
    np.testing.assert_allclose(reference.lbp(picture) * 126**2, expected)


def test_color_agrees_with_numpy_histograms(photos):
    channels = photos[0].reshape(-1, 3).T
    expected = [np.histogram(each, 64, (0, 256))[0] / 128**2 for each in channels]
    np.testing.assert_array_equal(reference.color(photos[0]), np.concatenate(expected))
