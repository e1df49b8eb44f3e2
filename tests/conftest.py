import json
import os
import tarfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

import mngs_flows  # noqa: F401  (switches Prefect's analytics off before any test imports it)
from mngs_app import cli
from tests.photos import write_photos

# A new index would download a model. Tests of that name their views; subprocesses inherit this.
os.environ["MNGS_VIEWS"] = "classic"

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets that lies beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def corel(shared_data, tmp_path_factory):
    """Corel-1k, unpacked as <class>/<file>."""
    folder = tmp_path_factory.mktemp("corel")
    with tarfile.open(shared_data / "corel1k.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def small_index(tmp_path_factory):
    """120 synthetic photos of four kinds, and their index. Tests must change neither."""
    from mngs_core import build_index

    folder = tmp_path_factory.mktemp("small")
    write_photos(folder / "photos", 120)
    build_index(folder / "photos", folder / "index", clusters=4)
    return SimpleNamespace(photos=folder / "photos", location=folder / "index")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def mngs(capsys):
    """The command line, run in this process."""

    def run(*words):
        capsys.readouterr()
        status = cli.run([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return run
