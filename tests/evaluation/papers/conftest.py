import numpy as np
import pytest
import yaml
from PIL import Image

from mngs_core.catalog import load_catalog


@pytest.fixture(scope="session")
def catalog_of():
    """Writes a catalogue into a folder, from sources or whole entries."""

    def write(folder, **entries):
        datasets = {
            name: entry if isinstance(entry, dict) else {"sources": str(entry)}
            for name, entry in entries.items()
        }
        (folder / "catalog.yaml").write_text(yaml.safe_dump({"datasets": datasets}))
        return load_catalog(folder / "catalog.yaml")

    return write


@pytest.fixture(scope="session")
def write_classes():
    """Writes a folder of JPEGs for each class: noisy copies of the class's own pattern."""

    def write(root, classes, count=20):
        rng = np.random.default_rng(0)
        for name in classes:
            (root / name).mkdir(parents=True)
            pattern = np.kron(rng.integers(200, size=(4, 4, 3)), np.ones((4, 4, 1)))
            for number in range(count):
                pixels = (pattern + rng.integers(40, size=pattern.shape)).astype(np.uint8)
                Image.fromarray(pixels).save(root / name / f"{number:04}.jpg")
        return root

    return write
