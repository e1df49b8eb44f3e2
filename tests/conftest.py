import tarfile
from pathlib import Path

import pytest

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
