"""Predicting one source image from another, by the ways in which plain copies are made."""

import io
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageStat

from mngs_core.curation.duplicates import thresholds as t
from mngs_core.curation.duplicates.proof.annotations import PROFILE
from mngs_core.curation.duplicates.proof.residual import BLOCK, Residuals, misfit_of
from mngs_core.curation.duplicates.proof.source_image import Codec, SourceImage, to_jpeg, to_planes
from mngs_core.images import color

Box = tuple[int, int, int, int]
Size = tuple[int, int]
Resampler = Callable[[Image.Image, Size, tuple[float, ...]], Image.Image]

_FILTERS = Image.Resampling
_JPEG_UNIT = 2 * BLOCK


def _filtered(method: int, image: Image.Image, size: Size, box: tuple[float, ...]) -> Image.Image:
    return image.resize(size, method, box)  # type: ignore[arg-type]


def _unfiltered(method: int, image: Image.Image, size: Size, box: tuple[float, ...]) -> Image.Image:
    """Interpolate without a low-pass filter, as OpenCV and browsers do."""
    return image.transform(size, Image.Transform.EXTENT, box, method)


_RESAMPLERS: tuple[Resampler, ...] = (
    *(partial(_filtered, f) for f in (_FILTERS.BICUBIC, _FILTERS.LANCZOS, _FILTERS.BILINEAR)),
    *(partial(_filtered, f) for f in (_FILTERS.BOX, _FILTERS.HAMMING, _FILTERS.NEAREST)),
    *(partial(_unfiltered, f) for f in (_FILTERS.BILINEAR, _FILTERS.BICUBIC)),
)
_ENLARGERS = (*_RESAMPLERS[:3], _RESAMPLERS[5])
_SIMULATED = (Codec.JPEG, Codec.LOSSLESS)


class _Recipe(NamedTuple):
    image: Image.Image
    resampler: Resampler
    quality: int | None = None
    """Of a JPEG that came between the original and the copy."""


def _gives_as_webp(image: Image.Image, planes: np.ndarray) -> bool:
    """Try the qualities at which WebP loses about as much of `image` as `planes` have lost."""
    exact = to_planes(image).astype(np.float32)

    @cache
    def saved(quality: int) -> np.ndarray:
        image.save(file := io.BytesIO(), "WEBP", quality=quality)
        return to_planes(Image.open(file))

    def closeness(some: np.ndarray) -> float:
        return -float(np.mean((some - exact) ** 2))

    at = bisect(range(101), closeness(planes), key=lambda quality: closeness(saved(quality)))
    return any(np.array_equal(saved(q), planes) for q in range(max(at - 3, 0), min(at + 2, 101)))


