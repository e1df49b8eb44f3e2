"""The shortcut against the exact eq. 30 and 32, on images that the model has not seen.

    python -m benchmarks.shortcut FOLDER...

Each FOLDER holds images as <group>/<file>. Of at most 14,000, 70% are fitted and 30% held out.
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.defaults import WIDTHS, load, show_columns
from benchmarks.measure import timed
from mngs_core.models.mngs.approx_projection import find_approx_projection
from mngs_core.models.mngs.estimator import MNGS
from mngs_core.pipeline.execution.block_matrix import block_bounds


def measure(folder: Path) -> dict[str, str]:
    X = np.random.default_rng(0).permutation(np.sqrt(load(folder, 14_000)[0]))
    fitted, new = np.split(X, [len(X) * 7 // 10])
    borders = np.cumsum(WIDTHS)[:-1]
    model = MNGS(random_state=0).fit(np.hsplit(fitted, borders))

    def components(codes: np.ndarray) -> np.ndarray:
        return model.mixture_.assign(codes)[0]

    blocks = np.split(fitted, block_bounds(len(fitted))[1:-1])
    found = find_approx_projection(
        model.kernel_, blocks, model.factors_.projection, model.codes_, components
    )
    if found is None:
        raise SystemExit(f"{folder}: no shortcut passes its check, so an index would take none")
    shortcut, checked = found
    with threadpool_limits(1):
        slow, exact = timed(lambda: model.transform(np.hsplit(new, borders)))
        fast, short = timed(lambda: shortcut.encode(model.kernel_, new, model.factors_.projection))
    right, given = components(exact), components(short)
    clusters = model.cluster_of_
    return {
        "same component, in the fit's own check": f"{checked:.1%}",
        "same component, held out": f"{np.mean(right == given):.1%}",
        "same cluster, held out": f"{np.mean(clusters[right] == clusters[given]):.1%}",
        "speed": f"{slow / fast:.1f}x",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    folders = parser.parse_args().folders
    show_columns("shortcut", folders, [measure(folder) for folder in folders])
