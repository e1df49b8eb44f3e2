"""Every threshold of the search for duplicates, with its unit and its reason.

Grey levels run from 0 to 255. A *block* is a square of up to 8 pixels a side, and a *share* runs
from 0 to 1. `benchmarks/duplicates.py` measures what a change here does.
"""

# Borders and backdrops, in thumbnails

PLAIN_TOLERANCE = 12
"""Grey levels within which pixels are of one colour, despite JPEG's ringing."""
DEEPEST_BORDER = 0.4
"""Share of a side. A deeper plain part is sky or backdrop."""
PLAIN_EDGE, PLAIN_LINE, BORDER_STEP = 0.9, 0.85, 0.45
"""Shares of a line in a border's colour: at the edge, further in, and the drop at its end."""
PALE_LEVEL, PALE_SHARE = 190, 0.65
"""A grey level, and the share above it: even dense print leaves most of the paper bare."""
SOFT_SLOPES, SOFT_BELOW_LEVEL, SHADED_SHARE = (2, 30), 200, 0.08
"""Slopes and a level in grey levels, and the share of such pixels. Only photos have them."""
NEVER_FLAT, SOMEWHAT_FLAT, BACKDROP, PAGE = 0.075, 0.15, 0.3, 0.5
"""Shares without any texture. The flatter two images, the likelier they only share a layout."""
FLAT_IN_TINY = 0.03
"""The share that makes a tiny image somewhat flat, since few of its pixels are."""

# Candidate pairs: products of signatures, in thousandths

LEAST_SCORE = 600
"""Below this, not even an image's best pair is compared."""
CLOSE_SCORE, STANDING_OUT = 920, 60
"""A pair is compared if it scores the first, or beats the images' usual neighbour by the second."""
LEAST_SCORE_OF_HITS = 750
"""Among a search's hits, which are alike anyway."""
CROWDED_SCORE, CROWDED_COST = 980, 0.4
"""Pages with one layout all score this high, so such a failure counts as less than a try."""

# Alignment of thumbnails

SMALLEST_SIDE = 8
"""Pixels of a thumbnail. A narrower one has nothing to align."""
TINY_SIDE = 64
"""Pixels. In a smaller image JPEG's ringing is as large as the details."""
LEAST_FIT, LEAST_FIT_OF_SIMILAR, LEAST_FINE_FIT = 0.65, 0.5, 0.35
"""Correlations below which a pair is given up. At the finest level even copies correlate less."""
GOOD_FIT, SETTLED_FIT = 0.88, 0.92
"""Correlations at 32 pixels from which less detail confirms a fit, and no finer level runs."""
EQUAL_FIT = 0.02
"""Correlation that a mirror or a turn must gain over leaving the image as it is."""
MOST_ZOOM = 4
"""Ratio of areas. A fit beyond it has collapsed."""
COARSE_SLACK, FINE_SLACK, CHAINED_SLACK = 0.06, 0.03, 0.04
"""Shares of half a side by which a crop may seem to stick out: the error of each kind of fit."""
SMALLEST_CROP = 0.3
"""Share of the area. Smaller crops match by chance."""
MOST_SHEAR = 0.1
"""Cosine of the angle between the axes. Edits keep right angles; a change of viewpoint does not."""
SAME_VIEW = 0.04
"""Share of half a side within which two images frame the same view."""
ZOOMED = 0.12
"""Change of area from which a fit has used its freedom to zoom."""

# Agreement of aligned thumbnails

