"""A real `dask scheduler` and `dask worker` under TLS, sharing only an S3 server."""

import contextlib
import re
import shutil
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import httpx
import pytest
from distributed import Client

import mngs_core
from mngs_core import Index, build_index, prune, verify
from mngs_core.errors import MngsError
from mngs_core.pipeline.events import Progress
from mngs_core.pipeline.execution import dask_client
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.request import Request
from mngs_core.pipeline.stages import run_stages
from mngs_core.store.storage import open_storage
from tests.equality import assert_equal_indexes, indexed, on_disk
from tests.servers import family

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("stack")]


def photos_read(relay):
    return Counter(path for verb, path in relay.requests if verb == "GET" and path.endswith(".jpg"))


def test_a_run_outlives_a_worker_and_the_s3_server(site, index, tmp_path):
    source, struck = site.upload(tmp_path / "photos", 900), []

    def strike(event):
        if isinstance(event, Progress) and event.stage == "extract" and event.done and not struck:
            struck.append(event.done)
            victim = site.stack.processes["worker"][0]
            for process in family(victim.pid):
                process.kill()
            site.stack.stop("s3", signal.SIGKILL)
            site.stack.up("s3")
            site.add_worker()

    report = build_index(source, index, scheduler=site.scheduler, observer=strike)
    assert 0 < struck[0] < 900
    assert (report.images, report.failed) == (900, ())
    assert not verify(index).damage
    build_index(tmp_path / "photos", tmp_path / "local")
    assert_equal_indexes(tmp_path / "local", index, same_paths=False)


def test_workers_read_each_file_once_and_the_client_none(site, index, tmp_path):
    source, carried = site.upload(tmp_path / "photos", 600), {}

    def weigh(stage, run, executor):
        before = site.to_scheduler.bytes
        run = stage(run, executor)
        carried[stage.name] = site.to_scheduler.bytes - before
        if stage.name == "fuse":
            blocks.extend(block.chunk_key("values") for block in run.backend.blocks)
        return run

    blocks = []
    site.from_workers.reset()
    site.from_client.reset()
    with Executor(scheduler=site.scheduler) as executor:
        run_stages(Request.checked(index=index, sources=[source]), executor, weigh)
    assert list(photos_read(site.from_workers).values()) == [1] * 600
    assert not photos_read(site.from_client)
    listed = [path for _, path in site.from_workers.requests if "list-type" in path]
    assert not [path for path in listed if source.rpartition("/")[2] in path], "it may only read"
    for relay, touches in ((site.from_workers, True), (site.from_client, False)):
        assert any(path.endswith(tuple(blocks)) for _, path in relay.requests) == touches
    pixels = sum(path.stat().st_size for path in (tmp_path / "photos").rglob("*.jpg"))
    assert carried["extract"] < pixels / 5
    assert carried["fuse"] < 600 * 600 * 4 / 5

    metrics = httpx.get(f"{site.stack.address(8787)}/metrics", trust_env=False).text
    names = set(re.findall(r'task_prefix_name="(\w+)"', metrics))
    assert {"extract", "fuse", "factorize", "encode"} <= names

    site.upload(tmp_path / "more", 7, seed=1, prefix=source.removeprefix("s3://mngs/"))
    for expected in (7, 0):
        site.from_workers.reset()
        assert build_index(source, index, scheduler=site.scheduler).added == expected
        assert photos_read(site.from_workers).total() == expected
    assert not photos_read(site.from_client)


def test_of_many_racing_creates_exactly_one_wins(site, index):
    storage, together = open_storage(index), threading.Barrier(8, timeout=300)
    storage.replace("first", b"creates the bucket")

    def race(writer):
        won = []
        for key in map(str, range(6)):
            together.wait()
            with contextlib.suppress(FileExistsError):
                storage.create(key, bytes([writer]))
                won.append((key, bytes([writer])))
        return won

    with ThreadPoolExecutor(8) as pool:
        winners = [one for won in pool.map(race, range(8)) for one in won]
    assert sorted(int(key) for key, _ in winners) == [*range(6)]
    assert all(storage.get(key) == data for key, data in winners)


