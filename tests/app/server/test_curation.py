"""The routes that work in the background, and the review of duplicates."""

import csv
import io
import json
import os
import shutil
import time

import pyarrow.parquet as pq
import pytest

from mngs_app.server.jobs import JobPending, JobProgress, Jobs
from mngs_app.server.routes.duplicates import _review
from mngs_core import Index, mark
from mngs_core.curation.duplicates import Copy, Group
from mngs_core.curation.outliers import find_outliers
from mngs_core.errors import TransientError, UsageError
from tests.app.server.conftest import client_of
from tests.app.server.gallery import COPIES, finished
from tests.curation.scenes import indexed, photo


@pytest.fixture(scope="module")
def groups(client):
    return finished(client, "/api/duplicates").json()["results"]


def keep_list(client, verdicts, query=""):
    headers = {"Content-Type": "application/json"}
    url = f"/api/duplicates/keep-list{query}"
    return client.post(url, content=json.dumps(verdicts), headers=headers)


def test_groups_come_with_their_sizes_and_further_copies(client, gallery, groups):
    largest = groups[0]
    assert (largest["keep"]["path"], largest["copy_count"]) == (str(gallery.paths[2]), COPIES)
    assert largest["keep"]["size"] == gallery.paths[2].stat().st_size
    rest = client.get("/api/duplicates/0/copies", params={"offset": len(largest["copies"])}).json()
    copies = [copy["path"] for copy in largest["copies"] + rest["results"]]
    assert sorted(copies) == sorted(map(str, gallery.copies))
    assert client.get(f"/api/duplicates/{len(groups)}/copies").status_code == 404


def test_the_keep_list_follows_the_verdicts(client, gallery, groups):
    copies = {copy["path"] for group in groups[1:] for copy in group["copies"] if copy["drop"]}
    suggested = set(gallery.index.paths()) - copies - set(map(str, gallery.copies))
    suggested |= {str(gallery.broken), str(gallery.noted.with_name("list.csv"))}
    rows = csv.DictReader(io.StringIO(os.fsdecode(keep_list(client, {}).content)))
    assert {row["path"] for row in rows} == suggested

    keep, drop = [str(gallery.latin_twin), str(gallery.copies[0])], [str(gallery.latin)]
    verdicts = {"keep": keep, "drop": [*drop, "in no group", str(gallery.paths[0])]}
    table = pq.read_table(io.BytesIO(keep_list(client, verdicts, "?format=parquet").content))
    kept = set(map(os.fsdecode, table["path_bytes"].to_pylist()))
    assert kept == (suggested | set(keep)) - set(drop)


def test_a_review_that_would_lose_a_picture_is_refused(client, gallery, groups, tmp_path):
    response = keep_list(client, {"drop": [str(gallery.marked)]})
    assert (response.status_code, "keep a copy" in response.json()["error"]) == (400, True)
    assert keep_list(client, {}, "?version=1").status_code == 409
    (link := tmp_path / "link.jpg").symlink_to(gallery.marked)
    group = Group(str(gallery.marked), "0", (Copy(str(link), "0", "identical", 1, True, ""),))
    with pytest.raises(UsageError, match="no link"):
        _review(group, {str(link)}, {group.keep})


def test_outliers_and_wrong_labels(client, gallery):
    odd = finished(client, "/api/outliers", limit=5).json()["results"]
    assert [one["id"] for one in odd] == [one.id for one in find_outliers(gallery.index, 5)]
    wrong = finished(client, "/api/wrong-labels").json()["results"]
    relabelled = {one["path"]: (one["label"], one["suggested"]) for one in wrong}
    assert relabelled[str(gallery.misfiled)] == ("kind2", "kind3")
    assert "choose from folder" in client.get("/api/wrong-labels?column=x").json()["error"]


@pytest.mark.full
def test_duplicates_follow_the_marks_that_are_made_while_serving(tmp_path):
    index = indexed(tmp_path, {"a.png": photo(1), "b.jpg": photo(1), "c.jpg": photo(2)})
    best, copy, _ = paths = index.paths()

    def kept():
        rows = csv.DictReader(io.StringIO(keep_list(client, {}).text))
        return [row["path"] for row in rows]

    def drops():
        found = finished(client, "/api/duplicates").json()["results"]
        return [one["drop"] for group in found for one in (group["keep"], *group["copies"])]

    with client_of(index.location) as client:
        assert (drops(), copy in kept()) == ([False, True], False)
        mark(index, copy, tag="favourite")
        assert (drops(), kept()) == ([False, False], paths)
        assert keep_list(client, {}, "?marks_revision=0").status_code == 409
        mark(index, [best, copy], clear=True, distinct=True)
        assert (drops(), kept()) == ([], paths)
        mark(index, [best, copy], clear=True)
        mark(index, best, drop=True)
        assert (drops(), kept()) == ([True, False], paths[1:])


@pytest.mark.full
def test_a_wrong_label_that_is_corrected_while_serving_is_no_longer_listed(gallery, tmp_path):
    location = shutil.copytree(gallery.location, tmp_path / "index")

    def doubted():
        return [one["path"] for one in finished(client, "/api/wrong-labels").json()["results"]]

    with client_of(location) as client:
        assert str(gallery.misfiled) in doubted()
        mark(Index.open(location), gallery.misfiled, label="kind3")
        assert str(gallery.misfiled) not in doubted()


def _sleep_until_killed(index, report):
    report("Asleep", os.getpid(), index.version)
    time.sleep(600)


def until_changed(jobs, known):
    while True:
        try:
            return jobs.result(_sleep_until_killed)
        except JobPending as job:
            if job.progress != known:
                return job.progress
        time.sleep(0.02)


@pytest.mark.full
def test_a_job_that_dies_is_reported_and_tried_again_and_can_be_stopped(gallery):
    import psutil

    jobs = Jobs(str(gallery.location), 1)
    first = until_changed(jobs, JobProgress("Starting"))
    assert (first.step, first.total) == ("Asleep", 1)
    psutil.Process(first.done).kill()
    with pytest.raises(TransientError, match="died"):
        until_changed(jobs, first)
    second = psutil.Process(until_changed(jobs, JobProgress("Starting")).done)
    jobs.stop()
    while second.is_running():
        time.sleep(0.02)