NOISE_ENERGY, DETAIL_ENERGY, LETTERING_ENERGY = 4.0, 9.0, 200.0
"""Mean squared slopes, in grey levels a pixel: what JPEG adds, the least detail, and lettering."""
BLANK_RATIO = 10
"""Ratio of two blocks' energies from which the weaker is blank."""
CORRELATED = 0.6
"""Correlation from which two blocks show the same thing."""
CONFLICT, LETTERING_CONFLICT = 0.35, 0.25
"""Shares of a block's energy that differ. Lettering is strong enough to need less."""
BLOCKS_UNMOVED, BLOCKS_GOOD_FIT, BLOCKS_ANY_FIT = 6, 12, 24
"""Detailed blocks that must confirm a transform: the more freedom it has used, the more."""
LEAST_CORRELATION, CORRELATION_OF_DOUBT, CORRELATION_OF_SIMILAR = 0.85, 0.75, 0.65
"""Of the median block: for a variant, for reading the sources at all, and for similar."""
MOST_GAIN = 2.5
"""Ratio of contrasts. No edit of tone goes further."""
MOST_CONFLICTS, MOST_CONFLICTS_IF_MIXED = 0.45, 0.3
"""Shares of the blocks that a mark may cover; fewer if both images have something of their own."""
STRAY_MARKS = 1
"""Blocks with an edge in one image alone that resampling may cause. Lettering takes more."""
STRAY_SHARE = 0.04
"""Of the blocks. Spokes and keys alias in thumbnails, so the sources judge so few conflicts."""
ZOOMED_SCORE, ZOOMED_SCORE_OF_TINY = 0.78, 0.85
"""Scores. Given freedom to zoom, the outlines of two monitors or two aircraft nearly agree."""
CLEAN_CORRELATION, BLENDED_SCORE = 0.94, 0.82
"""A rich image below the first differs all over, as in a fade, and must reach the second score."""
GREY_SATURATION, COLOURED, MOST_GREY_SHIFT = 0.2, 25, 8
"""A ratio of chromas, a chroma and grey levels: a grey copy keeps the brightness of its colours."""
OTHER_COLOUR, OTHER_COLOUR_SHARE = 18, 0.05
"""A difference of chroma that no tint explains, and the share of the image that may show it."""
STICKER_SHARE = 0.1
"""The share of a photo that may be in another colour, for the sources to judge."""
OTHER_SHADE, OTHER_SHADE_RATIO, OTHER_SHADE_SHARE = 15, 1.45, 0.1
"""Grey levels and their ratio by which this share of a product differs on an unchanged backdrop."""
ICON_SIDE = 128
"""Pixels. Up to here a source shows no more than its thumbnail."""
LEGIBLE_SIDE, ILLEGIBLE_SIDE = 256, 600
"""Pixels. Up to the first a thumbnail shows enough; from the second it hides a page's words."""
BURST_SECONDS = 60
"""Images taken nearer in time than this are two shots. A corrected clock moves further."""

# The proof that a copy is plain. Residuals are root mean squares over a block, in grey levels.

MOST_PROVED_PIXELS = 110_000_000
"""The proof needs about 30 bytes a pixel. This admits a phone's 108 megapixels."""
ROUNDED_PIXELS = 1.5
"""Pixels by which resizing may change the proportions."""
WINDOW_SIDE = 128
"""Pixels of the part on which recipes are tried, so that only the best runs on the whole image."""
EXACT_MISFIT, CLOSE_MISFIT, HOPELESS_MISFIT = 0.15, 0.8, 2.5
"""Mean roots of residuals: what rounding leaves, what an unknown codec or filter leaves in the
prediction of a JPEG, and more than any plain copy has."""
ROUNDING, EXACT_ROUNDING = 0.55, 0.2
"""Residuals that rounding to 8 bits causes: between two programs, and within one."""
EXACT_SHARE, CERTAINLY_EXACT_SHARE = 0.9, 0.98
"""Shares of exactly reproduced blocks that show the recipe to be the true one. The second holds
where the original's own noise may be in the prediction."""
CLIPPING_SHARE = 0.25
"""Of the simulated compression's error. Clipping at black and white bends the residual by this."""
FLAT_CONTRAST = 2.0
"""Standard deviation, in grey levels, up to which a block is predicted by anything."""
OUTLIER_FACTOR = 4.0
"""Times the upper quartile of blocks of like contrast. Noise stays below it; a change does not."""
PEAK_WINDOWS = ((0, 2, 6, 1.5), (0, 3, 4, 1.6), (0, 10, 2.2, 1), (1, 4, 4, 2), (2, 4, 4, 2))
"""A channel of YCbCr, a window's side in pixels, and its greatest peak: grey levels, plus times the
upper quartile of blocks of like contrast. Each passes 99% of plain WebP and AVIF copies."""
PEAK_BLOCKS = 1000
"""Blocks for which those hold. The greatest of more peaks grows as their number's logarithm."""
PEAK_A_RESIDUAL = 3.0
"""A spot's residual is half of its root mean square over a block; less, if it lies across two."""
LEAST_BLOCKS_AN_OCTAVE = 12
"""Fewer blocks of one contrast could all be the change, so they are not taken for typical."""
NOISE_A_JPEG_STEP = 0.2
"""Residual for each unit of a JPEG's mean quantisation step. Rounding errs by 0.29 of a step."""
NOISE_OF_OTHER_CODECS = 7.0
"""The greatest residual of WebP, AVIF, HEIC and palettes, at qualities down to about 50."""
VISIBLE_TINT = 5.0
"""Grey levels by which the means of two channels move apart. Those codecs' rounding does less."""
SPILLED_NOISE_SHARE = 0.12
"""Of their noise. They predict blocks from their neighbours, so it reaches flat ones too."""
INHERITED_ANYWHERE = 0.7
"""Residual that an original's noise may cause in a coarse JPEG, where too few blocks show it."""
BLUR_OF_OTHER_FILTERS = 0.08
"""Share of a block's contrast by which an unknown resampling filter differs from the nearest."""
CLEARLY_COARSER = 1.2
"""Ratio of noises or of file sizes from which one file is the more compressed."""
LEAST_PALETTE_COLOURS, PALETTE_ERROR = 128, 40
"""A smaller palette is exact or an edit. One so large is within these grey levels of any pixel."""
ON_GRID_SHARE = 0.93
"""Ratio of recompression's error on a JPEG's grid and off it. Without that history it is near 1."""
ENLARGED_MISFIT, BETTER_FIT = 1.15, 0.7
"""The most misfit of an enlargement, and the share of the reduction's that is clearly less."""
SOFTER, SHARPER = 0.96, 1.06
"""Fine detail over a Lanczos reduction's: less in a copy, more in an enlargement's source."""
CLEAR_EXCESS = 2.0
"""Multiple of the allowed residual from which a block has changed, rather than being unproved."""
LOCAL_SHARE, UNTOUCHED_EXCESS = 0.25, 0.2
"""A local change spans at most this share of the area, or leaves a quarter of blocks within this
multiple of their allowed residual. A blur or a loss of colours does neither."""

