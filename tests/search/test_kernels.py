"""The compiled search kernels, against NumPy."""

import numba
import numpy as np
import pytest

from mngs_core.models.mngs.fusion import fit_fusion
from mngs_core.search.ann import int8_dot, intrinsics, kernels
from mngs_core.search.ann.int8_dot import compare_batch
from mngs_core.search.ann.intrinsics import address_of, from_half, pointer
from mngs_core.search.ann.quantizer import WIDTH
from mngs_core.search.ann.selection import make_entry, row_of, sort_least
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


def scores(stored, hits):
    _, addresses, features, fusion = stored
    found, rows = np.zeros((2, 40, 5), np.float32), np.int32([range(40)] * 2)
    queries = features[:2, None], np.ones(1, np.float32), fusion.weights[None]
    model = PACKING.table, fusion.bounds, fusion.mean, fusion.constants, np.array([3, 2, 1, 0])
    assert kernels.score_rows(rows, addresses, *queries, *model, hits, found)
    return found


def test_rows_of_every_packing_are_scored_in_place(stored):
    *_, features, fusion = stored
    expected = fusion.scores(features[:2], features)
    assert scores(stored, 0)[..., 0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("hits", [1, 2, 5])
def test_only_rows_that_cannot_be_hits_are_abandoned(stored, hits):
    whole, found = scores(stored, 0), scores(stored, hits)
    finished = found[..., 0] > -1
    assert not finished.all()
    assert (found[finished] == whole[finished]).all()
    assert np.take_along_axis(finished, np.argsort(-whole[..., 0])[:, :hits], axis=1).all()


def test_distances_are_summed_over_the_views(stored):
    _, addresses, features, fusion = stored
    found, factors = np.zeros(20), np.array([1.0, 2, 3, 4])
    kernels.add_distances(
        addresses[:20], addresses[20:], PACKING.table, fusion.bounds, factors, found
    )
    gaps = features[:20] - features[20:]
    expected = factors @ [np.linalg.norm(gaps[:, view], axis=1) for view in fusion.columns]
    assert found == pytest.approx(expected, rel=1e-5)


@numba.njit
def least(losses, count):
    entries = np.array([make_entry(losses[row], row) for row in range(len(losses))])
    kept = sort_least(pointer(address_of(entries), np.float64), len(entries), count)
    return [row_of(entry) for entry in entries[:kept]]


@pytest.mark.parametrize("count", [1, 50, 3000, 9999])
def test_the_least_entries_are_sorted_with_all_their_ties(count):
    rng = np.random.default_rng(count)
    spread, crowded = rng.normal(size=3000), np.append(rng.normal(size=2999) / 1e6, 1e3)
    for losses in np.float32([spread, crowded, spread.round(), 0 * spread]):
        rows = least(losses, count)
        assert len(set(rows)) == len(rows) >= min(count, len(losses))
        assert list(losses[rows]) == sorted(losses)[: len(rows)]
        assert len(rows) == np.count_nonzero(losses <= losses[rows[-1]])


@pytest.mark.parametrize("has_features", [True, False])
def test_products_are_exact_on_any_processor_even_for_extreme_codes(monkeypatch, has_features):
    if not has_features:
        monkeypatch.setattr(int8_dot, "has_feature", lambda *_: False)
        monkeypatch.setattr(intrinsics, "has_feature", lambda *_: False)

    @numba.njit
    def compare(query, codes, terms, rows, losses, half):
        at = address_of(query), address_of(codes), address_of(terms), address_of(rows)
        return compare_batch(at[0], 1, at[1], at[2], at[3], 0, address_of(losses)), from_half(half)

    rng = np.random.default_rng(0)
    query = rng.choice(np.int8([-32, 32]), WIDTH)
    codes = rng.integers(-127, 128, (20, WIDTH), np.int8)
    codes[:2] = 127 * np.sign(query), -127 * np.sign(query)
    terms, rows = np.float32([[1, 7]] * 20), np.int32([19, 0, 1, 5, 5, 8, 3, 2])
    losses, half = np.empty(8, np.float32), np.float16(-3e-6)
    passing, value = compare(query, codes, terms, rows, losses, half.view(np.int16))
    assert list(losses) == list(7 - codes[rows].astype(int) @ query)
    assert passing == np.packbits(losses <= 0, bitorder="little")[0]
    assert value == half
