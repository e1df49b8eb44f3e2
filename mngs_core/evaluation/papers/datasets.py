"""Loading the papers' data sets from the catalogue, in the forms in which they are published."""

import glob
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mngs_core import s3
from mngs_core.catalog import Catalog
from mngs_core.errors import ImageError, MngsError
from mngs_core.images import sources
from mngs_core.images.decode import decode
from mngs_core.images.sources.entries import CONTAINER, FAILED, IMAGE

TITLES = {
    "caltech256": "Caltech-256",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "coil20": "COIL-20",
    "pie": "PIE",
    "orl": "ORL",
    "handwritten": "Digits",
}
_CIFAR = "the binary version from https://www.cs.toronto.edu/~kriz/cifar.html"
_CAI = "from https://github.com/DUTers11717015/SDGNMF"
_ORIGINS = {
    "caltech256": "256_ObjectCategories.tar from CaltechDATA (https://data.caltech.edu)",
    "cifar10": _CIFAR,
    "cifar100": _CIFAR,
    "coil20": f"COIL20.mat {_CAI}",
    "pie": f"PIE_pose27.mat {_CAI}",
    "orl": f"ORL_32.mat {_CAI}",
    "handwritten": "handwritten.mat from https://github.com/nishantrai18/MultiViewNMF",
}
# Caltech-256 numbers its folders: 224.touring-bike.
_NUMBER = re.compile(r"^\d+\.")


@dataclass(frozen=True)
class Photos:
    """A data set's images, listed and not yet read."""

    labels: np.ndarray
    """Each image's class: the name of its folder."""
    parts: tuple[tuple[str, pa.Table], ...]
    """Each source's root and images, in the order of `labels`."""
    unreadable: tuple[str, ...]

    def pixels(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield these images' rows and pixels, in the order that reads an archive in one pass."""
        first = 0
        for root, entries in self.parts:
            own = rows[(first <= rows) & (rows < first + len(entries))]
            wanted = entries.take(own - first).append_column("row", pa.array(own))
            wanted = wanted.sort_by([("container", "ascending"), ("position", "ascending")])
            for entry, data in zip(wanted.to_pylist(), sources.read(root, wanted), strict=True):
                try:
                    if isinstance(data, Exception):
                        raise data
                    yield entry["row"], decode(data).pixels
                except (ImageError, OSError) as error:
                    raise MngsError(f"{sources.address(root, entry['path'])}: {error}") from None
            first += len(entries)


def absence(catalog: Catalog, name: str) -> str | None:
    """Say where to get a missing data set and where to put it; None if it is there."""
    advice = f"{TITLES[name]} is missing: get {_ORIGINS[name]}, and"
    if name not in catalog.datasets:
        return f"{advice} add `{name}: {{sources: PATH}}` under `datasets:` in {catalog.path}"
    place = "at" if ".mat" in _ORIGINS[name] else "in"
    for source in catalog.datasets[name].sources:
        if not (s3.is_s3(source) or os.path.exists(source) or glob.glob(source, recursive=True)):
            return f"{advice} put it {place} {source}"
    return None


def list_photos(catalog: Catalog, name: str) -> Photos:
    """List folders of classes, archives of them, or CIFAR's binary batches."""
    dataset = catalog.dataset(name)
    parts, labels, unreadable = [], [], []
    for source in dataset.sources:
        root, entries = _entries(source, dataset.exclude)
        status = np.array(entries["status"].to_pylist(), str)
        failed = entries.filter(status == FAILED).to_pylist()
        unreadable += [f"{os.fsdecode(row['path'])} ({row['reason']})" for row in failed]
        paths = entries["path"].to_pylist()
        folders = np.array([os.fsdecode(path.rpartition(b"/")[0]) for path in paths], str)
        kept = (status == IMAGE) & (folders != "")
        parts.append((root, entries.filter(kept)))
        labels += [class_name(folder.rpartition("/")[2]) for folder in folders[kept]]
    if not labels:
        cause = f"; cannot read {unreadable[0]}" if unreadable else ""
        raise MngsError(
            f"{name}: {', '.join(dataset.sources)} holds no images in folders of classes, "
            f"and no batches of CIFAR's binary version{cause}"
        )
    return Photos(np.array(labels), tuple(parts), tuple(unreadable))


def class_name(folder: str) -> str:
    """Return the class that a folder's name stands for."""
    return _NUMBER.sub("", folder).lower()


def load_matrices(
    catalog: Catalog, name: str, keys: Sequence[str]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Load these matrices of a MATLAB file, a row for each sample, and its labels ``gnd``."""
    from scipy.io import loadmat

    source = catalog.dataset(name).sources[0]
    root, entries = _entries(source, ())
    data = next(sources.read(root, entries), None)
    try:
        if not isinstance(data, bytes):
            raise ValueError(data or "no such file")
        content = loadmat(io.BytesIO(data))
    except Exception as error:  # SciPy's reader fails in many ways
        raise MngsError(f"{name}: cannot read {source} as a MATLAB file: {error}") from None
    if lacking := [key for key in (*keys, "gnd") if key not in content]:
        raise MngsError(f"{name}: {source} has no matrix {lacking[0]!r}")
    labels, matrices = content["gnd"].ravel(), [content[key].astype(np.float64) for key in keys]
    if any(len(matrix) != len(labels) or not (matrix >= 0).all() for matrix in matrices):
        raise MngsError(f"{name}: {source} must have one nonnegative row for each label")
    return matrices, labels


def load_aligned(catalog: Catalog, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Load square grey images (n, side, side) from 0 to 1, and their labels."""
    (rows,), labels = load_matrices(catalog, name, ["fea"])
    side = round(rows.shape[1] ** 0.5)
    if side * side != rows.shape[1]:
        raise MngsError(f"{name}: rows of {rows.shape[1]} values are not square images")
    # MATLAB flattens an image by columns.
    return rows.reshape(-1, side, side).mT / (rows.max() or 1), labels


def _entries(source: str, exclude: Sequence[str]) -> tuple[str, pa.Table]:
    try:
        listing = sources.list_source(source, exclude=exclude)
    except FileNotFoundError:
        raise MngsError(f"{source} does not exist") from None
    for path, reason in listing.unreachable.items():
        raise MngsError(f"cannot list {sources.address(listing.root, path)}: {reason}")
    is_container = np.array(listing.entries["status"].to_pylist(), str) == CONTAINER
    inside = [
        sources.expand(listing.root, container, exclude=exclude)
        for container in listing.entries.filter(is_container).to_pylist()
    ]
    return listing.root, pa.concat_tables([listing.entries.filter(~is_container), *inside])
