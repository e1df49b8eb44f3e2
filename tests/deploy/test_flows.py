"""The flows on a real `prefect server start`, with PostgreSQL behind it."""

import json
import os
import re
import subprocess
from itertools import pairwise
from pathlib import Path

import httpx
import pytest
import yaml
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import temporary_settings

from deploy.plain import HERE
from mngs_core import Index, build_index, versions
from mngs_core.errors import MngsError
from mngs_core.pipeline.events import Notice, Progress, ignore
from mngs_core.pipeline.execution import dask_client
from mngs_core.pipeline.request import Request
from mngs_core.store.outcomes import read_history
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import list_versions, newest_version, read_version
from mngs_flows import steps
from mngs_flows.indexing import build, update_dataset
from mngs_flows.maintenance import maintain_dataset
from tests.photos import photo_bytes, write_photos
from tests.servers import eventually, family, listening_hosts

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("stack")]

STAGES = ["scan", "extract", "fuse", "factorize", "mix", "merge", "encode", "publish"]


@pytest.fixture
def api(site):
    api = site.prefect
    with temporary_settings({"api.url": api.url, "api.auth_string": api.login}):
        yield api
        APILogWorker.drain_all()  # while there is a server to take the logs
        EventsWorker.drain_all()


def write_catalog(folder, **datasets):
    path = Path(folder) / "data_catalog.yaml"
    path.write_text(yaml.safe_dump({"datasets": datasets}))
    return str(path)


def call(flow, *parameters):
    with steps.watched_by(ignore):
        return flow(*parameters)


def test_a_flow_run_shows_its_stages_and_findings(site, api, index, tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "PROGRESS_EVERY_S", 0)
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "![x](y).jpg").write_bytes(photo_bytes(0)[:100])
    source = site.upload(tmp_path / "photos", 60)
    request = {"index": index, "sources": [source], "settings": {"clusters": 4}}
    build(Request.checked(**request, scheduler=site.scheduler))

    run = api.newest_run()
    tasks = api.tasks(run, "publish")
    assert run["state_type"] == "COMPLETED"
    assert sorted(tasks) == sorted(STAGES)
    for before, after in pairwise(STAGES):
        assert [one["id"] for one in tasks[after]["task_inputs"]["wait_for"]] == [
            tasks[before]["id"]
        ]

    artifacts = api.artifacts(run)
    tables = {
        one["key"].partition("-")[2]: json.loads(one["data"]) for one in artifacts if one["key"]
    }
    assert (tables["counts"][0]["images"], tables["counts"][0]["failed"]) == (60, 1)
    assert [row["file"] for row in tables["failed-files"]] == [f"` {source}/![x](y).jpg `"]
    assert tables["objective"][-1]["objective"] < tables["objective"][0]["objective"]
    assert [row["images"] for row in tables["cluster-sizes"]] == [15] * 4
    assert any(site.stack.address(8787) in str(one["data"]) for one in artifacts)
    [report] = open_storage(index).listing("reports")
    assert any(report in str(one["data"]) for one in artifacts)
    page = bytes(open_storage(index).get(report)).decode()
    assert "Dask Performance Report" in page
    assert "extract-" in page
    assert not re.search(r"<script[^>]* src=", page)
    assert {one["data"] for one in artifacts if one["type"] == "progress"} == {100}
    assert eventually(lambda: "Published version 1" in api.log(run))
    assert "extract: 61 of 61 images" in api.log(run)

    manifest = bytes(open_storage(index).get("versions/00000001.json")).decode()
    logs = [site.stack.log(name) for name in ("scheduler", "worker", "prefect")]
    recorded = json.dumps([run, tasks, artifacts, api.log(run), manifest, logs])
    passwords = [
        line.partition("=")[2] for line in (site.stack.folder / ".env").read_text().split()
    ]
    assert not [word for word in passwords if word != "mngs" and word in recorded]


def test_a_transient_error_is_retried(site, api, index, tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "RETRY_DELAYS_S", [0.1] * 3)
    monkeypatch.setattr(dask_client, "CONNECT_TIMEOUT_S", 5)
    source, cuts = site.upload(tmp_path / "photos", 20), []

    def cut_once(event):
        if isinstance(event, Progress) and event.stage == "fuse" and not cuts:
            cuts.append(site.to_scheduler.cut())
        elif isinstance(event, Notice) and "transient error" in event.text:
            site.to_scheduler.mend()

    request = Request.checked(index=index, sources=[source], scheduler=site.scheduler)
    assert build(request, cut_once).images == 20
    tasks = api.tasks(api.newest_run(), "publish")
    # The first retry may meet the cut too, in its handshake.
    assert (tasks["extract"]["run_count"], tasks["fuse"]["run_count"]) in ((1, 2), (1, 3))


@pytest.mark.parametrize(
    ("entry", "stage", "cause"),
    [
        ({"sources": "elsewhere"}, "scan", "does not exist"),
        ({"sources": "photos", "gate": {"max_failed_share": 0}}, "publish", "quality gate"),
    ],
)
def test_a_run_that_cannot_publish_fails_at_once(api, tmp_path, entry, stage, cause):
    write_photos(tmp_path / "photos", 10)
    (tmp_path / "photos" / "cut.jpg").write_bytes(photo_bytes(0)[:100])
    with pytest.raises(MngsError, match=cause):
        call(update_dataset, "few", write_catalog(tmp_path, few=entry))
    run = api.newest_run()
    task = api.tasks(run, stage)[stage]
    assert (run["state_type"], task["state_type"], task["run_count"]) == ("FAILED", "FAILED", 1)
    assert cause in run["state"]["message"]
    assert not newest_version(open_storage(tmp_path / "indexes" / "few"))


