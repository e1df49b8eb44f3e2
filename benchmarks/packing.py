"""What quantizing the stored features costs in precision.

    python -m benchmarks.packing FOLDER... [--semantic DIR]

Each FOLDER holds a data set as <class>/<file>. Where DIR has a `semantic` index of the same name,
its vectors teach `light` on half of the images. The other half are the queries, each left out of
its own hits, and ranked exactly by `fused`.
"""

import argparse
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import numpy as np

from benchmarks.measure import show_table
from benchmarks.photos import find_photos
from mngs_core import Index
from mngs_core.encoding.features import FeatureExtractor, classic_view, model_view, packing_for
from mngs_core.encoding.light import fill_light, student_columns
from mngs_core.images.decode import decode
from mngs_core.models.mngs import kernel
from mngs_core.models.mngs.fusion import fit_fusion
from mngs_core.pipeline.fit.view_weights import view_weights
from mngs_core.settings import LIGHT, PRESETS, STUDENT, Settings
from mngs_core.store.manifest import View
from mngs_core.views.learned import presets
from mngs_core.views.learned.distillation import distil

MAX_IMAGES, HITS = 3400, 10
CLASSIC = tuple(classic_view(name, root=True) for name in PRESETS["classic"])
DEFAULT = (*CLASSIC, model_view(LIGHT, presets.DINOV2), model_view(STUDENT, presets.MOBILENET))


def best_hits(features: np.ndarray, views: tuple[View, ...]) -> np.ndarray:
    """Return the hits of every second image."""
    rows, widths = features.astype(np.float32), tuple(view.width for view in views)
    weights = view_weights(views, Settings(views=tuple(view.name for view in views)))
    fusion = fit_fusion(rows, widths, kernel.fit_kernel(rows, widths, 0).bandwidths, weights)
    scores = fusion.scores(rows[1::2], rows)
    np.fill_diagonal(scores[:, 1::2], -np.inf)
    return np.argpartition(-scores, HITS, axis=1)[:, :HITS]


def compare(folder: Path, semantic: Path | None) -> Iterator[list[str]]:
    paths = find_photos([folder.resolve()])
    paths = paths[:: len(paths) // MAX_IMAGES + 1]
    labels, views = np.array([path.parent.name for path in paths]), DEFAULT if semantic else CLASSIC
    extractor = FeatureExtractor(views, root=True)
    batches = batched((decode(path.read_bytes()) for path in paths), 32, strict=False)
    features = np.vstack([extractor.describe(images, views) for images in batches])
    for own in dict.fromkeys((CLASSIC, views)):
        packings, hits = [packing_for(own, exact=exact) for exact in (True, False)], []
        for packing in packings:
            rows = packing.round(features[:, : packing.width])
            if semantic and own == DEFAULT:
                teacher = Index.open(semantic)
                targets = np.array([teacher.describe(path)["dinov2"] for path in paths[::2]])
                fill_light(rows, own, distil(rows[::2, student_columns(own)], targets))
            hits.append(best_hits(packing.round(rows), own))
        yield [
            f"`{folder.name}`",
            "`classic`" if own == CLASSIC else "`light`",
            *(f"{(labels[found] == labels[1::2, None]).mean():.4f}" for found in hits),
            f"{(hits[0][:, :, None] == hits[1][:, None]).any(axis=2).mean():.3f}",
            " to ".join(f"{packing.size:,}" for packing in packings),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--semantic", type=Path)
    given = parser.parse_args()

    def rows() -> Iterator[list[str]]:
        for folder in given.folders:
            index = given.semantic and given.semantic / folder.name
            yield from compare(folder, index if index and any(index.glob("versions/*")) else None)

    show_table(("data set", "views", "float16", "quantized", "same hits", "bytes a row"), rows())


if __name__ == "__main__":
    main()
