from types import SimpleNamespace

import pytest

from mngs_core import build_index
from tests.photos import write_photos


@pytest.fixture
def built(tmp_path):
    """Forty photos and their index, free to change; `update` indexes them again."""
    photos, location = tmp_path / "photos", tmp_path / "index"
    paths = write_photos(photos, 40)
    build_index(photos, location)
    return SimpleNamespace(
        photos=photos,
        location=location,
        paths=paths,
        update=lambda **options: build_index(photos, location, **options),
    )
