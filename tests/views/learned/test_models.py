"""The real models of the presets, and one other. They are downloaded once."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from mngs_app.cli import run
from mngs_core.images.decode import to_pixels
from mngs_core.views.learned import hub, presets, runtime
from mngs_core.views.learned.classes import likely_classes
from tests.photos import write_photos
from tests.views.learned.oracle import cut, photos, stock_vectors

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("extra")]

DINO, SIGLIP = "facebook/dinov2-small", "google/siglip-base-patch16-224"
RESNET = "microsoft/resnet-50"
CATS = {"tabby", "tiger cat", "Egyptian cat"}
HALVED = {"size": {"shortest_edge": 128}, "crop_size": {"height": 112, "width": 112}}


@pytest.mark.parametrize(
    ("model", "side", "steps"),
    [(DINO, None, {}), (DINO, 112, HALVED), (SIGLIP, None, {}), (RESNET, None, {})],
)
def test_vectors_are_those_of_transformers(model, side, steps):
    spec = runtime.bind(model, side)
    assert len(spec.revision) == 40
    vectors = runtime.encoder(spec).embed_images(cut(spec, photos()))
    assert np.vecdot(vectors, stock_vectors(model, photos(), **steps)).min() >= 0.99


@pytest.mark.parametrize("spec", [presets.DINOV2, presets.SIGLIP], ids=lambda spec: spec.model)
def test_a_pinned_preprocessing_is_the_models_own(spec):
    from mngs_core.views.learned.torch_backend import read_preprocessing

    folder = hub.locate(spec.model, spec.revision)
    assert read_preprocessing(spec.model, folder, None) == spec.preprocessing


def test_the_small_network_knows_its_classes():
    from skimage import data

    for image, names in [(data.coffee(), {"espresso", "cup"}), (data.chelsea(), CATS)]:
        [(name, probability)] = likely_classes(to_pixels(image)[None], 1)
        assert name in names
        assert probability > 0.2


def test_the_presets_need_no_pytorch(tmp_path):
    write_photos(tmp_path / "photos", 8)
    script = """
import sys
import numpy
from mngs_core import Index, build_index
build_index("photos", "index", views="light")
assert len(Index.open("index").search(numpy.zeros((9, 9, 3), "uint8"), 3)) == 3
assert not {"torch", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_commands_find_images_by_words_and_by_example(tmp_path, capsys):
    from skimage import data

    named = {"A cat!": data.chelsea(), "a cup of coffee": data.coffee(), "rocket": data.rocket()}
    files = write_photos(tmp_path / "photos", 8)
    for number, pixels in enumerate(named.values()):
        files.insert(number, tmp_path / "photos" / f"{number}.jpg")
        Image.fromarray(pixels).save(files[number])
    Image.fromarray(data.chelsea()[40:, :90:-1]).convert("L").save(tmp_path / "grey cat.jpg")

    def mngs(*words):
        assert run([*map(str, words), "--index", str(tmp_path / "index"), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert mngs("index", tmp_path / "photos", "--views", "semantic")["images"] == len(files)
    assert mngs("search", tmp_path / "grey cat.jpg")["results"][0]["path"] == str(files[0])
    assert mngs("index", "--views", "semantic,siglip")["version"] == 2
    for words, file in zip(named, files, strict=False):
        assert mngs("search", "--text", words)["results"][0]["path"] == str(file)
