"""The commands and programs that the released docs show still run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from mngs_core import build_index
from mngs_core.catalog import load_catalog
from tests.photos import photo_bytes, write_photos

TEXT = Path(__file__).with_name("examples-0.1.0.md").read_text()
SECTIONS = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", TEXT, re.MULTILINE | re.DOTALL))
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def write_list(path, photos):
    rows = [f"{photo},{photo.parent.name}" for photo in photos]
    path.write_text("\n".join(["path,species", *rows]))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder with the files that the examples name, and an index of two versions.

    An index remembers its views, so no example downloads a model whatever the default is.
    """
    folder = tmp_path_factory.mktemp("examples")
    for seed, name in enumerate(("query", "photo", "a", "b", "c"), 500):
        (folder / f"{name}.jpg").write_bytes(photo_bytes(seed))
    photos = write_photos(folder / "photos", 44)
    write_list(folder / "list.csv", photos[:40])
    write_list(folder / "held-out.csv", write_photos(folder / "held-out", 4, seed=1))
    build_index(folder / "list.csv", folder / "built", views="classic")
    build_index(folder / "photos", folder / "built")
    write_photos(folder / "faces", 4, seed=2)
    return folder


@pytest.mark.parametrize("page", SECTIONS)
def test_the_examples_run(page, project, mngs, monkeypatch):
    # Indexes name their sources in full, so each page works in the same folder, on fresh copies.
    monkeypatch.chdir(project)
    for name in ("idx", "photos.index", "faces.index"):
        shutil.rmtree(name, ignore_errors=True)
        shutil.copytree("built", name)
    blocks, variables = BLOCK.findall(SECTIONS[page]), {}
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page, "exec"), variables)
        elif language == "yaml":
            Path("data_catalog.yaml").write_text(code)
            assert load_catalog("data_catalog.yaml").dataset("photos").schedule
        else:
            for line in code.splitlines():
                outcome = mngs(*shlex.split(line, comments=True)[1:])
                assert outcome.status == 0, f"{line}\n{outcome.err}"
