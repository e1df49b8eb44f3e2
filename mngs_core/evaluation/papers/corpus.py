"""The MNGS paper's samples (section 5.1): drawn for each seed, and described once."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from mngs_core import views
from mngs_core.errors import MngsError
from mngs_core.evaluation.papers.datasets import TITLES, class_name, list_photos
from mngs_core.evaluation.papers.study import ExperimentContext
from mngs_core.models.baselines.kl_gmm import describe_colours
from mngs_core.settings import PRESETS

QUERIES_PER_CLASS = 10
_BATCH = 64


@dataclass(frozen=True)
class Protocol:
    """A data set's sizes, and the parameters that the paper settles on."""

    n_images: int
    n_classes: int
    classes: tuple[str, ...]
    rank: int
    gaussians: int


PROTOCOLS = {
    "caltech256": Protocol(415, 4, ("fried-egg", "touring-bike", "tweezer", "watermelon"), 64, 6),
    "cifar10": Protocol(541, 10, (), 32, 12),
    "cifar100": Protocol(400, 4, ("beetle", "bicycle", "chair", "mountain"), 64, 6),
}


def _preset(name: str) -> Callable[[np.ndarray], list[np.ndarray]]:
    cuts = np.cumsum(views.widths(PRESETS[name]))[:-1]
    return lambda pixels: np.split(views.describe(pixels, PRESETS[name], root=False), cuts, axis=1)


_DESCRIBERS = {
    "classic": _preset("classic"),
    "compact": _preset("compact"),
    "colours": lambda pixels: [describe_colours(pixels)],
}


@dataclass(frozen=True)
class Corpus:
    """Every image that some seed drew."""

    labels: np.ndarray
    n_classes: int
    draws: list[tuple[np.ndarray, np.ndarray]]
    """For each seed, the rows of the collection and those of the queries."""
    views: dict[str, list[np.ndarray]]
    """By "classic", "compact", and "colours" for KL-GMM."""
    seconds: dict[str, float]
    """The CPU time to read, decode and describe one image in each of those ways."""
    note: str


def corpus_of(study: ExperimentContext, name: str) -> Corpus:
    """Return the data set's corpus, built on first use."""
    return study.once(("corpus", name), lambda: _build(study, name))


def choose_classes(labels: np.ndarray, protocol: Protocol, given: Sequence[str] = ()) -> list[str]:
    """Return the catalogue's classes, else the paper's that exist, filled up by name."""
    present = sorted(set(labels.tolist()))
    if given:
        return list(dict.fromkeys(class_name(name) for name in given))
    return sorted(
        sorted(present, key=lambda name: name not in protocol.classes)[: protocol.n_classes]
    )


def draw(
    labels: np.ndarray, classes: Sequence[str], n_images: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw up to `n_images` rows of these classes, and ten further queries of each."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(labels, classes)))
    queries = np.hstack([shuffled[labels[shuffled] == c][:QUERIES_PER_CLASS] for c in classes])
    return shuffled[~np.isin(shuffled, queries)][:n_images], queries


def _build(study: ExperimentContext, name: str) -> Corpus:
    protocol, photos = PROTOCOLS[name], list_photos(study.catalog, name)
    classes = choose_classes(photos.labels, protocol, study.catalog.dataset(name).classes)
    counts = Counter(photos.labels.tolist())
    if len(classes) < 2:
        raise MngsError(f"{name}: retrieval needs two classes or more, not only {classes[0]!r}")
    if scarce := [label for label in classes if counts[label] < 2 * QUERIES_PER_CLASS]:
        raise MngsError(
            f"{name}: class {scarce[0]!r} has {counts[scarce[0]]} images, "
            f"and needs {2 * QUERIES_PER_CLASS} or more"
        )
    draws = [draw(photos.labels, classes, protocol.n_images, seed) for seed in range(study.seeds)]
    rows = np.unique(np.hstack([part for pair in draws for part in pair]))
    described, seconds = _describe(photos.pixels(rows), len(rows))

    note = (
        f"{TITLES[name]}: each seed draws {len(draws[0][0])} images (the paper: "
        f"{protocol.n_images}) and {len(draws[0][1])} other queries, from "
        f"{sum(counts[label] for label in classes):,} of {', '.join(classes)}."
    )
    if protocol.classes and set(classes) != set(protocol.classes):
        note += f" These are not the paper's classes ({', '.join(protocol.classes)})."
    if photos.unreadable:
        note += f" Unreadable files: {len(photos.unreadable)}, such as {photos.unreadable[0]}."
    places = [
        (np.searchsorted(rows, images), np.searchsorted(rows, asked)) for images, asked in draws
    ]
    return Corpus(photos.labels[rows], len(classes), places, described, seconds, note)


def _describe(
    images: Iterator[tuple[int, np.ndarray]], count: int
) -> tuple[dict[str, list[np.ndarray]], dict[str, float]]:
    """Return each kind of views, by rising row, and its CPU time for one image."""
    for describe in _DESCRIBERS.values():  # compiled before the clock starts
        describe(np.zeros((1, views.SIDE, views.SIDE, 3), np.uint8))
    order: list[int] = []
    batches: dict[str, list[list[np.ndarray]]] = {kind: [] for kind in _DESCRIBERS}
    seconds = dict.fromkeys(_DESCRIBERS, 0.0)
    while len(order) < count:
        started = time.process_time()
        rows, decoded = zip(*islice(images, _BATCH), strict=True)
        order += rows
        pixels, decoding = np.stack(decoded), time.process_time() - started
        for kind, describe in _DESCRIBERS.items():
            started = time.process_time()
            batches[kind].append(describe(pixels))
            seconds[kind] += (time.process_time() - started + decoding) / count
    by_row = np.argsort(order)
    return {
        kind: [np.vstack(view)[by_row] for view in zip(*parts, strict=True)]
        for kind, parts in batches.items()
    }, seconds
