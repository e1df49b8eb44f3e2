"""Gist, with each filter's spectrum cut to a window."""

from functools import cache

import numpy as np
from scipy import fft


@cache
def _plan(count: int) -> tuple:
    f = fft.fftfreq(128)
    radius, angle = np.hypot(f[:, None], f), np.arctan2(f[:, None], f)
    windows = []
    for scale, size in enumerate((64, 64, 32, 32) if count == 8 else (128, 64, 64, 32)):
        peak = 0.3 / 1.85**scale
        indices, gains = [], []
        for j in range(count):
            turn = np.pi * j / count
            delta = (angle + turn + np.pi) % (2 * np.pi) - np.pi
            gain = np.exp(-3.5 * (radius / peak - 1) ** 2 - np.pi * count**2 / 32 * delta**2)
            k = np.arange(size) - size // 2
            ky, kx = k - round(128 * peak * np.sin(turn)), k + round(128 * peak * np.cos(turn))
            index = ky[:, None] % 128 * 128 + kx % 128
            shift = np.exp(2j * np.pi * k * (128 / size - 1) / 256) * size / 128
            indices.append(index)
            gains.append(gain.ravel()[index] * np.outer(shift, shift))
        windows.append((np.array(indices), np.array(gains, np.complex64)))
    k = fft.fftfreq(138, 1 / 138)
    return (2 ** (-(k[:, None] ** 2 + k[:70] ** 2) / 16)).astype(np.float32), windows


def describe(grey: np.ndarray, orientations: int) -> np.ndarray:
    lowpass, windows = _plan(orientations)
    out = np.empty((len(grey), 4, orientations, 4, 4), np.float32)
    for row, levels in zip(out, grey, strict=True):
        u = np.pad(np.log1p(levels.astype(np.float32)), 5, mode="symmetric")
        u -= u[0, 0]
        e = u - fft.irfft2(fft.rfft2(u) * lowpass)
        y = e / (0.2 + np.sqrt(np.abs(fft.irfft2(fft.rfft2(e * e) * lowpass))))
        spectrum = fft.fft2(y[5:-5, 5:-5]).ravel()
        for scale, (index, gain) in enumerate(windows):
            cell = index.shape[1] // 4
            energy = np.abs(fft.ifft2(spectrum[index] * gain, overwrite_x=True))
            sums = energy.reshape(-1, 4, cell, 4 * cell).sum(2).reshape(-1, 4, 4, cell).sum(3)
            row[scale] = sums.swapaxes(1, 2) / cell**2
    return out.reshape(-1, 64 * orientations)
