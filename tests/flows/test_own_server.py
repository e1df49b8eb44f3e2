"""Commands that start their own Prefect server and Dask workers."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from mngs_core import Index
from mngs_core.store.outcomes import read_history
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import newest_version
from tests.photos import write_photos
from tests.servers import PrefectApi, alive, eventually, family, free_port, listening_hosts

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("own-server")]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Shared, since building Prefect's database takes seconds."""
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture
def start(home, tmp_path):
    """Starts `mngs`. The process's `said(pattern)` waits for a match in its output."""
    environment = {name: text for name, text in os.environ.items() if "PREFECT" not in name}
    (tmp_path / "tmp").mkdir()
    environment |= {"PREFECT_HOME": str(home), "TMPDIR": str(tmp_path / "tmp")}
    processes = []

    def launch(*words):
        log = tmp_path / f"{len(processes)}.log"
        with log.open("w") as file:
            command = [sys.executable, "-m", "mngs_app", *words]
            process = subprocess.Popen(
                command, cwd=tmp_path, env=environment, stdout=file, stderr=file
            )

        def look(pattern):
            ended = process.poll() is not None
            match = re.search(pattern, log.read_text())
            assert match or not ended, log.read_text()
            return match

        process.said = lambda pattern: eventually(lambda: look(pattern), explain=log.read_text)
        process.log = log
        processes.append(process)
        return process

    yield launch
    for process in processes:
        process.kill()
        process.wait()


def test_the_demo_runs_as_a_flow_on_local_workers(start, tmp_path):
    demo = start("demo")
    dashboard = demo.said(r"Dask dashboard: (http://127\.0\.0\.1:\d+/status)\n")[1]
    assert "Dask" in httpx.get(dashboard, timeout=60, trust_env=False).text
    processes = family(demo.pid)
    assert listening_hosts(processes) == {"127.0.0.1"}
    assert demo.wait() == 0
    demo.said(r"Prefect flow run \S+ on http://127\.0\.0\.1")
    demo.said(r"Like \S+astronaut.jpg:\n.*\n1 .*photos/astronaut/")
    assert "Traceback" not in demo.log.read_text()
    assert (tmp_path / "demo" / "search.png").exists()
    eventually(lambda: not alive(processes), 30)


@pytest.fixture
def webhook():
    """A server that keeps the JSON that is posted to it, as `calls`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.headers["Content-Type"] == "application/json"
            server.calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_killed_schedule_leaves_nothing_behind_resumes_and_is_heard(
    start, home, tmp_path, webhook
):
    write_photos(tmp_path / "photos", 40)
    address = f"http://127.0.0.1:{webhook.server_port}/secret-path"
    (tmp_path / "data_catalog.yaml").write_text(
        "datasets: {photos: {sources: photos, index: index, schedule: {cron: '0 0 29 2 *'}, "
        f"webhook: '{address}'}}}}"
    )
    port = str(free_port())
    words = "schedule", "--now", "--port", "0", "--workers", "1", "--dashboard-port", port
    first = start(*words)
    first.said(f"Dask dashboard: http://127.0.0.1:{port}/")
    processes = family(first.pid)
    assert listening_hosts(processes) == {"127.0.0.1"}
    for process in processes:
        if process.pid == first.pid or "spawn_main" in " ".join(process.cmdline()):
            process.kill()  # the command, and the flow run before it can say so
    eventually(lambda: not alive(processes), 60)
    assert not list((tmp_path / "tmp").glob("mngs-*"))

    second = start(*words)
    origin = second.said(r"Prefect: (http://\S+)\n")[1]
    login = (home / "mngs-login").read_text().strip()
    assert not (home / "mngs-login").stat().st_mode & 0o077
    assert httpx.post(f"{origin}/api/flows/filter", trust_env=False).status_code == 401
    assert "<html" in httpx.get(f"{origin}/v2/", timeout=60, trust_env=False).text
    api = PrefectApi(f"{origin}/api", login)
    update = api.deployments("photos")["mngs-update"]
    eventually(lambda: api.runs(update, "COMPLETED", "CANCELLED", "FAILED"))
    assert [len(api.runs(update, state)) for state in ("CRASHED", "COMPLETED")] == [1, 1]
    assert newest_version(open_storage(tmp_path / "index")) == 1
    assert len(Index.open(tmp_path / "index").paths()) == 40
    second.said(f"Dask dashboard: http://127.0.0.1:{port}/")
    assert len(list((tmp_path / "index" / "reports").glob("*.html"))) == 1

    def outcome():
        runs = read_history(open_storage(tmp_path / "index"))
        return runs.summary(None)["status"], runs.last_failure.error

    assert outcome() == ("ok", "`mngs schedule` was killed during this run")

    def heard(state):
        # The server holds back the event of the first crash: it missed that run's earlier ones.
        calls = [one for one in webhook.calls if "`mngs schedule`" not in one["text"]]
        return next((one for one in calls if one["state"] == state), None)

    write_photos(tmp_path / "photos", 4, seed=1)
    api.start(update)
    second.said(r"(?s)Dask dashboard.*Dask dashboard")
    [run] = [one for one in family(second.pid) if "spawn_main" in " ".join(one.cmdline())]
    run.kill()
    assert eventually(lambda: heard("Crashed"), 120)["dataset"] == "photos"
    eventually(lambda: outcome()[0] == "failing", 120)

    (tmp_path / "photos").rename(tmp_path / "aside")
    api.start(update)
    text = eventually(lambda: heard("Failed"), 120)["text"]
    assert text.startswith("mngs-update/photos failed: ")
    assert f"{tmp_path}/photos" in outcome()[1]
    assert outcome()[1] in text

    processes = family(second.pid)
    second.terminate()
    assert second.wait() == 0
    eventually(lambda: not alive(processes), 30)
    said = first.log.read_text() + second.log.read_text()
    assert login not in said
    assert address not in said


def test_the_schedule_ends_with_its_server(start, tmp_path):
    (tmp_path / "data_catalog.yaml").write_text(
        "datasets: {idle: {sources: photos, schedule: {cron: '0 0 29 2 *'}}}"
    )
    schedule = start("schedule", "--port", "0", "--maintenance", "off")
    schedule.said("Serving mngs-update/idle")
    [server] = [one for one in family(schedule.pid) if "mngs_flows.server" in one.cmdline()]
    server.kill()
    assert schedule.wait() == 1
    schedule.said("mngs: the Prefect server ended")
