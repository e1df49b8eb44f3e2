import io

import numpy as np
import pytest
from PIL import Image

from mngs_core.images.sources.archives import cifar
from tests.images.sources.trees import Scan, tar_bytes, write

PIXELS = np.random.default_rng(0).integers(0, 256, (300, 32, 32, 3), dtype=np.uint8)


def batch(labels):
    planes = (image.transpose(2, 0, 1).tobytes() for image in PIXELS)
    return b"".join(bytes(label) + data for label, data in zip(labels, planes, strict=False))


@pytest.mark.parametrize("archive", [None, "cifar-10-binary.tar.gz", "plain.tar"])
def test_cifar_10(tmp_path, archive):
    files = {
        "cifar-10-batches-bin/data_batch_1.bin": batch([[i % 10] for i in range(300)]),
        "cifar-10-batches-bin/batches.meta.txt": b"airplane\n",
        "cifar-10-batches-bin/test_batch.bin": batch([[9]]),
    }
    if archive:
        files = {archive: tar_bytes(files, "w:gz" if archive.endswith("gz") else "w")}
    scan = Scan(write(tmp_path, files))
    prefix = f"{archive}/" * bool(archive) + "cifar-10-batches-bin"
    assert len(scan.images) == 301
    assert scan.metadata[f"{prefix}/data_batch_1.bin/cat/293.png"] == {"label": "cat"}
    assert scan.metadata[f"{prefix}/test_batch.bin/truck/0.png"] == {"label": "truck"}
    for path, data in scan.read().items():
        number = int(path.rpartition("/")[2].removesuffix(".png"))
        assert np.array_equal(Image.open(io.BytesIO(data)), PIXELS[number])
        assert len(data) == scan.rows[path]["size"]


def test_cifar_100(tmp_path):
    data = tar_bytes({"cifar-100-binary/test.bin": batch([[4, 0], [11, 19], [13, 99]])}, "w:gz")
    scan = Scan(write(tmp_path, {"c.tar.gz": data}))
    assert [scan.metadata[path] for path in scan.read()] == [
        {"label": "apple", "coarse_label": "fruit_and_vegetables"},
        {"label": "cattle", "coarse_label": "large_omnivores_and_herbivores"},
        {"label": "worm", "coarse_label": "non-insect_invertebrates"},
    ]
    assert np.array_equal(Image.open(io.BytesIO([*scan.read().values()][2])), PIXELS[2])
    assert (len(cifar.TEN), len(cifar.COARSE), len(set(cifar.FINE))) == (10, 20, 100)
    assert sorted(cifar.FINE) == cifar.FINE


def test_cut_batches_and_namesakes(tmp_path):
    tokens = bytes(range(256)) * 400
    files = {"test_batch.bin": batch([[0], [1]])[:-1], "train.bin": tokens}
    scan = Scan(write(tmp_path, files | {"t.tar": tar_bytes({"train.bin": tokens, "a.jpg": b""})}))
    assert scan.images == {"test_batch.bin/airplane/0.png", "t.tar/a.jpg"}
    assert list(scan.having("failed")) == ["test_batch.bin"]
    assert set(scan.having("skipped")) == {"train.bin", "t.tar/train.bin"}
