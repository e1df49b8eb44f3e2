"""How a file relates to the one that is kept."""

from typing import NamedTuple

IDENTICAL = "identical"
"""The same bytes."""
VARIANT = "variant"
"""The same image, re-encoded, resized or edited."""
SIMILAR = "similar"
"""Another image of the same scene, such as the next of a burst. Only listed if asked for."""
COMPANION = "companion"
"""A camera's RAW file and an image developed from it. Only listed if asked for."""


class Match(NamedTuple):
    """A content that was verified against the content to keep. Both are rows of an `ImageSet`."""

    keep: int
    copy: int
    kind: str
    score: float
    loss: str | None
    """What dropping the copy could lose, in words for the user.

    None only if the kept content provably holds all that the copy holds.
    """