class Derivation:
    """The hypothesis that `copy` was made from `original` by resizing and saving it.

    `turn` takes the original's stored pixels to the copy's.
    """

    def __init__(
        self, original: SourceImage, copy: SourceImage, turn: Image.Transpose | None
    ) -> None:
        self.original, self.copy, self._turn = original, copy, turn

    @property
    def enlarges(self) -> bool:
        return self.copy.area > self.original.area

    @property
    def misfit(self) -> float:
        """How badly the best recipe predicts a detailed part of the copy; 0 if it is exact."""
        return self._fit[0]

    @property
    def is_plain(self) -> bool:
        """Whether nothing but resizing and compression separates the copy from the original."""
        return (
            self.misfit < t.HOPELESS_MISFIT
            and bool(self.excess.max() <= 1)
            and self._has_same_alpha()
            and not self._is_tinted()
        )

    @property
    def is_repeatable(self) -> bool:
        """Whether resizing the original and saving it as WebP gives exactly the copy's pixels."""
        if self.copy.frame.format != "WEBP":
            return False
        recipe, whole = self._fit[1], (0, 0, *self.copy.size)
        # The codec's noise hides which of the usual filters was used.
        resamplers = dict.fromkeys((recipe.resampler, *_RESAMPLERS[:3]))
        images = (self._resized(recipe.image, one, whole) for one in resamplers)
        return any(_gives_as_webp(image, self.copy.planes) for image in images)

    @property
    def has_local_change(self) -> bool:
        """Whether it is a plain copy in most places, and clearly is not in some."""
        if self.copy.codec is Codec.PALETTE and self.original.codec is not Codec.PALETTE:
            return False  # a palette loses rare colours, and those lie in spots
        is_made_grey = self.original.frame.bands != self.copy.frame.bands
        if self.misfit >= t.HOPELESS_MISFIT or (is_made_grey and self.misfit < t.EXACT_MISFIT):
            return False
        detailed = self.excess[self._residuals.contrast > t.FLAT_CONTRAST]
        if not len(detailed):
            return False
        quartile, median = np.quantile(detailed, (0.25, 0.5))
        if quartile > t.UNTOUCHED_EXCESS:
            rows, columns = (np.flatnonzero((self.excess > 1).any(axis=axis)) for axis in (1, 0))
            spanned = (np.ptp(rows) + 1) * (np.ptp(columns) + 1) if len(rows) else 0
            if median > 1 or spanned > t.LOCAL_SHARE * self.excess.size:
                return False
        return bool(self.excess.max() > t.CLEAR_EXCESS * max(1, t.CLEAR_EXCESS * median))

    @cached_property
    def excess(self) -> np.ndarray:
        return self._excess_of(self._residuals)

    @property
    def extra_sharpness(self) -> float:
        """The copy's finest detail, as a multiple of that in a Lanczos resizing."""
        faithful = self._resized(self._fit[1].image, _RESAMPLERS[1], self._window)
        own, expected = (
            np.diff(planes[..., 0].astype(np.float32), 2, axis=0)[:, 1:-1]
            + np.diff(planes[..., 0].astype(np.float32), 2, axis=1)[1:-1]
            for planes in (self._part, to_planes(faithful))
        )
        return float(np.vdot(own, expected) / (np.vdot(expected, expected) + 1))

    @property
    def shows_grid(self) -> bool:
        """Whether the copy bears the traces of the original's JPEG compression.

        An image that has been through that compression changes less on passing through it again
        than it does after a shift off the grid of blocks.
        """
        left, top, right, bottom = self._window
        changes = []
        for shift in (0, BLOCK // 2 - 1):
            part = self.copy.pixels.crop((left + shift, top + shift, right, bottom))
            change = self.original.compress(part)[..., 0] - to_planes(part)[..., 0].astype(float)
            changes.append(np.sqrt(np.mean(change**2)))
        return self._turn is None and bool(changes[0] < t.ON_GRID_SHARE * changes[1])

    @cached_property
    def _residuals(self) -> Residuals:
        prediction = self._predict(self._fit[1], (0, 0, *self.copy.size))
        return Residuals.of(to_planes(prediction), self.copy.compress(prediction), self.copy.planes)

    def _excess_of(self, residuals: Residuals) -> np.ndarray:
        original, copy = self.original, self.copy
        blur = 0.0 if copy.area == original.area else t.BLUR_OF_OTHER_FILTERS
        if copy.codec not in _SIMULATED:
            return residuals.excess(copy.noise, t.SPILLED_NOISE_SHARE * copy.noise, blur)
        # Both may come from a third file, and then the original's own noise is in the prediction.
        # That excuses only a copy that is smaller, or clearly the worse of the two.
        inherited = min(original.noise * (copy.area / original.area) ** 0.5, copy.noise)
        is_rival = original.codec is Codec.JPEG and original.noise * t.CLEARLY_COARSER > copy.noise
        is_on_its_grid = not blur and self._turn is None
        noise = 0 if is_rival and is_on_its_grid else inherited
        return residuals.excess(noise, min(noise, t.INHERITED_ANYWHERE), blur)

    @cached_property
    def _fit(self) -> tuple[float, _Recipe]:
        """Return the least misfit, and the recipe that gave it."""
        resamplers = _RESAMPLERS if self.copy.area != self.original.area else _RESAMPLERS[:1]
        if self.enlarges:
            resamplers = _ENLARGERS
        best = self._best_of(_Recipe(*one) for one in product(self._colourings(), resamplers))
        if t.CLOSE_MISFIT < best[0] < t.HOPELESS_MISFIT and self.copy.codec in _SIMULATED:
            again = self._best_of(self._through_a_jpeg(best[1]))
            return again if again[0] < t.EXACT_MISFIT else best
        return best

    def _best_of(self, recipes: Iterable[_Recipe]) -> tuple[float, _Recipe]:
        fits = []
        for recipe in recipes:
            part = self._predict(recipe, self._window)
            fits.append((misfit_of(to_planes(part), self.copy.compress(part), self._part), recipe))
            if not fits[-1][0]:
                break
        return min(fits, key=lambda fit: fit[0])

    def _through_a_jpeg(self, recipe: _Recipe) -> list[_Recipe]:
        """Return the recipes whose intermediate JPEG loses about as much as the copy has lost."""
        direct = to_planes(self._predict(recipe, self._window))[..., 0].astype(np.float32)

        def closeness(planes: np.ndarray) -> float:
            return -float(np.mean((planes[..., 0] - direct) ** 2))

        def closeness_of(one: _Recipe) -> float:
            return closeness(to_planes(self._predict(one, self._window)))

        recipes = [recipe._replace(quality=quality) for quality in range(5, 100, 5)]
        at = bisect(recipes, closeness(self._part), key=closeness_of)
        return recipes[max(at - 1, 0) : at + 2]

    def _predict(self, recipe: _Recipe, window: Box) -> Image.Image:
        image = self._resized(recipe.image, recipe.resampler, window)
        if recipe.quality is None:
            return image
        return Image.open(io.BytesIO(to_jpeg(image, quality=recipe.quality)))

    @cached_property
    def _window(self) -> Box:
        """The most varied of nine parts of the copy. Their corners lie on a JPEG's grid."""
        width, height = (min(side, t.WINDOW_SIDE) for side in self.copy.size)
        lefts, tops = (
            sorted({room * step // 2 // _JPEG_UNIT * _JPEG_UNIT for step in range(3)})
            for room in (self.copy.size[0] - width, self.copy.size[1] - height)
        )
        luma = self.copy.planes[..., 0]
        left, top = max(
            product(lefts, tops),
            key=lambda at: luma[at[1] : at[1] + height : 4, at[0] : at[0] + width : 4].std(),
        )
        return left, top, left + width, top + height

    @cached_property
    def _part(self) -> np.ndarray:
        left, top, right, bottom = self._window
        return np.asarray(Image.fromarray(self.copy.planes[top:bottom, left:right]))

    def _colourings(self) -> Iterator[Image.Image]:
        """Yield the original as stored; and in sRGB, if the copy has lost its profile."""
        yield (image := self._turned(self.original.pixels))
        own, other = ((one.annotations or {}).get(PROFILE) for one in (self.original, self.copy))
        if own and not other:
            yield color.to_srgb(image, self.original.frame.profile)

    def _turned(self, image: Image.Image) -> Image.Image:
        return image if self._turn is None else image.transpose(self._turn)

    def _resized(self, image: Image.Image, resampler: Resampler, window: Box) -> Image.Image:
        """Return a window of what the image would be at the copy's size."""
        if image.size == self.copy.size:
            return image.crop(window)
        left, top, right, bottom = window
        box = np.multiply(window, image.size * 2) / (self.copy.size * 2)
        return resampler(image, (right - left, bottom - top), tuple(box.tolist()))

    def _is_tinted(self) -> bool:
        """A tint is alike in every block, so it would pass for an unsimulated codec's noise."""
        if self.copy.codec is not Codec.OTHER:
            return False
        own, expected = (ImageStat.Stat(one).mean for one in (self.copy.pixels, self._fit[1].image))
        return bool(np.ptp(np.subtract(own, expected)) > t.VISIBLE_TINT)

    def _has_same_alpha(self) -> bool:
        """A flattened copy holds nothing more. One with holes needs the same holes."""
        if self.copy.alpha is None or self.original.alpha is None:
            return self.copy.alpha is None
        whole, resampler = (0, 0, *self.copy.size), self._fit[1].resampler
        alpha = to_planes(self._resized(self._turned(self.original.alpha), resampler, whole))
        residuals = Residuals.of(alpha, alpha, to_planes(self.copy.alpha))
        return bool(self._excess_of(residuals).max() <= 1)
