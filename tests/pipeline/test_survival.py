"""Killed runs, full disks, poisonous files and racing writers."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import uuid

import psutil
import pytest

from mngs_core import Index, build_index, prune, rollback, verify
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.request import Request
from mngs_core.pipeline.stages import STAGES, run_stages
from tests.equality import assert_equal_indexes, indexed, on_disk
from tests.photos import photo_bytes, write_photos

# Dies in the given stage, once that has stored something: the harshest moment to resume from.
KILLED_RUN = """
import os, signal, sys
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.events import Progress
from mngs_core.pipeline.request import Request
from mngs_core.pipeline.stages import run_stages
from mngs_core.store.storage.local import LocalStorage

location, target, workers = sys.argv[1:]
state = {}

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def write(self, objects, write=LocalStorage.write, **options):
    if state["stage"] == target:
        write(self, dict(list(objects.items())[:1]), **options)
        if target != "extract" or state.get("done"):
            die()
        objects = dict(list(objects.items())[1:])
    write(self, objects, **options)

def observe(event):
    if isinstance(event, Progress) and event.stage == target and event.done:
        state["done"] = event.done
        if int(workers):
            die()

def call(stage, run, executor):
    state["stage"] = stage.name
    return stage(run, executor)

LocalStorage.write = write
with Executor(int(workers) or None, observer=observe) as executor:
    run_stages(Request(index=location), executor, call)
