import numpy as np
import pytest

from mngs_core.models.linalg import principal_axes


def test_randomised_axes_hold_nearly_the_variance_of_the_exact_ones():
    rng = np.random.default_rng(0)
    rows = (rng.standard_normal((500, 300)) / np.sqrt(np.arange(1, 301))).astype(np.float32)
    axes = principal_axes(rows, 20, rng)
    np.testing.assert_allclose(axes.T @ axes, np.eye(20), atol=1e-4)
    exact = np.linalg.svd(rows, compute_uv=False)[:20]
    np.testing.assert_allclose(np.linalg.norm(rows @ axes, axis=0), exact, rtol=0.03)


@pytest.mark.parametrize("shape", [(1, 50), (3, 50), (50, 3)])
@pytest.mark.parametrize("scale", [0, 1e-6, 1])
def test_rows_of_low_rank_lie_wholly_within_their_axes(shape, scale):
    rng = np.random.default_rng(0)
    rows = scale * rng.standard_normal(shape, np.float32)
    axes = principal_axes(rows, 8, rng)
    assert axes.shape == (shape[1], 8)
    np.testing.assert_allclose(rows @ axes @ axes.T, rows, atol=1e-4 * scale)
