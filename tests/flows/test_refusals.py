"""What can never run is refused in one line, before any server starts."""

import shlex
import socket

import pytest
from prefect.settings import temporary_settings

CATALOG = """
datasets:
  hourly: {sources: photos, schedule: {interval: 1h}}
  manual: {sources: photos}
"""
ODD = """
datasets:
  friday: {sources: photos, schedule: {cron: 0 3 * * 5L}}
  hooked: {sources: photos, schedule: {interval: 1h}, webhook: $MNGS_TEST_UNSET}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MNGS_CATALOG", raising=False)
    (tmp_path / "mine.yaml").write_text(CATALOG)
    (tmp_path / "idle.yaml").write_text("datasets: {manual: {sources: photos}}")
    (tmp_path / "odd.yaml").write_text(ODD)
    with temporary_settings({"home": tmp_path / "prefect"}):
        yield


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "no data_catalog.yaml here"),
        ("--catalog idle.yaml", "has a schedule: add one"),
        ("--catalog mine.yaml manual", "'manual' has no schedule"),
        ("--catalog mine.yaml huorly", "did you mean 'hourly'"),
        ("--catalog mine.yaml --workers 2 --scheduler tcp://127.0.0.1:1", "not both"),
        ("--catalog mine.yaml --scheduler tcp://me:secret@127.0.0.1:1", "takes no credentials"),
        ("--catalog mine.yaml --maintenance sundays", "five fields"),
        ("--catalog mine.yaml --maintenance '61 3 * * *'", "finds no time"),
        ("--catalog mine.yaml --maintenance '0 3 30 2 *'", "finds no time"),
        ("--catalog odd.yaml friday", "the last Friday as L5"),
        ("--catalog odd.yaml hooked", "$MNGS_TEST_UNSET must be set"),
        ("--catalog mine.yaml --port 70000", "65535"),
    ],
)
def test_wrong_usage(mngs, words, cause):
    outcome = mngs("schedule", *shlex.split(words))
    assert outcome.status == 2
    [line] = outcome.err.splitlines()
    assert cause in line
    assert "secret" not in line


def test_a_taken_port_and_a_silent_server(mngs):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        with temporary_settings({"api.url": f"http://me:secret@127.0.0.1:{port}/api"}):
            silent = mngs("schedule", "--catalog", "mine.yaml")
        taken.listen()
        with temporary_settings({"api.url": None}):
            busy = mngs("schedule", "--catalog", "mine.yaml", "--port", port)
    assert (silent.status, busy.status) == (1, 1)
    assert silent.err.startswith(f"mngs: cannot reach the Prefect server http://127.0.0.1:{port}")
    assert "choose another --port" in busy.err.splitlines()[-1]
