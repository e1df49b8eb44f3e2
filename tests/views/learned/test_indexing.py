"""Learned views through the stages, the store and updates."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from mngs_core import Index, build_index, views
from mngs_core.encoding.features import spec_of
from mngs_core.errors import MngsError, UsageError
from mngs_core.images.decode import decode
from mngs_core.search.query import describe_text
from mngs_core.settings import PRESETS, Settings
from mngs_core.views.learned import runtime
from mngs_core.views.learned.spec import Preprocessing
from tests.photos import photo_bytes, write_photos
from tests.views.learned.conftest import save_model
from tests.views.learned.oracle import stock_vectors

COUNT = 24


@pytest.fixture
def files(tmp_path):
    return sorted(write_photos(tmp_path / "photos", COUNT))


@pytest.fixture
def build(tmp_path, files):
    def run(index="index", **options):
        report = build_index(tmp_path / "photos", tmp_path / index, **options)
        return report, Index.open(tmp_path / index)

    return run


@pytest.fixture
def computed(monkeypatch):
    """The classic views and the models that were run."""
    names, classic, encoder = set(), views.describe, runtime.encoder
    monkeypatch.setattr(views, "describe", lambda p, n, **k: names.update(n) or classic(p, n, **k))
    monkeypatch.setattr(runtime, "encoder", lambda b, **k: names.add(b.model) or encoder(b, **k))
    return names


def stored(index, view):
    """By path."""
    ids = map(index.collection.id_of, index.collection.rows_of_files[np.argsort(index.paths())])
    return np.stack([index.describe_id(id)[view] for id in ids])


def save_vectors(file, paths, values):
    np.savez(file, paths=[f"{path.parent.name}/{path.name}" for path in paths], vectors=values)
    return f"vectors:{file}"


def unit_rows(count, seed=0):
    rows = np.random.default_rng(seed).normal(size=(count, 12))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_names_expand_keep_their_case_and_become_absolute_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Settings(views="Semantic,TEXT").views == (*PRESETS["classic"], "dinov2", "siglip")
    settings = Settings().changed({"views": "HF:Some/Model@96, hf:./m, vectors:V.npz"})
    assert settings.views == (f"hf:{tmp_path}/m", "hf:Some/Model@96", f"vectors:{tmp_path}/V.npz")
    (tmp_path / "Some" / "Model").mkdir(parents=True)
    assert settings.changed({"seed": 1}).views == settings.views
    (tmp_path / "V.npz").touch()
    bare = Settings().changed({"views": "Other/Model,Some,V.npz"}).views
    assert bare == (f"hf:{tmp_path}/Some", "hf:Other/Model", f"vectors:{tmp_path}/V.npz")
    with pytest.raises(UsageError, match="16 to 2048 pixels"):
        Settings().changed({"views": "hf:a/b@100000"})


def test_a_models_input_is_upright_detailed_and_changes_no_other_pixels():
    from skimage.data import astronaut

    upright = Image.fromarray(astronaut()).resize((2400, 1600))
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(file, "JPEG", exif=exif, quality=95)
    preprocessing = Preprocessing(
        (224, 224), 256, Image.Resampling.BICUBIC.value, (0,) * 3, (1,) * 3
    )
    decoded = decode(file.getvalue(), preprocessors=[preprocessing])
    assert (
        np.abs(decoded.inputs[0] - preprocessing.resize_and_crop(upright).astype(int)).mean() < 1.5
    )
    assert np.array_equal(decoded.pixels, decode(file.getvalue()).pixels)


def test_a_models_vectors_are_stored_and_a_query_gets_the_same(tiny, build, files):
    view = f"hf:{tiny('dinov2')}"
    _, index = build(views=["color", view])
    exact = stock_vectors(tiny("dinov2"), [Image.open(file) for file in files])
    assert np.vecdot(stored(index, view), exact).min() > 0.99
    for query in (files[3], np.asarray(Image.open(files[3]))):
        assert index.describe(query)[view] @ stored(index, view)[3] > 0.999
        assert index.search(query)[0].path == str(files[3])


def test_changing_the_views_computes_only_the_new_ones(tiny, build, files, computed):
    first, second = (f"hf:{tiny(family)}" for family in ("dinov2", "resnet"))
    build()
    for names, new in [
        (["classic", first], {tiny("dinov2")}),
        (["classic", first, second], {tiny("resnet")}),
        (["hog", second], set()),
    ]:
        computed.clear()
        build(views=names)
        assert computed == new
    # A file that changes in the same run gets every view.
    files[0].write_bytes(photo_bytes(999, 0))
    (_, changed), (_, fresh) = (build(to, views=["hog", "lbp", second]) for to in ("index", "new"))
    for view in fresh.views:
        assert np.allclose(stored(changed, view), stored(fresh, view), atol=1e-3)


def test_updates_and_queries_run_the_model_for_new_files_alone(tiny, build, files, computed):
    build(views=f"hf:{tiny('vit')}")
    computed.clear()
    assert not build()[0].published
    index = build()[1]
    assert index.search_by_id(index.search(files[0])[0].id)[0].path == str(files[0])
    assert not computed
    files[0].with_name("new.jpg").write_bytes(photo_bytes(999, 0))
    assert build()[0].extracted == 1


def test_each_version_keeps_the_revision_that_it_was_made_with(extra, build, tmp_path):
    view = f"hf:{save_model('resnet', tmp_path / 'model', seed=1)}"
    _, before = build(views=view)
    save_model("resnet", tmp_path / "model", seed=2)
    report, after = build()
    assert report.extracted == COUNT
    assert len({spec_of(one.manifest.views[0]).revision for one in (before, after)}) == 2
    query = photo_bytes(999, 0)
    assert before.describe(query)[view] @ after.describe(query)[view] < 0.99


def test_words_become_a_vector_of_the_view_that_reads_them(tiny, build):
    view = f"hf:{tiny('siglip')}"
    with pytest.raises(UsageError, match="mngs index --views color,siglip"):
        describe_text("a red bus", build(views="color")[1].manifest)
    _, index = build(views=["color", view])
    features = describe_text("a red bus", index.manifest)
    assert (features.only, features["color"].any()) == ((view,), False)
    assert np.array_equal(
        features[view], runtime.embed_text(runtime.bind(tiny("siglip")), "a red bus")
    )


def test_own_vectors_follow_their_file(build, files, tmp_path, computed):
    file, values = tmp_path / "own.npz", unit_rows(COUNT + 1)
    view = save_vectors(file, files[::-1], 7 * values[:COUNT][::-1])
    _, index = build(views=["color", view])
    assert np.allclose(stored(index, view), values[:COUNT], atol=1e-3)
    assert index.describe(photo_bytes(999, 0)).only == ("color",)
    assert index.describe(values[2]).only == (view,)

    files.append(files[-1].with_name("z.jpg"))
    files[-1].write_bytes(photo_bytes(999, 0))
    [failure] = build()[0].failed
    assert (failure.path, failure.reason) == (str(files[-1]), f"no vector for it in {file}")

    save_vectors(file, files, 7 * values)
    report, index = build()
    assert (report.extracted, report.failed) == (1, ())
    assert np.allclose(stored(index, view), values, atol=1e-3)

    values[5] = values[6]
    save_vectors(file, files, 7 * values)
    computed.clear()
    assert np.allclose(stored(build()[1], view), values, atol=1e-3)
    assert not computed


def test_own_vectors_alone_are_searched_by_a_vector_or_an_indexed_image(build, files, tmp_path):
    values = unit_rows(COUNT)
    _, index = build(views=save_vectors(tmp_path / "own.npz", files, values))
    np.save(tmp_path / "one.npy", 3 * values[4:5] + 0.01)
    for query in (tmp_path / "one.npy", values[4], files[4]):
        assert index.search(query)[0].path == str(files[4])
    np.save(tmp_path / "all.npy", values)
    for query, message in [
        (tmp_path / "all.npy", "one vector, not shape"),
        (np.ones(5), "5 values must fit"),
        (np.zeros(12), "not all of them 0"),
        (photo_bytes(999, 0), "only your own vectors"),
    ]:
        with pytest.raises(UsageError, match=message):
            index.search(query)


def test_a_copy_needs_no_vector_of_its_own(build, files, tmp_path):
    shutil.copy(files[0], files[-1].with_name("z.jpg"))
    report, _ = build(views=save_vectors(tmp_path / "own.npz", files, unit_rows(COUNT)))
    assert (report.images, report.failed) == (COUNT + 1, ())


def test_vectors_that_would_lose_indexed_images_change_nothing(build, files, tmp_path):
    build()
    np.savez(tmp_path / "other.npz", paths=["x.jpg"], vectors=unit_rows(1))
    with pytest.raises(MngsError, match=r"no path in .* it has 'x\.jpg'"):
        build(views=f"classic,vectors:{tmp_path}/other.npz")
    view = save_vectors(tmp_path / "own.npz", files[1:], unit_rows(COUNT - 1))
    with pytest.raises(MngsError, match=f"1 indexed files have no vector .*{files[0].name}"):
        build(views=["classic", view])
    assert Index.open(tmp_path / "index").version == 1
    assert build(views=["classic", view], allow_removal=True)[0].images == COUNT - 1


@pytest.mark.full
def test_workers_add_the_same_view_as_one_process(tiny, build):
    view = f"hf:{tiny('dinov2')}"
    build()
    _, added = build(views=["classic", view], workers=2)
    _, alone = build("other", views=["classic", view])
    for name in alone.views:
        assert np.allclose(stored(added, name), stored(alone, name), atol=1e-3)
