from datetime import timedelta
from pathlib import Path

import pytest
from pydantic import ValidationError

from mngs_core.catalog import MAX_BYTES, Gate, Schedule, find_catalog, load_catalog
from mngs_core.errors import UsageError
from mngs_core.settings import PRESETS

FULL = """\
datasets:
  photos:
    description: Café photos
    sources: [pictures, ../scans/*.tif, ~/more, s3://bucket/a//b/, /srv/c]
    exclude: "*.gif"
    limit: 5_000
    labels: folder
    classes: [no, 007, 1.10]
    settings: {rank: 32, views: compact, paper: no, clusters: null, fit_size: 500}
    schedule: {cron: "0  3 * * mon", timezone: Europe/Paris}
    gate: {max_failed_share: 5e-2, min_precision: 0.6}
    keep_versions: 10
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "catalog.yaml"
        path.write_bytes(text.encode(encoding))
        return load_catalog(path)

    return load


def entry(*lines):
    return "datasets:\n  photos:\n    sources: pictures\n" + "".join(f"    {x}\n" for x in lines)


def test_every_key(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    photos = load(FULL).datasets["photos"]
    assert photos.sources == (
        f"{tmp_path}/pictures",
        f"{tmp_path.parent}/scans/*.tif",
        "/home/someone/more",
        "s3://bucket/a//b/",
        "/srv/c",
    )
    assert photos.index == f"{tmp_path}/indexes/photos"
    assert (photos.exclude, photos.limit, photos.keep_versions) == (("*.gif",), 5000, 10)
    assert photos.classes == ("no", "007", "1.10")
    assert photos.settings == {
        "rank": 32,
        "views": PRESETS["compact"],
        "paper": False,
        "clusters": None,
        "fit_size": 500,
    }
    assert photos.schedule == Schedule(cron="0 3 * * mon", timezone="Europe/Paris")
    assert photos.gate == Gate(max_failed_share=0.05, min_precision=0.6)
    with pytest.raises(ValidationError):
        photos.limit = 1


def test_paths_start_from_the_catalogues_folder(tmp_path, monkeypatch):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/c.yaml").write_text(entry())
    monkeypatch.chdir(tmp_path)
    photos = load_catalog("config/c.yaml").datasets["photos"]
    assert photos.sources == (f"{tmp_path}/config/pictures",)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(load, encoding):
    assert load(FULL.replace("\n", "\r\n"), encoding) == load(FULL)


def test_keys_without_a_value_count_as_absent(load):
    assert load(entry("index:", "settings:", "schedule:", "exclude:", "credit:")) == load(entry())
    assert load("").datasets == load("datasets:").datasets == {}


def test_anchors_and_merges(load):
    text = "datasets:\n  a: &a {sources: x, limit: 1}\n  2024: {<<: *a, limit: 2}"
    first, second = load(text).datasets.values()
    assert (second.sources, second.limit) == (first.sources, 2)
    assert second.index.endswith("indexes/2024")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("15m", 900), ("6H", 21_600), ("1h 30m", 5400), ("1.5 days", 129_600)],
)
def test_intervals(load, text, seconds):
    schedule = load(entry(f"schedule: {{interval: {text}}}")).datasets["photos"].schedule
    assert schedule.interval == timedelta(seconds=seconds)


def test_cron_nicknames():
    assert Schedule(cron="@daily").cron == "0 0 * * *"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("settings: {rank: 0}", "settings.rank: input should be greater than or equal to 1"),
        ("settings: {rnak: 3}", "settings.rnak: unknown key; did you mean 'rank'?"),
        ("settings: {fit-size: 3}", "settings.fit-size: unknown key; did you mean 'fit_size'?"),
        ("settings: {fit_size: most}", "settings.fit_size: "),
        ("settings: {views: [sift]}", "settings.views: unknown view 'sift'"),
        ("settings: {clusters: 9, components: 3}", "settings: clusters (9) cannot exceed"),
        ("settings: fast", "settings: give keys and values"),
        ("Labels: folder", "Labels: unknown key; did you mean 'labels'?"),
        ("zzz: 1", "zzz: unknown key; choose from description, credit"),
        ("limit: yes", "limit: input should be a valid integer"),
        ("sources: again", "sources: given twice (line 4)"),
        ("index: ''", "index: "),
        ("index: gs://bucket/a", "index: gs:// is not supported"),
        ("index: s3://", "index: s3:// names no bucket"),
        ("schedule: {timezone: UTC}", "schedule: give exactly one"),
        ("schedule: {cron: 0 3 * * *, interval: 9}", "schedule: give exactly one"),
        ("webhook: hooks.example.org/a", "webhook: give an http(s):// address"),
        ("schedule: {cron: 0 3 * *}", "schedule.cron: give five fields"),
        ("schedule: {interval: 0}", "schedule.interval: give from 1 second"),
        ("schedule: {interval: -5}", "schedule.interval: give seconds"),
        ("schedule: {interval: 1:30}", "schedule.interval: give seconds"),
        ("schedule: {interval: '1,5h'}", "schedule.interval: give seconds"),
        ("schedule: {interval: 1 month}", "schedule.interval: give seconds"),
        ("schedule: {interval: 9, timezone: Europe/Pari}", "schedule.timezone: unknown time zone"),
        ("gate: {min_recall: 95}", "gate.min_recall: input should be less than or equal to 1"),
        ("gate: {min_recall: nan}", "gate.min_recall: "),
        ("gate: {min_precision: 0.5}", "gate.min_precision: needs the data set's labels"),
        ("classes: [a]", "classes: needs the data set's labels"),
    ],
)
def test_a_bad_entry_names_the_file_and_the_key(load, tmp_path, line, expected):
    with pytest.raises(UsageError) as caught:
        load(entry(line))
    assert str(caught.value).startswith(f"{tmp_path}/catalog.yaml: datasets.photos.{expected}")
    assert "\n" not in str(caught.value)


ALIAS_BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
BAD_FILES = {
    "datasets.a.source: unknown key; did you mean 'sources'?": "datasets: {a: {source: x}}",
    "datasets.a.sources: Field required": "datasets: {a: {limit: 1}}",
    "datasets.a.sources: give at least one": "datasets: {a: {sources: []}}",
    "datasets.a: give keys and values": "datasets: {a: photos}",
    "datasets.a: given twice": "datasets: {a: {sources: x}, a: {sources: y}}",
    "datasets.../a: a name is": "datasets: {../a: {sources: x}}",
    "datasets.b.index: is also the index of 'a'": (
        "datasets: {a: {sources: x}, b: {sources: y, index: ./indexes/a/}}"
    ),
    "dataset: unknown key; did you mean 'datasets'?": "dataset: {}",
    "give keys and values": "- a",
    "use plain spaces": "datasets:\n\ta: {}",
    "no-break spaces": entry("limit:\N{NO-BREAK SPACE}5", "labels: folder"),
    "starts with * in quotes": entry("exclude: *.gif"),
    "a key must be a word": "[a]: b",
    "not text": "\0",
    "larger than the limit": "#" * (MAX_BYTES + 1),
    "counting aliases": ALIAS_BOMB,
    "nested deeper": "- " * 5000,
    "nested deeper than": "a: &a [*a]",
}


@pytest.mark.parametrize("expected", BAD_FILES)
def test_a_bad_file(load, expected):
    with pytest.raises(UsageError) as caught:
        load(BAD_FILES[expected])
    assert expected in str(caught.value)


@pytest.mark.parametrize(
    "address",
    ["s3://key:hunter2@bucket/a", "s3://key:hunter2/x@bucket/a", "s3://b/a?X-Amz-Token=hunter2"],
)
def test_credentials_are_refused_and_not_repeated(load, address):
    with pytest.raises(UsageError, match="no credentials") as caught:
        load(f"datasets: {{a: {{sources: '{address}'}}}}")
    assert "hunter2" not in str(caught.value)


def test_a_missing_file_and_a_missing_name(load, tmp_path):
    with pytest.raises(UsageError, match=r"absent\.yaml: cannot read the catalogue: No such file"):
        load_catalog(tmp_path / "absent.yaml")
    with pytest.raises(UsageError, match="no data set 'photo'; did you mean 'photos'"):
        load(FULL).dataset("photo")


def test_where_the_catalogue_is_looked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MNGS_CATALOG", raising=False)
    assert find_catalog(None) is None
    Path("data_catalog.yaml").touch()
    assert find_catalog(None) == Path("data_catalog.yaml")
    monkeypatch.setenv("MNGS_CATALOG", "named.yaml")
    assert find_catalog(None) == Path("named.yaml")
    assert find_catalog(Path("given.yaml")) == Path("given.yaml")


def test_the_shipped_catalogue():
    root = Path(__file__).resolve().parents[1]
    datasets = load_catalog(root / "data_catalog.yaml").datasets
    assert datasets.pop("demo").index == str(root / "demo/index")
    assert datasets["cifar100"].classes == ("beetle", "bicycle", "chair", "mountain")
    for dataset in datasets.values():
        assert dataset.credit
        assert Path(dataset.sources[0]).parent == root / "data"


def test_the_files_of_views_start_from_the_catalogue_too(load, tmp_path):
    (tmp_path / "bare.npz").touch()
    (tmp_path / "model").mkdir()
    text = entry("settings: {views: [vectors:own.npz, bare.npz, model, hf:someone/model]}")
    assert load(text).datasets["photos"].settings["views"] == (
        f"hf:{tmp_path}/model",
        "hf:someone/model",
        f"vectors:{tmp_path}/bare.npz",
        f"vectors:{tmp_path}/own.npz",
    )
