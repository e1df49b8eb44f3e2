import pytest

from mngs_core import build_index, versions
from mngs_core.errors import MngsError
from mngs_core.pipeline.encode import calibration
from tests.photos import photo_bytes, write_photos

GATE = {"max_failed_share": 0.1, "min_recall": 0.9, "min_precision": 0.8}


@pytest.fixture
def update(tmp_path):
    """Indexes a collection whose first version has passed the gate."""

    def run(**options):
        photos, index = tmp_path / "photos", tmp_path / "index"
        return build_index(photos, index, **{"gate": GATE, "labels": "folder", **options})

    write_photos(tmp_path / "photos", 48)
    assert run().published
    return run


def test_too_many_failed_files(update, tmp_path, mngs):
    write_photos(tmp_path / "photos", 2, seed=1)
    for number in range(14):
        (tmp_path / "photos" / f"{number}.jpg").write_bytes(photo_bytes(number)[:100])
    with pytest.raises(MngsError, match=r"kept version 2 back: 21\.9% of the files failed") as why:
        update()
    assert f"such as {tmp_path}/photos/0.jpg (truncated" in str(why.value)
    assert len(mngs("files", "--index", tmp_path / "index", "--json").lines) == 14
    assert len(versions(tmp_path / "index")) == 1
    report = update(gate={"max_failed_share": 0.25})
    assert (report.version, report.images, report.extracted) == (2, 50, 0)


def test_labels_that_search_does_not_follow(update, tmp_path):
    for number, path in enumerate(sorted((tmp_path / "photos").rglob("*.jpg"))):
        path.rename(tmp_path / "photos" / f"kind{number % 4}" / path.name)
    with pytest.raises(MngsError, match=r"precision at 10 is 0\.[12]"):
        update()
    assert len(versions(tmp_path / "index")) == 1


def test_poor_recall(update, tmp_path, monkeypatch):
    # No collection small enough for a test makes the IVF index miss anything.
    tune = calibration.tune
    monkeypatch.setattr(
        calibration, "tune", lambda *given: tune(*given).model_copy(update={"recall": 0.5})
    )
    with pytest.raises(MngsError, match=r"search recall is 0\.500, below 0\.9"):
        update(refit=True)
    assert len(versions(tmp_path / "index")) == 1
