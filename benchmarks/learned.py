"""Indexing with a learned view against a stock transformers loop in float32, on the same cores.

    python -m benchmarks.learned PHOTOS... [--images N] [--views PRESET...]

The whole `mngs index` process (start-up, classic views, fit, publishing) is set against the loop
alone, which has its model loaded and only computes vectors, at the same input size. The first run
with a model also compiles it for the machine: that is timed on four images, after the download.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import mngs, run_measured, show_table
from benchmarks.photos import find_photos
from mngs_core import Index
from mngs_core.encoding.features import spec_of
from mngs_core.settings import LEARNED_PRESETS, model_of
from mngs_core.views.learned.hub import locate
from mngs_core.views.learned.presets import TRANSFORMERS

STOCK = """
import sys, time, numpy, torch
from pathlib import Path
from PIL import Image
from transformers import AutoModel
from transformers.models.auto.image_processing_auto import AutoImageProcessor

folder, output, name, side = sys.argv[1:]
sizes = {}
if side == "112":
    sizes = {"size": {"shortest_edge": 128}, "crop_size": {"height": 112, "width": 112}}
processor = AutoImageProcessor.from_pretrained(name, **sizes)
model = AutoModel.from_pretrained(name, dtype=torch.float32)
embed = getattr(model, "get_image_features", model)
paths, rows = sorted(Path(folder).iterdir()), []
started = time.perf_counter()
with torch.inference_mode():
    for start in range(0, len(paths), 8):
        pictures = [Image.open(path).convert("RGB") for path in paths[start : start + 8]]
        rows.append(embed(**processor(images=pictures, return_tensors="pt")).pooler_output.clone())
print(time.perf_counter() - started)
numpy.save(output, torch.nn.functional.normalize(torch.cat(rows)).numpy())
"""
PRESETS = ("semantic", "semantic-fast", "text")
HEADER = (
    *("views", "first run, s", "mngs index, s", "its extraction, s", "stock loop, s"),
    *("speed-up", "mean cosine", "least cosine"),
)


def copy_sample(paths: list[Path], count: int, target: Path) -> Path:
    target.mkdir()
    for number in np.random.default_rng(0).permutation(len(paths))[:count]:
        shutil.copy(paths[number], target / f"{number:08}{paths[number].suffix}")
    return target


def compare(preset: str, few: Path, images: Path, scratch: Path) -> list[str]:
    model, _ = model_of(LEARNED_PRESETS[preset][-1])
    locate(model, TRANSFORMERS[model].revision)
    first = mngs("index", few, "--index", scratch / "few", "--views", preset)
    ours = mngs("index", images, "--index", scratch / "index", "--views", preset, "--json")
    index = Index.open(scratch / "index")
    view, exact = index.manifest.views[-1], scratch / "stock.npy"
    side = spec_of(view).preprocessing.size[0]
    loop = float(run_measured([sys.executable, "-c", STOCK, images, exact, model, side]).stdout)
    rows = index.collection.rows_of_files[np.argsort(index.paths())]
    vectors = index.collection.features(rows)[:, -view.width :].astype(np.float32)
    cosines = np.vecdot(vectors, np.load(exact))
    seconds = (first.seconds, ours.seconds, ours.json["seconds"]["extract"], loop)
    return [
        preset,
        *(f"{one:.1f}" for one in seconds),
        f"{loop / ours.seconds:.1f}x",
        f"{cosines.mean():.4f}",
        f"{cosines.min():.4f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, nargs="+", help="folders to draw a seeded sample from")
    parser.add_argument("--images", type=int, default=500)
    parser.add_argument(
        "--views", nargs="+", default=["semantic", "semantic-fast"], choices=PRESETS
    )
    options = parser.parse_args()
    if not (paths := find_photos(options.photos)):
        sys.exit("these folders hold no JPEG or PNG images")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["MNGS_CACHE"] = str(scratch / "cache")
        few = copy_sample(paths, 4, scratch / "few")
        images = copy_sample(paths, options.images, scratch / "images")
        print(f"{min(options.images, len(paths)):,} images\n")
        show_table(HEADER, (compare(one, few, images, scratch / one) for one in options.views))


if __name__ == "__main__":
    main()
