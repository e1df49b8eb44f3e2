"""`auto` and `light` through the pipeline, with narrow stand-ins for the two networks."""

import os
import shutil
import socket
import subprocess
import sys
import tarfile
import time

import numpy as np
import pytest
from huggingface_hub import constants
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

from mngs_core import Index, build_index
from mngs_core.encoding.features import columns_of
from mngs_core.errors import TransientError
from mngs_core.images.decode import decode
from mngs_core.pipeline.extract import distil, task
from mngs_core.pipeline.scan import auto
from mngs_core.settings import PRESETS
from mngs_core.views.learned import distillation, presets, runtime
from mngs_core.views.learned.classes import likely_classes
from tests.photos import photo_bytes, write_photos
from tests.views.learned.hub_cache import write_presets

CLASSIC = PRESETS["classic"]
SEMANTIC, LIGHT = (*CLASSIC, "dinov2"), (*CLASSIC, "light", "mobilenet")
SAMPLE, LIMIT = 12, 24


@pytest.fixture(scope="module")
def hub_cache(tmp_path_factory):
    return write_presets(tmp_path_factory.mktemp("hub"))


@pytest.fixture(autouse=True)
def _stand_ins(hub_cache, monkeypatch, _own_cache):
    monkeypatch.delenv("MNGS_VIEWS")
    monkeypatch.setenv("MNGS_CACHE", str(hub_cache / "compiled"))
    for name, value in {"HF_HUB_CACHE": str(hub_cache), "HF_HUB_OFFLINE": "1"}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(distil, "TEACHER_SAMPLE", SAMPLE)
    monkeypatch.setattr(auto, "MAX_SEMANTIC_IMAGES", LIMIT)
    forget_loaded_models()
    yield
    forget_loaded_models()


def forget_loaded_models():
    runtime._encoder.cache_clear()
    runtime.classifier.cache_clear()


@pytest.fixture
def taught(monkeypatch):
    """How many images the large model has seen."""
    counts, encoder = [], runtime.encoder

    class Counting:
        runtime = "a counter"

        def embed_images(self, pixels, threads=None):
            counts.append(len(pixels))
            return encoder(presets.DINOV2).embed_images(pixels, threads)

    def counting(spec, **options):
        return Counting() if spec == presets.DINOV2 else encoder(spec, **options)

    monkeypatch.setattr(runtime, "encoder", counting)
    return counts


@pytest.fixture
def build(tmp_path):
    def run(count=None, index="index", **options):
        for number in range(count or 0):
            (tmp_path / "photos").mkdir(exist_ok=True)
            if not (path := tmp_path / "photos" / f"{number}.jpg").exists():
                path.write_bytes(photo_bytes(number, number % 4))
        build_index(tmp_path / "photos", tmp_path / index, **options)
        return Index.open(tmp_path / index)

    return run


def without_connection(monkeypatch, tmp_path):
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))


def rows_by_id(index):
    collection = index.collection
    rows = collection.rows_of_files[np.argsort(collection.ids[collection.rows_of_files, 0])]
    return collection.features(rows)


def sample_of(index):
    ids = index.manifest.distillation.array(index.collection.storage, "ids")
    return {one.tobytes().hex() for one in ids}


