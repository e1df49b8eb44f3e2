"""Installed as users install it, the product works from outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.photos import write_photos

pytestmark = pytest.mark.full
CHECKOUT = Path(__file__).resolve().parents[1]
UV = (sys.executable, "-m", "uv", "--no-python-downloads")
PAGE = "from importlib.resources import files; print((files('mngs_app') / 'page').is_dir())"


def run(*words, cwd=None):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def new_environment(folder):
    run(*UV, "venv", "--seed", "--python", sys.executable, folder)
    return folder / "bin"


def assert_indexes_and_searches(programs, folder):
    write_photos(folder / "photos", 40)
    mngs, query = programs / "mngs", min((folder / "photos").rglob("*.*"))
    built = run(mngs, "index", "photos", "--index", "idx", "--workers", 2, "--json", cwd=folder)
    assert json.loads(built)["images"] == 40
    found = json.loads(run(mngs, "search", query, "--index", "idx", "--json", cwd=folder))
    assert found["results"][0]["path"] == str(query)
    assert run(programs / "python", "-c", PAGE, cwd=folder).strip() == "True"


def test_a_wheel_indexes_and_searches(tmp_path):
    programs = new_environment(tmp_path / "venv")
    run(*UV, "build", "--out-dir", tmp_path / "dist", CHECKOUT)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    run(*UV, "pip", "install", "--python", programs / "python", wheel)
    assert_indexes_and_searches(programs, tmp_path)


def test_pip_installs_from_git_and_the_demo_runs(tmp_path):
    programs = new_environment(tmp_path / "venv")
    address = f"git+{CHECKOUT.as_uri()}"
    # uv brings the dependencies in seconds; pip then builds the product itself.
    run(*UV, "pip", "install", "--python", programs / "python", "-r", CHECKOUT / "pyproject.toml")
    run(programs / "pip", "install", address)
    assert_indexes_and_searches(programs, tmp_path)
    shown = run(programs / "mngs", "demo", cwd=tmp_path)
    assert "astronaut-" in shown
    assert "mngs serve" in shown
    assert (tmp_path / "demo" / "search.png").stat().st_size > 10_000
