import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from mngs_core.evaluation.papers import EXPERIMENTS


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """The working folder, with the project's own catalogue and a small stand-in for ORL."""
    shutil.copy(Path(__file__).parents[2] / "data_catalog.yaml", tmp_path)
    rng, labels = np.random.default_rng(0), np.arange(45) % 3
    rows = rng.random((3, 64))[labels] + 0.3 * rng.random((45, 64))
    (tmp_path / "data").mkdir()
    savemat(tmp_path / "data/ORL_32.mat", {"fea": rows, "gnd": labels})
    monkeypatch.chdir(tmp_path)
    for name in "MNGS_CATALOG", "PREFECT_API_URL":
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def test_it_prints_and_writes_the_tables_and_names_what_is_missing(mngs, checkout):
    outcome = mngs("reproduce", "lrntf", "--seeds", 2)
    assert outcome.status == 0
    assert "| LRNTF | 100.0 ± 0.0 | 100.0 ± 0.0 |" in outcome.out
    assert outcome.out.strip() in (checkout / "results/results.md").read_text()
    assert "clustering: orl: 2/2 seeds" in outcome.err
    assert f"SDGNMF, and put it at {checkout}/data/COIL20.mat\n" in outcome.err


def test_json_holds_every_seeds_value(mngs, checkout):
    result = mngs("reproduce", "few", "--seeds", 3, "--out", "out", "--json").json
    (experiment,) = result["experiments"]
    assert experiment == json.loads((checkout / "out/few.json").read_text())
    assert {len(cell["values"]) for cell in experiment["tables"][0]["cells"]} == {3}
    assert len(result["missing"]) == 2


def test_the_list_says_what_can_run_and_where_the_rest_belongs(mngs, checkout):
    listed = mngs("reproduce", "--list", "--json").json
    ready = [one["name"] for one in listed["experiments"] if one["at_hand"]]
    assert ready == ["lrntf", "noise", "few", "bases"]
    assert len(listed["missing"]) == 6
    assert all("https://" in line and f"{checkout}/data/" in line for line in listed["missing"])
    text = mngs("reproduce", "--list").out
    assert all(word in text for word in [*EXPERIMENTS, *listed["missing"]])
    assert not (checkout / "results").exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["table1"], 1, "CIFAR-10 is missing: get the binary version from https://"),
        (["jnmf", "--prefect"], 1, "/data/handwritten.mat"),
        (["table9"], 2, "unknown experiment 'table9'"),
        (["--seeds", "0"], 2, "--seeds"),
        (["--seeds", "1001"], 2, "between 1 and 1000"),
        (["--catalog", "absent.yaml"], 2, "cannot read the catalogue"),
        (["few", "--out", "data_catalog.yaml"], 1, "cannot write"),
    ],
)
def test_a_fault_is_one_line(mngs, checkout, words, status, message):
    outcome = mngs("reproduce", *words)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (status, "", 1)
    assert message in outcome.err


def test_without_a_catalogue_it_says_how_to_write_one(mngs, checkout):
    (checkout / "data_catalog.yaml").unlink()
    assert "add `orl: {sources: PATH}` under `datasets:`" in mngs("reproduce", "few").err
    (checkout / "data_catalog.yaml").write_text("datasets:\n  orl: {sources: data/ORL_32.mat}")
    assert mngs("reproduce", "few", "--seeds", 1).status == 0


@pytest.mark.full
def test_the_flow_gives_the_same_figures_with_a_task_and_an_artifact_each(mngs, checkout):
    words = ["reproduce", "few", "bases", "--seeds", "2", "--json"]
    command = [sys.executable, "-m", "mngs_app", *words, "--prefect", "--out", "flow"]
    environment = os.environ | {"PREFECT_HOME": str(checkout / "prefect")}
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "Prefect flow run" in ran.stderr
    by_flow, direct = json.loads(ran.stdout), mngs(*words).json
    assert by_flow["experiments"][0]["tables"] == direct["experiments"][0]["tables"]
    for name in "results.md", "bases.png":
        assert (checkout / "flow" / name).read_bytes() == (checkout / "results" / name).read_bytes()

    with closing(sqlite3.connect(checkout / "prefect/prefect.db")) as database:
        tasks = dict(database.execute("select name, state_type from task_run"))
        artifacts = dict(database.execute("select key, data from artifact"))
    assert tasks == {"few": "COMPLETED", "bases": "COMPLETED"}
    assert "| LRNTF | 100.0 ± 0.0 |" in json.loads(artifacts["reproduce-few"])
    assert "bases.png" not in artifacts["reproduce-bases"]
