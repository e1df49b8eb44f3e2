import os

import pytest

from mngs_core.errors import MngsError
from mngs_core.images.sources import address, file_list
from tests.images.sources.trees import Scan, write

CLEAN = 'path,label,score,code\nd/a.jpg,"x, y",1.5,007\nd/b b.png,é,2,12\n'
EXPECTED = {
    "d/a.jpg": {"label": "x, y", "score": 1.5, "code": "007"},
    "d/b b.png": {"label": "é", "score": 2, "code": "12"},
}
SEMICOLONS = "path;label;score;code\nd/a.jpg;x, y;1,5;007\nd/b b.png;é;2;12\n"


@pytest.fixture
def scan(tmp_path):
    def run(text, **options):
        data = text.encode() if isinstance(text, str) else text
        return Scan(write(tmp_path, {"m.csv": data}) / "m.csv", **options)

    write(tmp_path, EXPECTED.keys())
    return run


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        "Images,,,\nExported today\n\n" + CLEAN,
        "# made from list.jpg\n" + CLEAN,
        CLEAN.replace("path", " File Name ").replace("d/", ".\\d\\"),
        CLEAN.replace("path", "where"),
        CLEAN + "path,label,score,code\n",
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace("1,5", "1.5").replace(";", "\t"),
        SEMICOLONS.replace(";", " | "),
    ],
)
def test_as_people_save_it(scan, text):
    found = scan(text)
    assert found.metadata == EXPECTED
    assert set(found.rows) == set(EXPECTED)


def test_a_total_is_no_file_and_changes_no_type(scan):
    found = scan(CLEAN + ",,sum,\nTotal,,all,\n")
    assert found.metadata == EXPECTED
    assert (list(found.having("skipped")), found.having("failed")) == (["Total"], {})


def test_accents_match_however_they_are_composed(scan, tmp_path):
    write(tmp_path, ["\u00e9.jpg", "a\u0300.jpg"])
    assert scan("e\u0301.jpg\n\u00e0.jpg\n").images == {"\u00e9.jpg", "a\u0300.jpg"}


def test_without_a_header(scan):
    assert scan("d/a.jpg\nd/b b.png\n").metadata == {"d/a.jpg": {}, "d/b b.png": {}}
    assert scan("3;d/a.jpg\n").metadata == {"d/a.jpg": {"column_1": 3}}


def test_the_most_telling_column_names_the_files(scan):
    assert scan("filename,path\na.jpg,d/a.jpg\n").metadata == {"d/a.jpg": {"filename": "a.jpg"}}
    assert scan("image,at\n17,d/a.jpg\n").metadata == {"d/a.jpg": {"image": 17}}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["-1e3", "NA"], [-1000.0, None]),
        (['"1,234.5"', "1.234"], [1234.5, 1.234]),
        (['"1,2"', "3"], ["1,2", "3"]),
        (["(2)", "\uff11.5"], [-2, 1.5]),
        (["#DIV/0!", "3-"], [None, -3]),
        (["1/2/2024", "1/31/2024 9:05"], ["2024-01-02", "2024-01-31T09:05:00"]),
        (["1/2/2024", "31/1/2024"], ["2024-02-01", "2024-01-31"]),
        (["TRUE", "false"], [True, False]),
        (["NA", "SA"], ["NA", "SA"]),
        (["1" * 25, "1"], ["1" * 25, "1"]),
        (['"two\nlines"', ""], ["two\nlines", None]),
    ],
)
def test_a_column_has_one_type(scan, cells, values):
    found = scan("path,v\nd/a.jpg,{}\nd/b b.png,{}\n".format(*cells)).metadata
    assert repr([found[path].get("v") for path in EXPECTED]) == repr(values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n1,2\n", "line 1: no column holds paths"),
        ("left,right\nd/a.jpg,d/a.jpg\n", "line 1: several columns .*'left', 'right'"),
        ("path,x,x\nd/a.jpg,1,2\n", "line 1: two columns are named 'x'"),
        ("path,x\nd/a.jpg,1\nd/b.jpg,2,3\n", "line 3 has 3 values"),
        ('path,x\nd/a.jpg,"open\nd/b.jpg,2\n', "line 2: a quote is not closed"),
        ("path;x\nd/a.jpg;1,234\n", "line 2: 1,234 in column 'x'"),
        ("path,x\nd/a.jpg,1/1/2024\nd/b.jpg,1/2/2024\n", "line 3: 1/2/2024 .*YYYY-MM-DD"),
        ("path\nd/a\0.jpg\n", "line 2: .*NUL"),
        (CLEAN.encode("cp1252"), "line 3 is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
    ],
)
def test_what_cannot_be_understood_is_refused(scan, text, message):
    with pytest.raises(MngsError, match=f"m.csv: .*{message}"):
        scan(text)


def test_every_row_is_accounted_for(tmp_path):
    write(tmp_path, ["in/a.jpg", "in/hash", "in/t.tar", "in/no/x.jpg", "up.jpg", ".git/abs.jpg"])
    os.mkfifo(tmp_path / "in/pipe.jpg")
    (tmp_path / "in/drive").mkdir()
    outside = f"{tmp_path}/.git/abs.jpg"
    paths = ["a.jpg", f"{tmp_path}/in/./a.jpg", "hash", "../up.jpg", f"file://{outside}", "t.tar"]
    paths += ["no/x.jpg", "missing.jpg", "pipe.jpg", "drive/b.jpg", "C:\\c.jpg"]
    paths += ["https://me:secret@localhost/d.jpg"]
    text = "path,n\n" + "".join(f"{path},{n}\n" for n, path in enumerate(paths))
    scan = Scan(write(tmp_path, {"in/m.csv": text.encode()}) / "in/m.csv", exclude=["no"])
    assert scan.read() == {
        "a.jpg": b"in/a.jpg",
        "hash": b"in/hash",
        "../up.jpg": b"up.jpg",
        outside: b".git/abs.jpg",
    }
    assert scan.metadata["a.jpg"] == {"n": 0}
    assert address(scan.root, b"../up.jpg") == f"{tmp_path}/up.jpg"
    assert set(scan.having("skipped")) == {"a~2.jpg", "t.tar", "no/x.jpg"}
    failed = {"missing.jpg", "pipe.jpg", "C:\\c.jpg", "https://localhost/d.jpg"}
    assert set(scan.having("failed")) == failed
    assert list(scan.listing.unreachable) == [b"drive/b.jpg"]


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_TEXT_BYTES"])
def test_limits(scan, monkeypatch, limit):
    monkeypatch.setattr(file_list, limit, 1)
    with pytest.raises(MngsError, match="split it"):
        scan(CLEAN)
