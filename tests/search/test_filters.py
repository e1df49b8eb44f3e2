"""`where`, against the same conditions written in Python."""

import random
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from mngs_core import Index, build_index
from mngs_core.errors import UsageError
from tests.photos import photo_bytes

CONDITIONS = {
    "folder = trips": lambda f: f.path.startswith("trips/"),
    "folder = '2024'": lambda f: "/2024/" in f.path,
    "folder = trips/2024/": lambda f: f.path.startswith("trips/2024/"),
    'folder = "My Home"': lambda f: f.path.startswith("my home/"),
    "path contains 1.": lambda f: "1." in f.path,
    "path glob trips/*/?.jpg": lambda f: f.path.startswith("trips/") and f.name[1:] == ".jpg",
    "format = png": lambda f: f.name.endswith(".png"),
    "format in (jpg, gif)": lambda f: f.name.endswith(".jpg"),
    "width > 90": lambda f: f.width > 90,
    "size <= 3.5kb": lambda f: f.size <= 3500,
    "size <= 3.5 kB": lambda f: f.size <= 3500,
    "(size > 3,000)": lambda f: f.size > 3000,
    "size > 3 000 bytes and width<1,000": lambda f: f.size > 3000,
    "width > 90px": lambda f: f.width > 90,
    "width in (80 px,112)": lambda f: f.width in (80, 112),
    "width in (96,112)": lambda f: f.width in (96, 112),
    "price < 1,000.5": lambda f: f.price is not None,
    "name = 7.PNG": lambda f: f.name == "7.png",
    "name glob 1?.*": lambda f: f.name[0] == "1" and f.name[2] == ".",
    "cluster = 1": lambda f: f.cluster == 1,
    "price >= 2.5": lambda f: f.price is not None and f.price >= 2.5,
    "price = 3": lambda f: f.price == 3,
    "price != 3": lambda f: f.price != 3,
    "price = null": lambda f: f.price is None,
    "tags = RED": lambda f: "red" in f.tags,
    "tags not in [red, blue]": lambda f: not {"red", "blue"} & {*f.tags},
    "maker.name = 'o''neil'": lambda f: f.maker["name"] == "O'Neil",
    "maker.name < m": lambda f: f.maker["name"].lower() < "m",
    "sold = true": lambda f: f.sold,
    "day = 2024-03": lambda f: f.day.startswith("2024-03"),
    "day > 2024-02": lambda f: f.day >= "2024-03",
    "meta.size = xl": lambda f: f.label_size == "XL",
    "captured = null": lambda f: True,
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Sixty files with metadata, of which the last ten repeat the bytes of the first ten."""
    root, rng, files = tmp_path_factory.mktemp("shop"), random.Random(0), []
    records = []
    for number in range(60):
        seed, folder = number % 50, rng.choice(["trips/2023", "trips/2024", "my home"])
        kind, name = ("PNG", f"{number}.png") if seed % 7 == 0 else ("JPEG", f"{number}.jpg")
        path = root / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photo_bytes(seed, seed % 4, (80 + seed % 3 * 16, 72), kind))
        metadata = {
            "path": f"{folder}/{name}",
            "price": rng.choice([None, 1, 2.5, 3, 10]),
            "tags": rng.sample(["red", "blue", "old"], rng.randrange(3)),
            "maker": {"name": rng.choice(["Ash", "O'Neil", "zed"])},
            "sold": rng.random() < 0.5,
            "day": f"2024-0{rng.randrange(1, 6)}-1{rng.randrange(10)}",
        }
        label_size = rng.choice(["S", "XL"])
        records.append(metadata | {"size": label_size})
        with Image.open(path) as picture:
            facts = {"width": picture.width, "size": path.stat().st_size, "name": name}
        files.append(SimpleNamespace(**metadata, **facts, label_size=label_size, full=str(path)))
    pq.write_table(pa.Table.from_pylist(records), root / "list.parquet")
    build_index(root / "list.parquet", root / "index", clusters=4)
    index = Index.open(root / "index")
    files.sort(key=lambda file: index.paths().index(file.full))
    for file, cluster in zip(files, index.cluster_labels(), strict=True):
        file.cluster = cluster
    return SimpleNamespace(index=index, files=files, root=root)


def random_filter(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(list(CONDITIONS.items()))
    (a, first), (b, second), (c, third) = (random_filter(rng, depth - 1) for _ in range(3))
    return rng.choice(
        [
            (f"({a} OR {b} and {c})", lambda f: first(f) or (second(f) and third(f))),
            (f"(not {a} and {b})", lambda f: not first(f) and second(f)),
        ]
    )


@pytest.mark.parametrize("where", CONDITIONS)
def test_each_condition(shop, where):
    expected = [bool(CONDITIONS[where](file)) for file in shop.files]
    assert any(expected)
    assert shop.index.matches(where).tolist() == expected


def test_a_whole_path_names_a_folder_too(shop):
    found = shop.index.matches(f"folder = '{shop.root}/trips'")
    assert found.tolist() == shop.index.matches("folder = trips").tolist()


@pytest.mark.parametrize("ranking", ["manifold", "fused", "cluster", "paper"])
def test_there_are_k_hits_whenever_k_match(shop, ranking):
    rng, query = random.Random(1), shop.index.describe(photo_bytes(999, 1))
    for _ in range(25):
        where, passes = random_filter(rng, 2)
        passing = {file.full for file in shop.files if passes(file)}
        whole = shop.index.search(query, 60, ranking=ranking, exact=True)
        groups = [passing & {hit.path, *hit.other_paths} for hit in whole]
        hits = shop.index.search(query, 7, ranking=ranking, where=where)
        assert [{hit.path, *hit.other_paths} for hit in hits] == [*filter(None, groups)][:7], where


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("prise = 3", "did you mean 'price'"),
        ("width > wide", "width holds numbers"),
        ("size > 1,5 MB", "ambiguous; write 1.5"),
        ("price > 2,50", "ambiguous; write 2.50"),
        ("width > 1.000", "ambiguous; write 1000"),
        ("width in (800, 1,024)", "ambiguous in a list; write 1024"),
        ("size > 2 M", "no unit 'm'; write B, kB"),
        ("width > 2 MB", "no unit 'mb'; write px"),
        ("day > soon", "day holds dates"),
        ("folder = my home", "put words that belong together in quotes"),
        ("folder = 'open", "never closed"),
        ("(price = 3", "expected `\\)`"),
        ("price = 3 && sold = true", "expected `and` or `or`"),
        ("price", "expected one of"),
        ("__import__('os').getcwd()", "expected one of"),
        ("not " * 40 + "price = 3", "at most 32 deep"),
        (" or ".join(["price = 3"] * 300), "at most 256 conditions"),
        ("path contains " + "x" * 2000, "at most 1,000 characters"),
        ("x" * 200_000, "at most 100,000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_filter_is_explained(shop, where, message):
    with pytest.raises(UsageError, match=message):
        shop.index.matches(where)


@pytest.mark.parametrize(
    ("where", "hints"),
    [
        ("folder = trisp", ["no file has the folder 'trisp'; did you mean 'trips'?"]),
        ("not folder in (trips, home)", ["no file has the folder 'home'; did you mean 'my home'?"]),
        ("tags = blu or tags = zzz", ["did you mean 'blue'?", "no file has the tags 'zzz'"]),
        ("folder = trips and width = 1 and price > 99 and captured = null", []),
    ],
)
def test_a_value_that_no_file_has_gets_a_hint(shop, where, hints):
    found = shop.index.filter_hints(where)
    assert len(found) == len(hints)
    assert all(map(str.endswith, found, hints, strict=True)), found


def test_a_filter_alone_lists_every_match(shop, mngs):
    words = ["search", "--index", shop.index.location, "--where"]
    expected = [file.full for file in shop.files if file.path.startswith("trips/")]
    assert len(expected) > 10
    assert mngs(*words, "folder = trips").out.splitlines() == expected
    cut = mngs(*words, "folder = trips", "-k", 2, "--json")
    assert [line["path"] for line in cut.lines] == expected[:2]
    assert f"{len(expected)} of 60 files match; -k shows the first 2" in cut.err
    empty = mngs(*words, "folder = trip")
    assert (empty.status, empty.out) == (0, "")
    assert "did you mean 'trips'?" in empty.err
    assert mngs(*words, "folder = trips", "--collapse").status == 2


def test_the_command_takes_every_kind_of_query(shop, mngs, tmp_path):
    first, second = (file.full for file in shop.files[:2])
    (tmp_path / "queries.txt").write_text(f"{second}\n\nmissing.jpg\n")
    words = ["search", first, "--index", shop.index.location, "-k", 3, "--where", "price < 5"]
    words += ["--weights", "color=2", "--unlike", shop.files[5].full, "--min-score", -1]
    outcome = mngs(*words, "--from", tmp_path / "queries.txt", "--json")
    assert (outcome.status, [line["query"] for line in outcome.lines]) == (
        1,
        [first, second, "missing.jpg"],
    )
    hits = shop.index.search(
        second, 3, where="price < 5", weights="color=2", unlike=shop.files[5].full
    )
    assert [(one["path"], one["view_scores"]) for one in outcome.lines[1]["results"]] == [
        (hit.path, hit.view_scores) for hit in hits
    ]
    assert mngs(*words, "--view-scores").out.splitlines()[1].split()[2:6] == [*shop.index.views]
