"""The compiled search kernels, against NumPy."""

import numpy as np
import pytest

from mngs_core.models.mngs.fusion import fit_fusion
from mngs_core.search.ann import kernels
from mngs_core.store.packing import BYTE, HALF, NIBBLE, SIGNED_BYTE, Packing

# Odd sizes leave steps and float16 values unaligned, and loops with a remainder.
PACKING = Packing.of((67, 70, 45, 130), (BYTE, NIBBLE, HALF, SIGNED_BYTE))


@pytest.fixture(scope="module")
def stored():
    """Packed rows, their addresses, their features, and a kernel fitted to those."""
    features = np.random.default_rng(0).random((40, PACKING.width)) ** 4
    features[:, -175:] -= 0.3
    packed = PACKING.pack(features)
    features = PACKING.unpack(packed).astype(np.float32)
    weights = np.float32([0.1, 0.2, 0.3, 0.4])
    fusion = fit_fusion(features, PACKING.widths, np.float32([3, 3, 2, 4]), weights)
    return packed, packed.ctypes.data + PACKING.size * np.arange(40), features, fusion


def test_rows_of_every_packing_are_scored_in_place(stored):
    _, addresses, features, fusion = stored
    found, rows = np.zeros((2, 40, 5), np.float32), np.int32([range(40)] * 2)
    queries = features[:2, None], np.ones(1, np.float32), fusion.weights[None]
    model = PACKING.table, fusion.bounds, fusion.mean, fusion.constants
    assert kernels.score_rows(rows, addresses, *queries, *model, found)
    assert found[..., 0] == pytest.approx(fusion.scores(features[:2], features), abs=1e-5)


def test_distances_are_summed_over_the_views(stored):
    _, addresses, features, fusion = stored
    found, factors = np.zeros(20), np.array([1.0, 2, 3, 4])
    kernels.add_distances(
        addresses[:20], addresses[20:], PACKING.table, fusion.bounds, factors, found
    )
    gaps = features[:20] - features[20:]
    expected = factors @ [np.linalg.norm(gaps[:, view], axis=1) for view in fusion.columns]
    assert found == pytest.approx(expected, rel=1e-5)
