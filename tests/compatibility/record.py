"""Write small indexes with a released mngs, and pack them with that release's answers.

Run it once for each release, from this checkout, with the release's code first on the path:

    PYTHONPATH=RELEASE:RELEASE/flows python -P tests/compatibility/record.py

The archive holds generated images, the indexes and `answers.json`. Never write an existing one
again with later code: it stands for the indexes that users have on their disks.
"""

import contextlib
import hashlib
import io
import json
import os
import runpy
import shlex
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import mngs_core
from mngs_app import cli

HERE = Path(__file__).resolve().parent
INDEXES = {
    "classic": "--views classic",
    "paper": "--views color96 --paper",
    "lrntf": "--views color96 --model lrntf",
    "vectors": "--views color96,vectors:own.npz --weights color96=3",
}
VERSIONS = range(1, 7)
RANKINGS = ("manifold", "fused", "cluster", "paper")
FILTERS = ("folder = kind1", "species = cat and not format = png", "width > 96 or cluster = 0")
QUESTIONS = [
    "versions",
    "verify",
    "files",
    *(f"diff {version - 1} {version}" for version in VERSIONS[1:]),
    *(f"clusters --version {version}" for version in VERSIONS),
    *(f"search query.jpg --ranking fused --version {version}" for version in VERSIONS),
    *(f"search query.jpg known.jpg --ranking {ranking}" for ranking in RANKINGS),
    *(f"search query.jpg --ranking fused --where '{where}'" for where in FILTERS),
    "search query.jpg --like known.jpg --ranking fused --weights color=2 --exact",
]
# The release has a `tests` package of its own, so this checkout's file is loaded by its path.
photo_bytes = runpy.run_path(str(HERE.parent / "photos.py"))["photo_bytes"]


def run(command, index):
    """Run a command in this process, and return its lines of JSON."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = cli.run([*shlex.split(command), "--index", index, "--json"])
    assert status == 0, command
    return [json.loads(line) for line in output.getvalue().splitlines()]


def answers(name):
    """Ask an index in the current folder every question."""
    questions = [*QUESTIONS, *["search query.npy --ranking fused"] * (name == "vectors")]
    found = {question: run(question, name) for question in questions}
    index = mngs_core.Index.open(name)
    mngs_core.export(index, "export.npz", vectors="codes")
    with np.load("export.npz") as exported:
        rows = zip(*(exported[key] for key in ("paths", "ids", "clusters", "vectors")), strict=True)
        found["images"] = {
            str(path): {
                "cluster": int(cluster),
                "code": code.astype(float).round(5).tolist(),
                "thumbnail": hashlib.sha256(index.thumbnail(str(id))).hexdigest()[:16],
            }
            for path, id, cluster, code in rows
        }
    os.remove("export.npz")
    return found


def write(path, data, day=0):
    """Give the file a time in whole seconds, which an archive keeps."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)
    os.utime(path, (1_700_000_000 + day * 86_400,) * 2)


def write_sources():
    for number in range(24):
        write(f"photos/kind{number % 3}/{number}.jpg", photo_bytes(number, number % 3))
    write("photos/kind0/wide.png", photo_bytes(24, 0, size=(100, 30), format="PNG"))
    write("photos/kind1/copy.jpg", photo_bytes(1, 1))
    write("photos/broken.jpg", b"not an image")
    write("photos/notes.txt", b"not an image either")
    with tarfile.open(fileobj=(shard := io.BytesIO()), mode="w") as archive:
        for number, species in enumerate(("cat", "dog", "cat")):
            label = json.dumps({"species": species}).encode()
            for ending, data in ("jpg", photo_bytes(30 + number, number)), ("json", label):
                member = tarfile.TarInfo(f"{number}.{ending}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    write("photos/shard.tar", shard.getvalue())
    write("query.jpg", photo_bytes(99, 2))
    write("known.jpg", photo_bytes(4, 1))


def write_vectors():
    """Give a vector to every file that is or will be indexed."""
    paths = [f"kind{number % 3}/{number}.jpg" for number in range(48)]
    paths += ["kind0/wide.png", *(f"shard.tar/{number}.jpg" for number in range(3))]
    vectors = np.random.default_rng(0).normal(size=(len(paths), 8))
    same_bytes = {"kind1/copy.jpg": 1, "kind2/moved.jpg": 2}
    vectors = np.vstack([vectors, vectors[list(same_bytes.values())]])
    np.savez("own.npz", paths=[*paths, *same_bytes], vectors=vectors)
    np.save("query.npy", vectors[5] + vectors[8])


def write_history():
    """Publish a build, an addition, mixed changes, a rollback, the same changes, and a removal."""

    def on_each(command):
        for name in INDEXES:
            run(command, name)

    for name, options in INDEXES.items():
        run(f"index photos --clusters 3 {options}", name)
    write("photos/kind1/40.jpg", photo_bytes(40, 1), day=1)
    on_each("index")
    write("photos/kind0/3.jpg", photo_bytes(41, 0), day=2)
    os.rename("photos/kind2/2.jpg", "photos/kind2/moved.jpg")
    os.remove("photos/kind0/6.jpg")
    on_each("index")
    on_each("rollback 2")
    on_each("index")
    os.remove("photos/kind0/9.jpg")
    on_each("index")


def pack(target):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(target, "x:xz") as archive:
        for name in sorted(os.listdir()):
            archive.add(name, filter=anonymous)


def main():
    with tempfile.TemporaryDirectory(prefix="mngs-release-") as folder, contextlib.chdir(folder):
        write_sources()
        write_vectors()
        write_history()
        recorded = {"folder": os.getcwd(), **{name: answers(name) for name in INDEXES}}
        Path("answers.json").write_text(json.dumps(recorded))
        pack(HERE / f"release-{mngs_core.__version__}.tar.xz")


if __name__ == "__main__":
    main()
