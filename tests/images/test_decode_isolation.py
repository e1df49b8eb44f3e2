import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

from mngs_core.errors import ImageError, MissingExtraError, TransientError, UsageError
from mngs_core.images.decode import Decoded, decode
from mngs_core.images.isolation import IsolatedDecoder
from tests.images.pictures import saved, scene

GOOD = [saved(scene(40 + extra, 30), "JPEG") for extra in range(3)]

# Makes Pillow's JPEG reader misbehave, in any new interpreter, as a file's last bytes say.
FAULTY_CODEC = """
import ctypes, os, pathlib, signal, sys
from PIL.JpegImagePlugin import JpegImageFile

marker = pathlib.Path(__file__).with_name("marker")
sound = JpegImageFile._open

def faulty(self):
    data = self.fp.getvalue()
    if data.endswith(b"hang"):
        marker.touch()
        while True:
            ctypes.PyDLL(None).sleep(3600)  # holds the GIL
    if data.endswith(b"crash"):
        print("noise", file=sys.stderr)
        ctypes.string_at(0)
    if data.endswith(b"once") and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    sound(self)

JpegImageFile._open = faulty
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(FAULTY_CODEC)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path


def child_of(decoder):
    return psutil.Process(decoder._child.process.pid)


def widths(results):
    return [result.width if isinstance(result, Decoded) else None for result in results]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_results_equal_direct_decoding_from_one_lazy_child():
    files = [*GOOD * 40, saved(scene(900, 800), "BMP"), *GOOD]  # more than the buffers hold
    with IsolatedDecoder() as decoder:
        assert decoder.decode_many([]) == []
        assert decoder._child is None
        decoder.start()
        child = child_of(decoder)
        *results, failure = decoder.decode_many([*files, b""])
        child.send_signal(signal.SIGINT)
        assert widths(decoder.decode_many(GOOD)) == [40, 41, 42]
        assert child_of(decoder) == child
    assert not child.is_running()
    assert (type(failure), str(failure)) == (ImageError, "the file is empty")
    for data, result in zip(files, results, strict=True):
        direct = decode(data, thumbnail=True)
        assert np.array_equal(result.pixels, direct.pixels)
        assert result.thumbnail == direct.thumbnail


def test_a_hang_fails_only_its_file(site, monkeypatch):
    monkeypatch.setenv("MNGS_DECODE_TIMEOUT", "2")
    with IsolatedDecoder() as decoder:
        decoder.start()
        first = child_of(decoder)
        results = decoder.decode_many([GOOD[0], GOOD[1] + b"hang", GOOD[2]])
        assert not first.is_running()
    assert widths(results) == [40, None, 42]
    assert "hung: stopped after 2 s" in str(results[1])


def test_a_crash_fails_only_its_file_and_a_single_death_none(site, capfd):
    with IsolatedDecoder() as decoder:
        results = decoder.decode_many([GOOD[0], GOOD[0] + b"crash", GOOD[1] + b"once", GOOD[2]])
    assert widths(results) == [40, None, 41, 42]
    assert "crashed twice (Segmentation fault" in str(results[1])
    assert (site / "marker").exists()
    assert capfd.readouterr() == ("", "")


def test_a_child_killed_while_idle_is_replaced():
    with IsolatedDecoder() as decoder:
        decoder.decode_many(GOOD)
        child = child_of(decoder)
        child.kill()
        eventually(lambda: has_ended(child))
        assert widths(decoder.decode_many(GOOD)) == [40, 41, 42]


def test_the_child_outlasts_the_thread_that_started_it():
    with IsolatedDecoder() as decoder:
        thread = threading.Thread(target=decoder.decode_many, args=[GOOD])
        thread.start()
        thread.join()
        child = child_of(decoder)
        assert widths(decoder.decode_many(GOOD * 20)) == [40, 41, 42] * 20
        assert child_of(decoder) == child


def test_an_interrupted_call_leaves_no_stale_answer(site):
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    with IsolatedDecoder() as decoder:
        decoder.decode_many(GOOD)
        timer = subprocess.Popen(
            [
                "sh",
                "-c",
                'until [ -e "$1" ]; do sleep 0.05; done; kill -VTALRM "$PPID"',
                "sh",
                site / "marker",
            ]
        )
        try:
            with pytest.raises(KeyboardInterrupt):
                decoder.decode_many([GOOD[0] + b"hang"])
        finally:
            timer.kill()
            timer.wait()
            signal.signal(signal.SIGVTALRM, previous)
        assert widths(decoder.decode_many(GOOD)) == [40, 41, 42]


def test_a_child_that_cannot_start_blames_no_file(site, monkeypatch):
    (site / "sitecustomize.py").write_text("import os; os._exit(3)")
    with pytest.raises(TransientError, match=r"could not start \(exit status 3\)"):
        IsolatedDecoder().decode_many(GOOD)
    monkeypatch.setattr(sys, "executable", str(site / "missing"))
    with pytest.raises(TransientError, match="could not start"):
        IsolatedDecoder().decode_many(GOOD)


def test_a_missing_extra_crosses_over(site):
    (site / "sitecustomize.py").write_text("import sys; sys.modules['rawpy'] = None")
    with IsolatedDecoder() as decoder:
        (result,) = decoder.decode_many([b"FUJIFILMCCD-RAW "])
    assert (type(result), result.extra) == (MissingExtraError, "raw")


def test_modules_in_the_current_folder_are_not_imported(tmp_path, monkeypatch):
    for name in ("numpy", "signal", "pickle", "mngs_core"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])
    with IsolatedDecoder() as decoder:
        assert widths(decoder.decode_many(GOOD)) == [40, 41, 42]


PARENT = """
import os, sys
from mngs_core.images.isolation import IsolatedDecoder

decoder = IsolatedDecoder()
decoder.start()
if os.fork() == 0:  # a fork that lives on must not keep the child alive
    sys.stdin.read()
    os._exit(0)
print(decoder._child.process.pid, flush=True)
decoder.decode_many([b"\\xff\\xd8\\xff hang"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a hang that holds the GIL survives")
def test_a_hanging_child_dies_with_a_parent_that_is_killed(site):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PARENT], **pipes) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        try:
            eventually((site / "marker").exists)
            parent.kill()
            eventually(lambda: has_ended(child))
        finally:
            parent.kill()
            if not has_ended(child):
                child.kill()


@pytest.mark.parametrize("value", ["soon", "0", "-1", "nan", "inf"])
def test_a_bad_timeout(value, monkeypatch):
    monkeypatch.setenv("MNGS_DECODE_TIMEOUT", value)
    with pytest.raises(UsageError, match="MNGS_DECODE_TIMEOUT"):
        IsolatedDecoder()