"""


def marked_environment():
    return {**os.environ, "MNGS_TEST_MARK": uuid.uuid4().hex}


def assert_no_process_is_left(environment):
    def is_marked(process):
        try:
            return process.environ().get("MNGS_TEST_MARK") == environment["MNGS_TEST_MARK"]
        except psutil.Error:
            return False

    left = list(filter(is_marked, psutil.process_iter()))
    psutil.wait_procs(left, timeout=10)
    assert list(filter(is_marked, left)) == []


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """An index of 20 photos whose source has grown to 420, and a clean update of it."""
    folder = tmp_path_factory.mktemp("grown")
    write_photos(folder / "photos", 20)
    build_index(folder / "photos", folder / "before")
    write_photos(folder / "photos", 400, seed=1)
    shutil.copytree(folder / "before", folder / "clean")
    build_index(None, folder / "clean")
    return folder


@pytest.mark.full
@pytest.mark.parametrize(
    ("stage", "workers"), [*((stage.name, 0) for stage in STAGES), ("extract", 2)]
)
def test_a_killed_run_resumes(grown, tmp_path, stage, workers):
    location = shutil.copytree(grown / "before", tmp_path / "index")
    environment = marked_environment()
    command = [sys.executable, "-c", KILLED_RUN, location, stage, str(workers)]
    assert subprocess.run(command, env=environment).returncode == -signal.SIGKILL
    assert_no_process_is_left(environment)

    index = Index.open(location)
    assert (index.version, len(index.search(photo_bytes(0)))) == (1, 10)
    prune(location, 1, grace_s=0)
    extracted = build_index(None, location).extracted
    if stage == "extract":
        assert extracted <= 400 - 16
    else:
        assert extracted == (400 if stage == "scan" else 0)
    assert_equal_indexes(location, grown / "clean")
    assert os.listdir(location / "runs") == []


@pytest.mark.full
def test_a_full_disk_loses_nothing(grown, tmp_path, mngs):
    def mount(options):
        command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", tmp_path]
        return subprocess.run(command, capture_output=True).returncode == 0

    if not mount("size=100m"):
        pytest.skip("mounting needs root")
    try:
        location = shutil.copytree(grown / "before", tmp_path / "index")
        assert mount(f"remount,size={shutil.disk_usage(tmp_path).used + 900_000}")
        full = mngs("index", "--index", location)
        assert (full.status, full.err.splitlines()[-1]) == (
            1,
            f"mngs: cannot write to {location}: No space left on device",
        )
        assert len(Index.open(location).search(photo_bytes(0))) == 10
        assert mount("remount,size=100m")
        assert 0 < build_index(None, location).extracted < 400
        assert_equal_indexes(location, grown / "clean")
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.full
@pytest.mark.parametrize("workers", [[], ["--workers", "2"]])
def test_a_file_that_hangs_or_kills_is_named(tmp_path, workers):
    write_photos(tmp_path / "photos", 10)
    for name, width in (("hangs", 91), ("kills", 92)):
        (tmp_path / "photos" / f"{name}.jpg").write_bytes(photo_bytes(0, size=(width, 72)))
    (tmp_path / "sitecustomize.py").write_text(
        textwrap.dedent("""
            import os, signal, time
            from PIL import JpegImagePlugin
            def _open(self, _open=JpegImagePlugin.JpegImageFile._open):
                _open(self)
                if self.width == 91:
                    time.sleep(1000)
                if self.width == 92:
                    os.kill(os.getpid(), signal.SIGSEGV)
            JpegImagePlugin.JpegImageFile._open = _open
        """)
    )
    environment = marked_environment() | {"PYTHONPATH": str(tmp_path), "MNGS_DECODE_TIMEOUT": "3"}
    command = [sys.executable, "-m", "mngs_app", "index", "photos", "--index", "i", "--json"]
    output = subprocess.check_output([*command, *workers], cwd=tmp_path, env=environment)
    report = json.loads(output)
    reasons = {os.path.basename(one["path"]): one["reason"] for one in report["failed"]}
    assert report["images"] == 10
    assert "hung" in reasons["hangs.jpg"]
    assert "crashed" in reasons["kills.jpg"]
    assert_no_process_is_left(environment)


def interrupted(request, before, action):
    """Run a request, and do something else just before one of its stages."""
    pending = [action]

    def call(stage, run, executor):
        if stage.name == before and pending:
            pending.pop()()
        return stage(run, executor)

    with Executor() as executor:
        return run_stages(request, executor, call)


@pytest.mark.parametrize("before", ["extract", "encode", "publish"])
@pytest.mark.parametrize("same_source", [False, True])
def test_of_two_writers_neither_is_lost(built, tmp_path, before, same_source):
    mine = built.photos if same_source else tmp_path / "mine"
    write_photos(mine, 3, seed=1)

    def rival():
        for seed in (2, 3):
            write_photos(tmp_path / "theirs", 2, seed=seed)
            build_index(tmp_path / "theirs", built.location)
        prune(built.location, 1, grace_s=0)

    report = interrupted(Request(index=built.location, sources=[mine]), before, rival)
    assert report.version == (3 if same_source else 4)
    assert indexed(built.location) == on_disk(tmp_path)
    assert verify(built.location, every=True).damage == []


@pytest.mark.parametrize("before", [stage.name for stage in STAGES[1:]])
def test_prune_spares_a_running_writer(built, before):
    write_photos(built.photos, 30, seed=1)
    report = interrupted(
        Request(index=built.location), before, lambda: prune(built.location, 1, grace_s=0)
    )
    assert (report.version, report.extracted) == (2, 30)
    assert verify(built.location).damage == []


def test_a_writer_whose_work_was_pruned_starts_over(built):
    write_photos(built.photos, 3, seed=1)
    interrupted(
        Request(index=built.location),
        "publish",
        lambda: prune(built.location, 1, grace_s=0, abandoned_after_s=0),
    )
    assert indexed(built.location) == on_disk(built.photos)
    assert verify(built.location).damage == []


def test_a_reader_outlives_its_version(built):
    reader = Index.open(built.location)
    built.update(views="compact")
    rollback(built.location, 2)
    assert prune(built.location, 1, grace_s=0).versions == [1, 2]
    for ranking in reader.rankings:
        assert len(reader.search(built.paths[0], ranking=ranking)) == 10
    assert reader.thumbnail(reader.clusters()[0].examples[0].id)


@pytest.mark.full
def test_racing_processes_all_land(tmp_path):
    writers = []
    for seed in range(4):
        write_photos(tmp_path / f"source{seed}", 20, seed=seed)
        command = ["-m", "mngs_app", "index", f"source{seed}", "--index", "index"]
        writers.append(subprocess.Popen([sys.executable, *command], cwd=tmp_path))
    assert [writer.wait() for writer in writers] == [0] * 4
    assert indexed(tmp_path / "index") == on_disk(tmp_path)
    assert Index.open(tmp_path / "index").version == 4