def test_maintenance_prunes_only_a_whole_index(api, tmp_path):
    entry, index = {"sources": "photos", "index": "index"}, tmp_path / "index"
    call(maintain_dataset, "few", write_catalog(tmp_path, few=entry))
    for seed in range(2):
        write_photos(tmp_path / "photos", 10, seed)
        build_index(tmp_path / "photos", index)
    for manifest in (index / "versions").iterdir():
        os.utime(manifest, (0, 0))  # past the grace period
    call(maintain_dataset, "few", write_catalog(tmp_path, few=entry))
    assert len(versions(index)) == 2

    catalog = write_catalog(tmp_path, few=entry | {"keep_versions": 1})
    victim = index / next(iter(read_version(open_storage(index)).bundles())).object_keys()[0]
    aside = victim.rename(tmp_path / "aside")
    with pytest.raises(MngsError, match="is missing; nothing was pruned"):
        call(maintain_dataset, "few", catalog)
    assert len(versions(index)) == 2
    assert "nothing was pruned" in read_history(open_storage(index)).last_failure.error
    aside.rename(victim)
    call(maintain_dataset, "few", catalog)
    assert list(list_versions(open_storage(index))) == [2]
    assert read_history(open_storage(index)).summary(None)["status"] == "ok"
    assert sorted(api.tasks(api.newest_run(), "prune")) == ["prune", "verify"]


def test_the_compose_services_keep_an_index_current_and_serve_it(site, api, index, tmp_path):
    stack, storage = site.stack, open_storage(index)
    source = site.upload(tmp_path / "first", 30)
    entry = {"sources": source, "index": index, "schedule": {"interval": 3}}
    write_catalog(stack.folder, photos=entry, unscheduled={"sources": source})
    stack.up("schedule")
    try:
        eventually(lambda: newest_version(storage) == 1)
        site.upload(tmp_path / "later", 1, seed=1, prefix=source.removeprefix("s3://mngs/"))
        stack.up("search")
        eventually(lambda: newest_version(storage) == 2)
        assert len(Index.open(index).paths()) == 31

        deployments = api.deployments("photos")
        assert sorted(deployments) == ["mngs-maintain", "mngs-update"]
        assert not api.deployments("unscheduled")
        update = deployments["mngs-update"]
        done = eventually(lambda: len(runs := api.runs(update, "COMPLETED")) > 1 and runs)
        assert any(run["auto_scheduled"] for run in done)
        spans = sorted((run["start_time"], run["end_time"]) for run in done)
        assert all(before[1] <= after[0] for before, after in pairwise(spans))
        assert api.runs(update, "CANCELLED"), "no run overlapped another"
        assert not api.runs(update, "FAILED", "CRASHED")

        query = next((tmp_path / "later").rglob("*.jpg"))
        token = stack.environment("search")["MNGS_TOKEN"]

        def search(**headers):
            url, files = f"{stack.address(8000)}/api/search?k=1", {"image": query.read_bytes()}
            return httpx.post(url, files=files, headers=headers, timeout=60, trust_env=False)

        bearer = {"Authorization": f"Bearer {token}"}

        def finds_it():
            try:
                return search(**bearer).json()["results"][0]["path"].endswith(query.name)
            except httpx.TransportError:
                assert stack.processes["search"][0].poll() is None, stack.log("search")
                return False

        eventually(finds_it)
        assert search().status_code == 401
        assert httpx.get(f"{stack.address(8000)}/healthz", trust_env=False).json()["last_success"]
        assert read_history(storage).max_age_s == 900
        assert httpx.post(f"{api.url}/flows/filter", trust_env=False).status_code == 401
        assert httpx.get(f"{stack.address(9000)}/mngs", trust_env=False).status_code == 403
        started = [one for some in stack.processes.values() for one in some if one.poll() is None]
        hosts = listening_hosts(one for top in started for one in family(top.pid))
        assert hosts - {"::1"} == {"127.0.0.1"}
    finally:
        runner = stack.processes["schedule"][0]
        stack.stop("search")
        stack.stop("schedule")
    assert runner.returncode == 0
    assert api.deployments("photos")["mngs-update"]["paused"]
    assert newest_version(storage) == 2


def test_prefect_yaml_does_the_same_through_a_work_pool(site, api, index, tmp_path):
    source = site.upload(tmp_path / "photos", 20)
    environment = site.stack.environment("schedule") | {
        "MNGS_CATALOG": write_catalog(tmp_path, photos={"sources": source, "index": index}),
        "MNGS_SCHEDULER": site.scheduler,
    }

    def prefect(*words):
        done = subprocess.run(
            ["prefect", *words], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    prefect("work-pool", "create", "mngs", "--type", "process")
    prefect("deploy", "--all", "--prefect-file", HERE / "prefect.yaml")
    deployments = api.deployments("photos")
    for deployment in deployments.values():
        assert deployment["work_pool_name"] == "mngs"
        assert deployment["global_concurrency_limit"]["limit"] == len(deployment["schedules"]) == 1
        api.post(f"deployments/{deployment['id']}/pause_deployment")
    runs = [api.start(deployments[flow]) for flow in ("mngs-update", "mngs-maintain")]
    prefect("worker", "start", "--pool", "mngs", "--run-once")
    assert [api.state(run) for run in runs] == ["COMPLETED"] * 2
    assert len(Index.open(index).paths()) == 20