def test_two_writers_racing_on_s3_lose_nothing(site, index, tmp_path):
    sources = [site.upload(tmp_path / "all" / str(seed), 30, seed=seed) for seed in (0, 1)]
    together = threading.Barrier(2, timeout=300)

    def write(source):
        def call(stage, run, executor):
            if stage.name == "publish" and run.baseline.version == 1:
                together.wait()
            return stage(run, executor)

        with Executor() as executor:
            return run_stages(
                Request.checked(index=index, sources=[source]), executor, call
            ).version

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(write, sources)) == [1, 2]
    assert prune(index, 1, grace_s=0).versions == [1]
    assert not verify(index).damage
    assert sorted(indexed(index).values()) == sorted(on_disk(tmp_path / "all").values())


def test_search_fetches_little_and_only_once(site, index, tmp_path, monkeypatch):
    build_index(site.upload(tmp_path / "photos", 60), index)
    query, relay = next((tmp_path / "photos").rglob("*.jpg")), site.from_client

    def search():
        relay.reset()
        best = Index.open(index).search(query, 5)[0]
        assert best.path.endswith(f"/{query.name}")
        return [path for _, path in relay.requests if "versions" not in path]

    fetched = search()
    stored = [key for key in open_storage(index).listing("") if not key.startswith("versions")]
    assert 0 < len(set(fetched)) < len(stored)
    assert not [path for path in fetched if path.endswith(("thumbnails.bin", ".jpg"))]
    assert search() == []

    for path in (tmp_path / "cache" / "objects").iterdir():
        path.write_bytes(b"spoilt")
    assert set(search()) == set(fetched)
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path / "small"))
    monkeypatch.setenv("MNGS_CACHE_BYTES", "50000")
    search()
    assert sum(path.stat().st_size for path in (tmp_path / "small" / "objects").iterdir()) < 100_000


def test_tasks_in_flight_are_bounded(site):
    held = []
    with Client(site.scheduler, set_as_default=False) as client:

        def count(event):
            if isinstance(event, Progress):
                held.append(
                    client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
                )

        with Executor(scheduler=site.scheduler, observer=count) as executor:
            assert executor.map("sum", abs, [(-number,) for number in range(200)]) == list(
                range(200)
            )
    # A finished task lingers for a moment beside those in flight.
    assert 0 < max(held) <= 4 * dask_client.TASKS_PER_THREAD


@pytest.mark.parametrize("fault", ["access denied", "it runs mngs 0.0.1"])
def test_an_unfit_worker_is_named_before_work_starts(site, index, tmp_path, fault):
    changes = {"AWS_SECRET_ACCESS_KEY": "mistyped"}
    if "runs" in fault:
        older = shutil.copytree(Path(mngs_core.__file__).parent, tmp_path / "older" / "mngs_core")
        with (older / "__init__.py").open("a") as file:
            file.write('__version__ = "0.0.1"\n')
        changes = {"PYTHONPATH": str(older.parent)}
    source = site.upload(tmp_path / "photos", 5)
    photo = next((tmp_path / "photos").rglob("*.jpg"))
    refusal = rf"worker tls://\S+ cannot work .*{fault}"
    with Executor(scheduler=site.scheduler) as under_way:
        under_way.check(None, [[f"{source}/{photo.relative_to(tmp_path / 'photos')}"]])
        worker = site.add_worker(**changes)
        try:
            site.wait_for_workers(3)
            site.from_workers.reset()
            with pytest.raises(MngsError, match=refusal):
                build_index(source, index, scheduler=site.scheduler)
            assert not photos_read(site.from_workers)
            with pytest.raises(MngsError, match=refusal):
                under_way.map("sum", abs, [(-1,)])
        finally:
            worker.terminate()
            worker.wait()


def test_the_scheduler_wants_the_certificate(site, index, tmp_path, mngs, monkeypatch):
    monkeypatch.setattr(dask_client, "CONNECT_TIMEOUT_S", 2)
    source = site.upload(tmp_path / "photos", 5)
    plain = site.scheduler.replace("tls:", "tcp:")
    for address, settings in (
        (plain, {}),
        (plain, {"distributed.comm.require-encryption": False}),
        (site.scheduler, {"distributed.comm.tls.client.cert": None}),
    ):
        with dask.config.set(settings):
            outcome = mngs("index", source, "--index", index, "--scheduler", address)
        assert outcome.status == 1
        assert outcome.err.splitlines()[-1].startswith("mngs: cannot join the Dask scheduler")
    # Local workers are another cluster, whatever Dask's configuration asks of that one.
    assert mngs("index", source, "--index", index, "--workers", 1, "--json").json["images"] == 5
