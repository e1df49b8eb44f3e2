"""Indexing with a learned view against a stock transformers loop in float32, on the same cores.

    python -m benchmarks.learned FOLDER [--images N] [--views semantic|semantic-fast|text]

Each side is a fresh process, timed whole, after a small run that downloads and compiles. The
loop only computes vectors; mngs also computes the classic views, fits and publishes an index.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mngs_core import Index
from mngs_core.search.describer import binding_of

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
wall, cpu = time.perf_counter(), time.process_time()
with torch.inference_mode():
    for start in range(0, len(paths), 8):
        pictures = [Image.open(path).convert("RGB") for path in paths[start : start + 8]]
        rows.append(embed(**processor(images=pictures, return_tensors="pt")).pooler_output.clone())
print(time.perf_counter() - wall, time.process_time() - cpu)
numpy.save(output, torch.nn.functional.normalize(torch.cat(rows)).numpy())
"""
MNGS = "import sys, mngs_core; mngs_core.build_index(*sys.argv[1:3], views=sys.argv[3])"


def run(script: str, *arguments: object) -> tuple[float, float, str]:
    """Wall seconds, processor seconds with those of its workers, and what it printed."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    output = subprocess.check_output(command, text=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, sum(after[:2]) - sum(before[:2]), output


def copy_sample(folder: Path, count: int, target: Path) -> Path:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".png"))
    if not paths:
        sys.exit(f"no JPEG or PNG images in {folder}")
    target.mkdir()
    for number in np.random.default_rng(0).permutation(len(paths))[:count]:
        shutil.copy(paths[number], target / f"{number:08}{paths[number].suffix}")
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument(
        "--views", default="semantic", choices=("semantic", "semantic-fast", "text")
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run(MNGS, copy_sample(options.folder, 4, scratch / "few"), scratch / "warm", options.views)
        images = copy_sample(options.folder, options.images, scratch / "images")
        ours = run(MNGS, images, scratch / "index", options.views)
        index = Index.open(scratch / "index")
        view = index.manifest.views[-1]
        model, side = binding_of(view).model, binding_of(view).recipe.size[0]
        stock = run(STOCK, images, scratch / "stock.npy", model, side)
        files = np.argsort(index.paths())
        vectors = index.collection.features(index.collection.rows_of_files[files])[:, -view.width :]
        cosines = np.vecdot(vectors.astype(np.float32), np.load(scratch / "stock.npy"))

    loop = tuple(map(float, stock[2].split()))
    print(f"{len(cosines)} images, {model} at {side} pixels")
    print(f"{'':28} {'seconds':>8} {'of CPU':>8} {'mngs is':>8} {'by CPU':>8}")
    sides = {
        "mngs, whole process": ours,
        "transformers, whole process": stock,
        "its loop alone": loop,
    }
    for label, (wall, cpu, *_) in sides.items():
        print(f"{label:28} {wall:8.1f} {cpu:8.1f} {wall / ours[0]:7.2f}x {cpu / ours[1]:7.2f}x")
    print(
        f"cosine to its vectors: mean {cosines.mean():.4f}, least {cosines.min():.4f}; "
        f"{np.mean(cosines >= 0.99):.1%} reach 0.99"
    )


if __name__ == "__main__":
    main()
