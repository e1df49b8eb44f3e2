"""When local workers start, how many, and a cluster that grows by itself."""

import logging
import time

import pytest

from mngs_core import build_index
from mngs_core.errors import MngsError, UsageError
from mngs_core.executor import SerialExecutor
from mngs_core.pipeline.events import Dashboard, Progress
from mngs_core.pipeline.execution import executor as module
from mngs_core.pipeline.execution.executor import Executor
from tests.photos import write_photos


def test_results_come_in_order_and_progress_as_tasks_finish():
    class Reversed(SerialExecutor):
        def _as_completed(self, stage, task, jobs):
            return reversed([*super()._as_completed(stage, task, jobs)])

    told = []
    executor = Reversed(lambda stage, done, total: told.append((done, total)))
    assert [*executor.imap("sum", abs, [(-1,), (-2,), (-3,)], [1, 2, 4], "items")] == [1, 2, 3]
    assert told == [(0, 7), (4, 7), (6, 7), (7, 7)]


def test_local_workers_are_planned_within_the_memory_budget(monkeypatch):
    monkeypatch.setattr(module, "usable_cores", lambda: 64)
    monkeypatch.setenv("MNGS_MEMORY", "3GiB")
    assert Executor().size == 4
    with pytest.raises(UsageError, match="5 workers need 3,840 MiB"):
        Executor(workers=5)
    monkeypatch.setenv("MNGS_MEMORY", "1GB")
    assert not Executor().is_distributed(3600)


@pytest.mark.full
def test_a_refit_starts_local_workers_once_its_blocks_prove_slow(tmp_path, monkeypatch):
    write_photos(tmp_path / "photos", 60)
    build_index(tmp_path / "photos", tmp_path / "index", views="color")
    monkeypatch.setattr("mngs_core.pipeline.execution.block_matrix.BLOCK_ROWS", 16)
    monkeypatch.setattr(module, "usable_cores", lambda: 2)
    for worth_s, expected in ((module.WORTH_A_CLUSTER_S, False), (1e-6, True)):
        monkeypatch.setattr(module, "WORTH_A_CLUSTER_S", worth_s)
        events = []
        build_index(None, tmp_path / "index", refit=True, fit_size="all", observer=events.append)
        before = next((at for at, one in enumerate(events) if isinstance(one, Dashboard)), None)
        assert (before is not None) == expected
    assert Progress("fuse", 10, 10, "blocks") in events[before:]


def hold_memory(size):
    held = b"x" * size
    time.sleep(60)
    return len(held)


@pytest.mark.full
def test_a_local_worker_over_the_budget_is_stopped(monkeypatch):
    import dask

    monkeypatch.setenv("MNGS_MEMORY", "400MB")
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        Executor(workers=1) as executor,
        pytest.raises(MngsError, match="short of memory"),
    ):
        executor.map("hold", hold_memory, [(400 << 20,)])


@pytest.mark.full
def test_a_cluster_that_adapts_from_zero_starts_and_grows_and_keeps_its_logs():
    from distributed import LocalCluster, get_worker

    def work():
        time.sleep(0.5)
        return get_worker().address, logging.getLogger("distributed").level

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    options = {"processes": False, "threads_per_worker": 1, "silence_logs": False}
    with LocalCluster(
        n_workers=0, worker_dashboard_address="127.0.0.1:0", **options, **loopback
    ) as cluster:
        cluster.adapt(minimum=0, maximum=4, interval="100ms")
        level = logging.getLogger("distributed").level
        with Executor(scheduler=cluster.scheduler_address) as executor:
            workers, levels = zip(*executor.map("sleep", work, [()] * 24), strict=True)
    assert len(set(workers)) > 1
    assert set(levels) == {level}
