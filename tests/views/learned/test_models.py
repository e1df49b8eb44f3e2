"""The real models of the presets, and one other. They are downloaded once."""

import json

import numpy as np
import pytest
from PIL import Image

from mngs_app.cli import run
from mngs_core.views.learned import runtime
from tests.photos import write_photos
from tests.views.learned.oracle import cut, photos, stock_vectors

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("extra")]

DINO, SIGLIP = "facebook/dinov2-small", "google/siglip-base-patch16-224"
RESNET = "microsoft/resnet-50"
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