def test_the_view_is_kernel_ridge_regression_beside_whitened_components():
    rng = np.random.default_rng(0)
    inputs, targets = (rng.normal(1, size=(60, width)).astype(np.float16) for width in (20, 5))
    directions = normalize(inputs - inputs[:40].mean(axis=0, dtype=float))
    ridge = KernelRidge(distillation.RIDGE, kernel="rbf", gamma=distillation.SHARPNESS / 2)
    predicted = ridge.fit(directions[:40], distillation.smooth(targets[:40])).predict(directions)
    _, deviations, axes = np.linalg.svd(directions[:40])
    whitened = normalize(directions @ axes[:11].T / deviations[:11])

    view = distillation.distil(inputs[:40], targets[:40]).transform(inputs)
    assert np.allclose(normalize(view[:, :5]), normalize(predicted), atol=1e-5)
    assert np.allclose(view[:, 5:] @ view[:, 5:].T, whitened @ whitened.T / 3, atol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_sample_of_equal_images_gives_finite_rows(count):
    fitted = distillation.distil(np.ones((count, 20), np.float16), np.ones((count, 5), np.float16))
    assert np.isfinite(fitted.transform(np.eye(20, dtype=np.float16)).astype(np.float16)).all()


def test_auto_grows_into_light_at_a_refit_and_reuses_what_the_large_model_said(build, taught):
    assert build(LIMIT).views == SEMANTIC
    assert build(LIMIT + 2).views == SEMANTIC  # no refit is due
    before = {*map(build().collection.id_of, range(LIMIT + 2))}
    taught.clear()
    grown = build(40)
    assert grown.views == LIGHT
    assert sum(taught) == len(sample_of(grown) - before) < SAMPLE
    assert np.array_equal(rows_by_id(grown), rows_by_id(build(index="fresh")))
    assert grown.weights == pytest.approx(
        dict.fromkeys(CLASSIC, 0.025) | {"light": 0.9, "mobilenet": 0}
    )
    assert build(exclude=["1*", "2*"], allow_removal=True).views == LIGHT


@pytest.mark.full
def test_named_views_are_obeyed_and_an_index_keeps_its_own(build):
    assert build(30, views="semantic").views == SEMANTIC
    assert build(refit=True).views == SEMANTIC
    assert build(index="paper", paper=True).views == CLASSIC
    assert build(index="plain", views="classic").views == build(index="plain").views == CLASSIC
    assert build(index="plain", views="auto").views == LIGHT


@pytest.mark.full
def test_only_new_sample_images_need_the_teacher(build, taught, tmp_path):
    first = build(40)
    assert sum(taught) == len(sample_of(first)) == SAMPLE
    taught.clear()
    query = first.describe(photo_bytes(41, 1))
    assert query["light"].any()
    updated = build(42)
    assert np.array_equal(updated.describe_id(query.id).values, query.values)
    assert updated.manifest.distillation == first.manifest.distillation
    assert not taught

    refitted = build(60)
    assert sum(taught) == len(sample_of(refitted) - sample_of(first)) > 0
    assert np.array_equal(rows_by_id(refitted), rows_by_id(build(index="fresh")))
    assert np.array_equal(refitted.describe(query).values, refitted.describe_id(query.id).values)
    assert not np.array_equal(refitted.describe(query)["light"], query["light"])
    taught.clear()
    assert build(refit=True).manifest.distillation == refitted.manifest.distillation
    assert not taught
    # The shards as they were first written, without predictions, are gone.
    stored = [np.fromfile(path, "u1") for path in tmp_path.glob("index/segments/*/features*/c.*")]
    packing = refitted.manifest.packing
    rows = packing.unpack(np.concatenate(stored).reshape(-1, packing.size))
    *_, light, _ = columns_of(refitted.manifest.views).values()
    assert rows[:, light].any(axis=1).all()


@pytest.mark.full
def test_the_teachers_answers_are_the_semantic_view(build):
    light, semantic = build(40), build(index="other", views="semantic")
    stored = light.manifest.distillation.arrays(light.collection.storage)
    for id, own, answer in zip(stored["ids"], stored["inputs"], stored["targets"], strict=True):
        assert np.array_equal(own, light.describe_id(id.tobytes().hex())["mobilenet"])
        assert np.array_equal(answer, semantic.describe_id(id.tobytes().hex())["dinov2"])


def test_a_removed_image_leaves_the_sample(build, taught, tmp_path):
    first = build(40)
    gone = min(sample_of(first))
    os.remove(first.search_by_id(gone)[0].path)
    taught.clear()
    second = build()
    assert sample_of(second) == sample_of(first) - {gone}
    before, after = (index.describe(photo_bytes(99, 0))["light"] for index in (first, second))
    assert normalize([before])[0] @ normalize([after])[0] > 0.9
    assert not taught


@pytest.mark.full
def test_a_lost_distillation_is_made_again(build, tmp_path):
    first = build(40)
    expected = rows_by_id(first)
    shutil.rmtree(tmp_path / "index" / first.manifest.distillation.folder)
    assert np.array_equal(rows_by_id(build()), expected)


@pytest.mark.full
def test_light_does_not_depend_on_shards_or_on_where_files_lie(build, tmp_path, monkeypatch):
    expected = rows_by_id(build(40))
    with tarfile.open(tmp_path / "photos.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "photos", "photos")
    monkeypatch.setattr(task, "SHARD_FILES", 7)
    monkeypatch.setattr(distil, "TASK_FILES", 5)
    build_index(tmp_path / "photos.tar.gz", tmp_path / "other")
    assert np.array_equal(rows_by_id(Index.open(tmp_path / "other")), expected)


@pytest.mark.full
def test_workers_teach_as_one_process_does(build):
    assert np.array_equal(rows_by_id(build(40, workers=2)), rows_by_id(build(index="alone")))


def test_without_a_connection_an_index_is_classic_until_it_is_upgraded(
    build, mngs, tmp_path, monkeypatch
):
    write_photos(tmp_path / "photos", 8)
    words = "index", tmp_path / "photos", "--index", tmp_path / "index"
    with monkeypatch.context() as patch:
        without_connection(patch, tmp_path)
        assert "mngs index --views auto" in mngs(*words).err
        assert not mngs(*words, "--views", "auto", "--json").json["published"]
    assert build(refit=True).views == CLASSIC
    assert build(views="auto").views == SEMANTIC


@pytest.mark.full
def test_without_a_connection_no_learned_view_is_lost(build, tmp_path, monkeypatch):
    build(LIMIT)
    build(index="named", views="classic,mobilenet")
    without_connection(monkeypatch, tmp_path)
    assert build(40).views == SEMANTIC
    with pytest.raises(TransientError, match="could not be fetched"):
        build(index="named", views="auto")


@pytest.mark.full
def test_a_hub_that_never_answers_costs_seconds(tmp_path):
    write_photos(tmp_path / "photos", 8)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        changes = {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        changes |= {"HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": tmp_path, "MNGS_CACHE": tmp_path}
        words = [sys.executable, "-m", "mngs_app", "index", "photos", "--index", "index"]
        started = time.monotonic()
        run = subprocess.run(words, cwd=tmp_path, env=os.environ | changes, capture_output=True)
    assert time.monotonic() - started < 60
    assert b"--views auto" in run.stderr
    assert Index.open(tmp_path / "index").views == CLASSIC


@pytest.mark.full
def test_fetch_prepares_all_that_auto_can_need(build, mngs, tmp_path, monkeypatch):
    monkeypatch.setenv("MNGS_CACHE", str(tmp_path / "compiled"))
    assert mngs("fetch").out.count("is ready") == 2
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    assert build(30).views == LIGHT
    classes = likely_classes(decode(photo_bytes(0, 0)).pixels[None], 1000)
    assert sum(probability for _, probability in classes) == pytest.approx(1)
    assert {"tench", "toilet tissue"} < {name for name, _ in classes}


def test_an_export_holds_the_heaviest_learned_view(build, mngs, tmp_path):
    index = build(30)
    assert mngs("export", tmp_path / "out.npz", "--index", tmp_path / "index").status == 0
    with np.load(tmp_path / "out.npz") as out:
        assert np.array_equal(out["vectors"][3], index.describe_id(str(out["ids"][3]))["light"])
