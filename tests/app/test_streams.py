"""What reaches the command line from a shell: empty words, and pipes that close early."""

import os
import shutil
import subprocess
import sys

import pytest

from mngs_core import Index
from tests.photos import write_photos


def run_unread(stream, *words):
    """The status of a command, one of whose streams has lost its reader."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: pipe}
        return subprocess.run([sys.executable, "-m", "mngs_app", *words], **streams).returncode


def test_a_run_publishes_although_nobody_reads_its_progress(tmp_path):
    write_photos(tmp_path / "photos", 8)
    assert run_unread("stderr", "index", tmp_path / "photos", "--index", tmp_path / "index") == 0
    assert len(Index.open(tmp_path / "index")) == 8


def test_damage_fails_although_nobody_reads_the_verdict(small_index, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "")
    index = shutil.copytree(small_index.location, tmp_path / "index")
    shutil.rmtree(index / "segments")
    assert run_unread("stdout", "verify", "--index", index) == 1


def test_an_empty_query_is_named_and_fails_alone(small_index, mngs):
    here, photo = ("--index", small_index.location), small_index.photos / "kind0" / "0.jpg"
    alone = mngs("search", "", *here)
    assert (alone.status, alone.out, alone.err) == (1, "", "mngs: an empty name is no query\n")
    batch = mngs("search", "", photo, *here, "--json")
    assert [(one["query"], "error" in one) for one in batch.lines] == [
        ("", True),
        (str(photo), False),
    ]


@pytest.mark.parametrize("command", ["search {photo}", "clusters"])
@pytest.mark.parametrize("sheet", ["no/sheet.png", "sheet.txt", "{photo}"])
def test_an_impossible_sheet_is_refused_before_any_result(small_index, mngs, command, sheet):
    words = f"{command} --sheet {sheet}".format(photo=small_index.photos / "kind0" / "0.jpg")
    done = mngs(*words.split(), "--index", small_index.location)
    assert (done.status, done.out, len(done.err.splitlines())) == (2, "", 1)
