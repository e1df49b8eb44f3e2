"""Choose the views' weights for an index: by default, by hand, or from labels."""

import numpy as np

from mngs_core.errors import MngsError
from mngs_core.evaluation.metrics import average_precision
from mngs_core.models.mngs.fusion import Fusion
from mngs_core.models.mngs.weights import climb, default_weights, reweigh
from mngs_core.pipeline.fit.sampling import HashSampler
from mngs_core.pipeline.state import Extracted
from mngs_core.search.labels import labels_of
from mngs_core.settings import LIGHT, STUDENT, Settings
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.files import having, with_addresses
from mngs_core.store.manifest import Segment, View
from mngs_core.store.packing import Packing
from mngs_core.store.segments import id_column
from mngs_core.views import is_learned

LABELS_PREFIX = "labels:"
GALLERY, QUERIES = 1500, 400

# Labels, then what a `SegmentReader` needs to read their features.
Labelled = tuple[np.ndarray, list[Segment], np.ndarray, Packing]


def view_weights(views: tuple[View, ...], settings: Settings) -> np.ndarray:
    """The weights before any fitting. A view that is only there for the model has none."""
    learned = [is_learned(view.name) and not settings.paper for view in views]
    names = [view.name for view in views]
    chosen = {*settings.views, *(name for name in names if is_learned(name))}
    if LIGHT in chosen:  # the student's features are stored so that it can be fitted again
        chosen.remove(STUDENT)
    shares = default_weights([name in chosen for name in names], learned)
    if not isinstance(settings.weights, dict):
        return shares
    usual = {view.name: share for view, share in zip(views, shares.tolist(), strict=True)}
    return reweigh(usual, settings.weights)


def draw_labelled(run: Extracted, sampler: HashSampler) -> Labelled | None:
    """A seeded sample of the labelled contents, if the weights are to be fitted."""
    if not isinstance(run.settings.weights, str):
        return None
    column = run.settings.weights.removeprefix(LABELS_PREFIX)
    files = having(run.tables.table(run.storage, "files"), "indexed")
    by_file, _ = labels_of(
        with_addresses(files.select(("source", "path", "metadata")), run.sources), column
    )
    ids, segments, places, packing = sampler.draw(slice(None))
    labels = np.full(len(ids), -1)
    np.maximum.at(labels, index_in(files["id"], id_column(ids)), by_file)
    # A label with a single image makes no query, so a sample must not be spent on those.
    sizes = np.bincount(labels + 1)[labels + 1]
    drawn = np.flatnonzero((labels >= 0) & (sizes > 1))
    if len(np.unique(labels[drawn])) < 2:
        raise MngsError(
            f"weights cannot be fitted to the labels ({column}): "
            "that takes two labels with two images each"
        )
    # Many small classes are sampled by class, or no two images of the sample would share one.
    firsts = labels[drawn][np.sort(np.unique(labels[drawn], return_index=True)[1])]
    drawn = drawn[np.isin(labels[drawn], firsts[: GALLERY // 10])][:GALLERY]
    return labels[drawn], segments, places[drawn], packing


def fit_weights(fusion: Fusion, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weights of high leave-one-out mAP; never lower, on this sample, than the fusion's own."""
    placed = fusion.place(features)
    queries = placed[0][:QUERIES], placed[1][:QUERIES]
    single = np.eye(len(fusion.widths), dtype=np.float32)
    scores = np.stack([fusion.placed_scores(queries, placed, view) for view in single], axis=-1)
    itself = np.arange(len(scores))
    scores[itself, itself] = -10

    def quality(weights: np.ndarray) -> float:
        order = np.argsort(scores @ -weights, axis=1)[:, :-1]
        return float(average_precision(labels[order] == labels[itself, None]).mean())

    return climb(quality, fusion.weights)
