import numpy as np
import pytest

from mngs_core._jit import jit_entry
from mngs_core.views._kernels.fft import ROW, scatter, slot, transform
from mngs_core.views._kernels.simd import LANES


@jit_entry
def _transform_matrix(strips, strip, plane):
    blocks, height = strips.shape[:2]
    width = blocks * LANES
    for block in range(blocks):
        for y in range(height):
            for at in range(ROW):
                strip[slot(y, height) + at] = strips[block, y, at]
        transform(strip, height)
        scatter(strip, height, block * LANES, plane, width)
    for block in range(height // LANES):
        transform(plane[block * width * ROW :], width)


@pytest.mark.parametrize(("height", "width"), [(8, 16), (32, 32), (64, 32), (64, 128)])
def test_strips_give_numpys_transform(height, width):
    parts = np.random.default_rng(0).standard_normal((2, height, width), np.float32)
    strips = parts.reshape(2, height, -1, LANES).transpose(2, 1, 0, 3).reshape(-1, height, ROW)
    plane = np.empty(parts.size, np.float32)
    _transform_matrix(np.ascontiguousarray(strips), np.empty(height * ROW, np.float32), plane)
    real, imag = plane.reshape(-1, width, 2, LANES).transpose(2, 0, 3, 1).reshape(parts.shape)
    np.testing.assert_allclose(real + 1j * imag, np.fft.fft2(parts[0] + 1j * parts[1]), atol=2e-4)