# Edits and marks, in source images

EDIT_SIDE = 1024
"""Pixels of the longer side at which edited images are compared. A page's digits still show."""
EDIT_NOISE, EDIT_BLUR = 5, 0.4
"""What an edit leaves once tones are fitted: grey levels, and a share of a block's contrast."""
VISIBLE_CHANGE = 30
"""Grey levels. A fainter difference between edited images may be the fit's error."""
STRONG_SHARE = 0.3
"""Of the greatest difference. The pixels above it outline the change."""
OWNED_EDGE = 2.5
"""Ratio of slopes from which an edge is in one image alone."""
LEAST_OWNED_SHARE = 0.4
"""Of the difference's edges. If fewer are in one image alone, edges were only moved or blurred."""
TWO_SIDED_SHARE = 0.08
"""Ratio of the edges that each image has alone, from which each shows something of its own."""
ONE_SIGNED_SHARE = 0.97
"""Of a change's pixels. Lettering in one ink only lightens or only darkens; other words do both."""
LINE_ASPECT = 3.5
"""Width over height from which a change is a line of lettering, however bold."""
SMALLEST_MARK = 0.08
"""Share of the longer side. A watermark is meant to be read; less is a digit or a spot."""
THICKEST_STROKE, COVERED_SHARE = 0.025, 0.85
"""A change that covers this share of a square of that share of the longer side is no lettering."""
COVERING_SHARE, THICK_SHARE = 0.1, 0.15
"""Share of the greatest difference that counts as covered; of that, the share so thick."""
PLAIN_STICKER_SHARE = 0.6
"""Of such a change, the share in one tone that makes it a bar or a sticker, and not an object."""
BRACKET_GAIN = 1.25
"""Ratio of mean levels: two thirds of a stop, the least usual step of an exposure bracket."""
SAME_TONE = 3
"""Grey levels within which two images' tones agree, so that no edit explains their difference."""
BLURRED_GAIN = 1.3
"""Ratio of fine detail from which one image is blurred. Compression takes less away."""
CLIPPED, MORE_CLIPPED = 3, 0.005
"""Grey levels from black or white, and the further share of such values that betrays an edit."""

# The choice of the original. Values within a ratio of each other count as equal.

SAME_PIXELS, SAME_EXTENT, SAME_OUTLINE, SAME_BYTES, SAME_ODDNESS = 0.88, 0.93, 0.98, 0.9, 0.85
"""Ratios, each wider than the error of its measure, so that a later rule decides a near tie."""
BORDER_PENALTY, MARK_PENALTY, COMMON_OUTLINE_BONUS = 0.75, 0.5, 1.25
"""Factors of an image's useful pixels. Padding and trimming a backdrop look alike, but most copies
keep the original's outline."""
VISIBLE_BORDER = 0.02
"""Share of the longer side, on two opposite sides. One plain side alone is more often the sky."""
LETTERED_RANGE, EDGE_STEP = 100, 24
"""Grey levels: the range within a bar that bears a caption, and the least step that is content."""
BLACK, WHITE, ASKEW = 30, 225, 0.03
"""Grey levels of the corners that a turn leaves, and the sine of twice the least such turn."""
GREY_CHROMA, COLOUR_CHROMA = 3, 8
"""Greatest chroma of a grey image, and the least of one in colour."""
COARSE_BITS, COARSE_SHARE = 1, 0.5
"""Bits a pixel, and a share of the best version's. A JPEG below both is much compressed."""
