"""Colour that is signalled by code points (CICP, ITU-T H.273): HDR and wide gamuts, to sRGB."""

from typing import NamedTuple

import numpy as np
from PIL import Image

SRGB_PRIMARIES, LINEAR, SRGB_TRANSFER, PQ, HLG = 1, 8, 13, 16, 18

# The luminance of white paper in HDR (ITU-R BT.2408), and the peak of HLG's reference display.
_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000
# Light up to this share of white is kept as it is; all above is rolled off into the remainder.
_KNEE = 0.8
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
# From linear light in other primaries to linear sRGB.
_TO_SRGB = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # 2020
    12: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}


class Cicp(NamedTuple):
    primaries: int
    transfer: int

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)


def choose_profile(icc: bytes | None, cicp: Cicp | None) -> bytes | Cicp | None:
    """Return what describes the colours. An ICC profile comes first, but it cannot express HDR."""
    if cicp is None or (icc and not cicp.is_hdr):
        return icc
    matters = cicp.is_hdr or cicp.transfer == LINEAR or cicp.primaries in _TO_SRGB
    return cicp if matters else None


def to_srgb(image: Image.Image, cicp: Cicp) -> Image.Image:
    """Convert an 8-bit RGB image, tone mapping it if it is HDR."""
    light = _linear_light(np.arange(256, dtype=np.float32) / 255, cicp.transfer)[np.asarray(image)]
    if cicp.transfer == HLG:  # from scene light to display light
        light *= (light @ _BT2020_LUMA)[..., None] ** 0.2 * (_HLG_PEAK_NITS / _WHITE_NITS)
    if cicp.primaries in _TO_SRGB:
        light = np.maximum(light @ np.array(_TO_SRGB[cicp.primaries], np.float32).T, 0)
    if cicp.is_hdr:
        # All three channels shrink alike, so highlights keep their hue.
        peak = np.maximum(light.max(axis=2, keepdims=True), _KNEE)
        excess = (peak - _KNEE) / (1 - _KNEE)
        light *= (_KNEE + (1 - _KNEE) * excess / (1 + excess)) / peak
    coded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray(np.rint(255 * coded.clip(0, 1)).astype(np.uint8))


def _linear_light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Undo a transfer function. The constants are those of ITU-R BT.2100 and of sRGB."""
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        return ratio ** (1 / 0.1593017578125) * (10_000 / _WHITE_NITS)
    if transfer == HLG:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, upper)
    if transfer == LINEAR:
        return signal
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
