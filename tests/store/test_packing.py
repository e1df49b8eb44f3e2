import numpy as np
import pytest

from mngs_core.store.packing import BYTE, HALF, NIBBLE, SIGNED_BYTE, Packing

PACKING = Packing.of((7, 10, 12, 9), (HALF, NIBBLE, BYTE, SIGNED_BYTE))


@pytest.fixture(scope="module")
def features():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, PACKING.width)) * 10 ** rng.uniform(-1.5, 3, (5000, 1))
    values[:, 7:29] = np.abs(values[:, 7:29])
    values[0], values[1] = 0, 1e-7
    return values.astype(np.float16)


def test_rows_read_as_the_format_describes(features):
    rows, views = PACKING.pack(features), []
    assert rows.shape == (len(features), 14 + 4 + 5 + 4 + 12 + 4 + 9)
    for width, (first, bits, zero) in zip(PACKING.widths, PACKING.table, strict=True):
        codes = rows[:, first : first + width * bits // 8].copy()
        if bits == 16:
            views.append(codes.view("<f2"))
            continue
        codes = np.hstack([codes % 16, codes // 16]) if bits == 4 else codes
        views.append(rows[:, first - 4 : first].copy().view("<f4") * (codes - np.float64(zero)))
    assert np.array_equal(PACKING.unpack(rows), np.hstack(views))


def test_a_value_is_off_by_half_a_step_at_most(features):
    values = features[2:].astype(np.float64)
    errors = np.abs(PACKING.round(features[2:]) - values)
    assert not errors[:, :7].any()
    # A step exceeds the least that would do by at most one unit of its last bit.
    for columns, top, slack in (
        (np.s_[7:17], 15, 1 / 64),
        (np.s_[17:29], 255, 1 / 4),
        (np.s_[29:], 127, 1 / 4),
    ):
        steps = np.abs(values[:, columns]).max(axis=1) / top * (1 + slack)
        assert (errors[:, columns].max(axis=1) <= steps / 2).all()


def test_packing_again_or_alone_gives_the_same_bytes(features):
    rows = PACKING.pack(features)
    assert np.array_equal(PACKING.pack(PACKING.unpack(rows)), rows)
    assert np.array_equal(PACKING.pack(features[40:41]), rows[40:41])
    assert PACKING.round(features[:0]).shape == (0, PACKING.width)
