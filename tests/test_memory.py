"""The memory budget, and decoders that stay within it."""

import io
import sys
import time
from itertools import pairwise

import pytest
from PIL import Image

from mngs_core import memory
from mngs_core.errors import ImageError, UsageError
from mngs_core.images.isolation import IsolatedDecoder
from mngs_core.memory import DecodeBudget, memory_budget
from mngs_core.pipeline.execution.executor import Executor
from tests.photos import photo_bytes

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")


def test_the_budget_is_the_containers_unless_it_is_given(tmp_path, monkeypatch):
    monkeypatch.delenv("MNGS_MEMORY", raising=False)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    (tmp_path / "memory.max").write_text("max\n")
    assert memory_budget() > 600_000_000
    (tmp_path / "memory.max").write_text("600000000\n")
    assert memory_budget() == 600_000_000
    monkeypatch.setenv("MNGS_MEMORY", "1.5 GiB")
    assert memory_budget() == 3 << 29
    for wrong in ("lots", "8", "-1GB"):
        monkeypatch.setenv("MNGS_MEMORY", wrong)
        with pytest.raises(UsageError, match="MNGS_MEMORY must be a size"):
            memory_budget()


@linux
def test_an_image_too_large_for_the_budget_fails_by_name(monkeypatch):
    Image.new("1", (12_000, 12_000)).save(large := io.BytesIO(), "PNG")
    monkeypatch.setattr(memory, "MIN_DECODE_BYTES", 64 << 20)
    monkeypatch.setenv("MNGS_MEMORY", "256MiB")
    with IsolatedDecoder() as decoder:
        failure, fine = decoder.decode_many([large.getvalue(), photo_bytes(0)])
    assert "not enough memory to decode this PNG file within 64 MiB" in str(failure)
    assert fine.thumbnail


def hold(megabytes):
    """Stands for a codec. Returns when it held the memory."""

    try:
        held = bytes(int(megabytes) << 20)
    except MemoryError:
        raise ImageError("not enough memory") from None
    began = time.time()
    time.sleep(1)
    return began, time.time(), len(held) >> 20


def decode_on_worker(megabytes):
    with IsolatedDecoder() as decoder:
        return DecodeBudget.of_this_thread(), *decoder.map(hold, [megabytes])


@linux
@pytest.mark.full
def test_images_that_exceed_a_workers_share_take_turns(monkeypatch):
    monkeypatch.setenv("MNGS_MEMORY", "3GiB")
    with Executor(workers=2) as executor:
        jobs = [(b"1800",), (b"1800",), (b"900",), (b"2500",)]
        budgets, results = zip(*executor.map("decode", decode_on_worker, jobs), strict=True)
    assert {(one.share, one.whole) for one in budgets} == {(1 << 30, 2 << 30)}
    *held, refused = results
    assert [size for _, _, size in held] == [1800, 1800, 900]
    assert all(before[1] <= after[0] for before, after in pairwise(sorted(held)))
    assert "within 2,048 MiB" in str(refused)
