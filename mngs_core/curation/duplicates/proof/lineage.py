"""Which of two images of the same view was made from the other."""

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.proof.overlay import Alignment, have_same_shape, stored_turn
from mngs_core.curation.duplicates.proof.prediction import Derivation
from mngs_core.curation.duplicates.proof.source_image import Codec, SourceImage


def likeliest_derivation(a: SourceImage, b: SourceImage, alignment: Alignment) -> Derivation | None:
    """Return the likelier direction between two images, if both show the same whole view."""
    turn = alignment.turn
    if turn is None or not have_same_shape(a, b, turn):
        return None
    if max(a.area, b.area) > t.MOST_PROVED_PIXELS:
        return None
    forward = Derivation(a, b, stored_turn(a, b, turn))
    backward = Derivation(b, a, stored_turn(b, a, turn.T))
    usual, unusual = sorted((forward, backward), key=lambda one: _usual_order(one.original))
    is_reversed = _is_conversion if a.area == b.area else _is_enlargement
    return unusual if is_reversed(unusual, usual) else usual


def original_of_equals(a: SourceImage, b: SourceImage) -> SourceImage | None:
    """Of two files with equal pixels, return the lossy one if the other was converted from it."""
    lossy = [one for one in (a, b) if one.codec in (Codec.JPEG, Codec.OTHER)]
    return lossy[0] if len(lossy) == 1 else None


def _usual_order(image: SourceImage) -> tuple[float, ...]:
    """Return a sort key by which an original usually comes before its copies."""
    return (
        -image.area,
        image.codec is not Codec.LOSSLESS,
        -image.frame.bit_depth,
        image.frame.format != "HEIC",  # cameras write it, and programs export from it
        image.codec is not Codec.JPEG,
        image.noise,
        -len(image.data),
    )


def _is_conversion(unusual: Derivation, usual: Derivation) -> bool:
    """Whether, of two images of one size, the seemingly better was saved from the other."""
    match usual.original.codec, usual.copy.codec:
        case Codec.JPEG, Codec.JPEG:
            # A finer JPEG that the coarser predicts holds nothing more.
            return unusual.misfit < t.EXACT_MISFIT and unusual.misfit <= usual.misfit
        case Codec.LOSSLESS, Codec.JPEG:
            # Another decoder may have rounded otherwise.
            is_rounded = usual.misfit > 0 and unusual.misfit < t.CLOSE_MISFIT
            return (is_rounded or not unusual.misfit) and unusual.is_plain
        case Codec.LOSSLESS, Codec.OTHER:
            return not unusual.misfit and unusual.is_plain
        case Codec.OTHER, Codec.JPEG:
            return usual.misfit > 0 and unusual.shows_grid
        case Codec.JPEG, Codec.OTHER | Codec.PALETTE:
            return not unusual.misfit or (unusual.misfit < t.CLOSE_MISFIT and not usual.shows_grid)
    return False


def _is_enlargement(enlarging: Derivation, reducing: Derivation) -> bool:
    """Whether the larger image was made from the smaller.

    A soft photo is nearly an enlargement of its reduced copy too, but the reduction fits better.
    """
    if not reducing.misfit or enlarging.misfit > t.ENLARGED_MISFIT:
        return False
    fits_better = enlarging.misfit < t.BETTER_FIT * reducing.misfit
    if fits_better and enlarging.misfit < t.EXACT_MISFIT:
        return True
    # Enlarging blurs, so the way back falls short of the smaller image's sharpness.
    if reducing.extra_sharpness > t.SHARPER:
        return True
    return fits_better and reducing.copy.codec is Codec.JPEG and reducing.extra_sharpness > t.SOFTER
