import shutil

import pytest
from fastapi.testclient import TestClient

from mngs_app.server.app import create_app
from mngs_app.server.auth import Access
from tests.app.server.gallery import gallery  # noqa: F401


def client_of(location, access=None):
    app = create_app(str(location), "gallery", access or Access())
    return TestClient(app, base_url="http://localhost")


@pytest.fixture(scope="session")
def client(gallery):  # noqa: F811
    with client_of(gallery.location) as client:
        yield client


@pytest.fixture
def copy(gallery, tmp_path):  # noqa: F811
    """The place of a copy of the gallery's index, which a test may change."""
    return shutil.copytree(gallery.location, tmp_path / "index")
