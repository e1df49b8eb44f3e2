import numpy as np
import pytest

from mngs_core.models.mngs import approx_projection, kernel

WIDTHS = (400, 300, 5)


def fitted(decay, weights=None):
    """Views whose i-th axis has the length i^-decay; new rows, a fit set and any projection."""
    rng = np.random.default_rng(0)
    views = [rng.normal(size=(1200, width)) / np.arange(1, width + 1) ** decay for width in WIDTHS]
    new, fit_set = np.split(np.hstack(views).astype("f4") + 3, [300])
    projection = rng.normal(size=(8, 900)).astype("f4")
    return kernel.fit_kernel(fit_set, WIDTHS, 0, weights), new, fit_set, projection


@pytest.mark.parametrize("weights", [None, (1, 0, 3)])
def test_the_error_falls_with_more_axes_and_vanishes_with_all(weights):
    heat, new, fit_set, projection = fitted(0.7, weights)
    exact, errors = kernel.encode(heat, new, [fit_set], projection), []
    for n_axes in 4, 64, 400:
        short = approx_projection.fit_approx_projection(
            heat, np.split(fit_set, 2), projection, n_axes
        )
        errors.append(np.std(short.encode(heat, new, projection) - exact) / exact.std(0).mean())
    assert errors[0] > 3 * errors[1]
    assert errors[1] < 0.01
    assert errors[2] < 1e-4


@pytest.mark.parametrize(("decay", "accepted"), [(1.5, True), (0, False)])
def test_a_shortcut_is_taken_only_if_it_keeps_the_components(decay, accepted):
    heat, new, fit_set, projection = fitted(decay, (1, 1, 0))
    codes = kernel.encode(heat, fit_set, [fit_set], projection)

    def components_of(some):
        return (some - codes.mean(0)).argmax(axis=1)

    found = approx_projection.find_approx_projection(
        heat, np.split(fit_set, 2), projection, codes, components_of
    )
    assert (found is not None) == accepted
    if found:
        exact = components_of(kernel.encode(heat, new, [fit_set], projection))
        assert np.mean(components_of(found[0].encode(heat, new, projection)) == exact) >= 0.99
