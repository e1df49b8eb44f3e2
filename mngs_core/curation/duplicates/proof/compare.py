"""Comparing two source files: whether they are one image, which came first, and what each holds."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.align import area_of
from mngs_core.curation.duplicates.proof import annotations
from mngs_core.curation.duplicates.proof.lineage import likeliest_derivation, original_of_equals
from mngs_core.curation.duplicates.proof.local_change import Change, find_change
from mngs_core.curation.duplicates.proof.overlay import Alignment, have_same_shape, overlaid
from mngs_core.curation.duplicates.proof.prediction import Derivation
from mngs_core.curation.duplicates.proof.source_image import Codec, SourceImage
from mngs_core.errors import ImageError, MngsError

OTHER_VIEW = "it is cropped, framed or tilted differently"
_TONE_SAMPLES = 4096


class Standing(NamedTuple):
    """What a comparison showed of one of its two images."""

    loss: str | None
    """What dropping it for the other could lose; None if provably nothing."""
    derived: bool = False
    """Whether it was made from the other."""
    marked: bool = False
    """Whether it has a watermark, a caption or a sticker that the other lacks."""
    clipped: bool = False
    """Whether its tones differ and more of them are clipped, as after an edit."""
    blurred: bool = False
    """Whether the other has the same fine detail, but much stronger."""
    curated: bool = False
    """Whether it has keywords, a rating or a title that the other lacks."""


class Comparison(NamedTuple):
    change: Change
    standings: tuple[Standing, Standing]
    is_other_exposure: bool = False
    """Whether they could be two exposures of one scene, rather than a photo and its edit."""


_DISTINCT = Comparison(Change.CONTENT, (Standing("it shows something else"),) * 2)


def compare_sources(
    first: bytes, second: bytes, *, alignment: Alignment, plain_only: bool
) -> Comparison:
    """Compare two files whose thumbnails agree. Raises only `MngsError`.

    With `plain_only`, anything but a plain copy counts as other content.
    """
    try:
        return _compare(SourceImage(first), SourceImage(second), alignment, plain_only)
    except MngsError:
        raise
    except Exception as error:  # a shortage of memory, or a codec's fault
        raise ImageError(f"the two files cannot be compared: {error!r}") from None


def _compare(a: SourceImage, b: SourceImage, alignment: Alignment, plain_only: bool) -> Comparison:
    if alignment.is_upright and _have_equal_samples(a, b):
        return Comparison(Change.NONE, _standings(a, b, (None, None), original_of_equals(a, b)))
    if a.has_hidden_planes or b.has_hidden_planes or _are_measurements(a, b):
        return _DISTINCT
    derivation = likeliest_derivation(a, b, alignment)
    if derivation and alignment.is_upright and not derivation.enlarges and derivation.is_plain:
        better = "it has more pixels" if a.area != b.area else "it is of higher quality"
        of_original, of_copy = f"{better} than the kept file", _plain_loss(derivation)
        losses = (of_original, of_copy) if derivation.original is a else (of_copy, of_original)
        return Comparison(Change.NONE, _standings(a, b, losses, derivation.original))
    return _DISTINCT if plain_only else _compare_edits(a, b, alignment, derivation)


def _have_equal_samples(a: SourceImage, b: SourceImage) -> bool:
    own, other = (
        (one.size, one.frame.orientation, one.frames, one.is_deep, one.is_cmyk) for one in (a, b)
    )
    return own == other and a.samples_digest is not None and a.samples_digest == b.samples_digest


def _are_measurements(a: SourceImage, b: SourceImage) -> bool:
    """Whether both hold deep, exact values, in which any difference may be what matters."""
    return a.size == b.size and all(one.is_deep and one.codec is Codec.LOSSLESS for one in (a, b))


def _plain_loss(derivation: Derivation) -> str | None:
    """Say what a copy whose pixels look plain may hold all the same."""
    original, copy = derivation.original, derivation.copy
    for one in (copy, original):
        if not one.is_understood:
            return f"{one.frame.format} files cannot be compared in full"
    if copy.is_deep or copy.is_cmyk:
        return "it has more bits or bands than can be compared"
    if copy.area < original.area:
        # Reduction shrinks a change until the noise of a codec that is not simulated hides it.
        is_unproved = copy.codec is Codec.OTHER and not derivation.is_repeatable
        return "its reduction and compression could hide a small change" if is_unproved else None
    are_exact = original.codec in (Codec.LOSSLESS, Codec.PALETTE) and not original.is_deep
    if are_exact and copy.codec in (Codec.LOSSLESS, original.codec):
        is_flattened = original.alpha is not None and copy.alpha is None
        is_turned = original.frame.orientation != copy.frame.orientation
        is_equal = (is_flattened or is_turned) and not derivation.excess.any()
        return None if is_equal else "some of its pixels differ slightly"
    # Where neither file says how much it has lost, only its size does.
    is_unknown = original.codec is Codec.OTHER and copy.codec in (Codec.OTHER, Codec.PALETTE)
    if is_unknown and len(copy.data) * t.CLEARLY_COARSER > len(original.data):
        return "its quality may be as high as the kept file's"
    return None


def _compare_edits(
    a: SourceImage, b: SourceImage, alignment: Alignment, derivation: Derivation | None
) -> Comparison:
    """Compare two images of which neither is a plain copy of the other."""
    is_exact = derivation is not None
    if a.area <= b.area * area_of(alignment.whole):
        own, other, shared = overlaid(a, b, alignment, is_exact=is_exact)
    else:
        other, own, shared = overlaid(b, a, alignment.reversed(), is_exact=is_exact)
    change = find_change(own, other, shared)
    if change is Change.NONE and derivation and not alignment.has_one_border:
        # Too faint to be a watermark, or only of colour; but the rest shows that it is no noise.
        change = Change.CONTENT if derivation.has_local_change else change
    if change is Change.CONTENT:
        return _DISTINCT
    blurred = _blurred(own, other) if is_exact and a.area == b.area else (False, False)
    # Beside a blurred image, the finest details pass for a mark.
    marked = (
        change is Change.MARK_ON_FIRST and not blurred[1],
        change is Change.MARK_ON_SECOND and not blurred[0],
    )
    losses = _edit_loss(a, b, alignment, marked[0]), _edit_loss(b, a, alignment, marked[1])
    original = _original_of_edit(derivation) if derivation else None
    first, second = _standings(a, b, losses, None if marked[original is b] else original)
    tones = _Tones.of(own, shared), _Tones.of(other, shared)
    standings = (
        first._replace(
            marked=marked[0], blurred=blurred[0], clipped=tones[0].are_harsher(tones[1])
        ),
        second._replace(
            marked=marked[1], blurred=blurred[1], clipped=tones[1].are_harsher(tones[0])
        ),
    )
    return Comparison(change, standings, _is_other_exposure(a, b, *tones))


def _blurred(first: Image.Image, second: Image.Image) -> tuple[bool, bool]:
    """Regress each image's fine detail on the other's. Noise and lettering leave the slope."""
    a, b = (np.asarray(one.convert("L"), np.float32) for one in (first, second))
    # Both are standardised, so that a change of contrast is not taken for one of sharpness.
    own, other = (np.diff(one[::2], 2) / (one.std() + 1) for one in (a, b))
    shared = float(np.vdot(own, other)) / t.BLURRED_GAIN
    return shared > float(np.vdot(own, own)), shared > float(np.vdot(other, other))


def _original_of_edit(derivation: Derivation) -> SourceImage | None:
    """Return the original of an enlarged, turned or partly changed copy, if the evidence tells."""
    # At equal quality, an image and its mirror image predict each other about equally well.
    is_rival = derivation.copy.noise == derivation.original.noise
    is_exact = not derivation.misfit or (derivation.misfit < t.EXACT_MISFIT and not is_rival)
    is_made = derivation.enlarges or (is_exact and derivation.is_plain)
    # What an edit has left alone shows which JPEG was saved from the other.
    is_made |= not (derivation.misfit or is_rival) and derivation.copy.codec is Codec.JPEG
    return derivation.original if is_made else None


def _edit_loss(copy: SourceImage, kept: SourceImage, alignment: Alignment, is_marked: bool) -> str:
    """Name the plainest way in which a copy differs."""
    if is_marked:
        return "it has a mark or a caption that the kept file lacks"
    if alignment.turn is None:
        return OTHER_VIEW
    if not alignment.is_upright:
        return "it is mirrored or turned"
    if not have_same_shape(copy, kept, alignment.turn):
        return "it has other proportions"
    if copy.area > kept.area:
        return "it has more pixels than the kept file"
    if kept.area > t.MOST_PROVED_PIXELS:
        return "the kept file is too large to be compared in full"
    return "it differs by more than compression explains"


def _standings(
    a: SourceImage, b: SourceImage, losses: tuple[str | None, ...], original: SourceImage | None
) -> tuple[Standing, Standing]:
    """Add what the metadata say to the `losses` of pixels."""
    first, second = (
        Standing(
            loss or annotations.lacking(other.annotations, one.annotations),
            derived=original is other,
            curated=annotations.is_more_curated(one.annotations, other.annotations),
        )
        for one, other, loss in zip((a, b), (b, a), losses, strict=True)
    )
    return first, second


class _Tones(NamedTuple):
    """The distribution of an image's values, in the part that it shares with another."""

    quantiles: np.ndarray
    mean: float
    clipped: float

    @classmethod
    def of(cls, image: Image.Image, shared: np.ndarray) -> _Tones:
        inside = np.flatnonzero(shared if shared.any() else ~shared)
        values = np.asarray(image).reshape(-1, 3)[inside[:: len(inside) // _TONE_SAMPLES | 1]]
        quantiles = np.sort(values, axis=0, kind="stable")[np.arange(1, 10, 2) * len(values) // 10]
        clipped = np.mean((values < t.CLIPPED) | (values > 255 - t.CLIPPED))
        return cls(quantiles.astype(float), float(values.mean()), float(clipped))

    def agree_with(self, other: _Tones) -> bool:
        return bool(np.abs(self.quantiles - other.quantiles).max() <= t.SAME_TONE)

    def are_harsher(self, other: _Tones) -> bool:
        is_edited = np.abs(self.quantiles - other.quantiles).mean() > t.SAME_TONE
        return bool(is_edited and self.clipped > other.clipped + t.MORE_CLIPPED)


def _is_other_exposure(a: SourceImage, b: SourceImage, own: _Tones, other: _Tones) -> bool:
    """Whether two images look like two frames from a camera, and not like a photo and its edit.

    Frames differ in their recorded settings, or much in brightness, or not at all in tone.
    """
    settings = [(one.annotations or {}).get(annotations.EXPOSURE) for one in (a, b)]
    if all(settings):
        return settings[0] != settings[1] or own.agree_with(other)
    darker, brighter = sorted((own.mean, other.mean))
    return brighter > t.BRACKET_GAIN * darker or own.agree_with(other)
