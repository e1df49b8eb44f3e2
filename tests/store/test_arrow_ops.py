import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from mngs_core.store import arrow_ops


@pytest.mark.parametrize("kind", [pa.large_binary(), pa.binary(16), pa.binary(3)])
def test_the_compiled_join_agrees_with_arrow(kind, monkeypatch):
    monkeypatch.setattr(arrow_ops, "COMPILED_JOIN_ROWS", 1)
    rng = np.random.default_rng(0)

    def column(count):
        """Mostly zeros, so that many values are equal, or differ in one byte or in length."""
        sizes = (
            rng.integers(0, 27, count) if kind == pa.large_binary() else [kind.byte_width] * count
        )
        values = [(rng.random(size) < 0.1).tobytes() for size in sizes]
        return pa.array(values, kind, mask=rng.random(count) < 0.1)

    among = pa.chunked_array([column(900), column(0), column(2000)[7:]])
    for values in (column(3000)[11:], among, column(0), pa.nulls(5, kind)):
        expected = pc.fill_null(pc.index_in(values, among, skip_nulls=True), -1)
        assert arrow_ops.index_in(values, among).tolist() == expected.to_pylist()


@pytest.mark.parametrize("mask", ["", "000", "111", "0110", "0101", "1001"])
def test_rows_where_is_a_filter(mask):
    table, flags = pa.table({"row": range(len(mask))}), np.array([c == "1" for c in mask], bool)
    assert arrow_ops.rows_where(table, flags).equals(table.filter(flags))
