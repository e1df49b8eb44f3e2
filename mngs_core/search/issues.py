"""The names of the issues that the audit finds."""

import difflib
from collections.abc import Callable

import numpy as np

from mngs_core.errors import UsageError

ISSUE = "issue"
"""The field by which a filter asks for them."""
IssueFinder = Callable[[str], np.ndarray]
"""From an issue's name to a flag for each file."""

BLANK, DARK, BRIGHT, BLURRY = "blank", "dark", "bright", "blurry"
TINY, ODD_SHAPE = "tiny", "odd_shape"
DUPLICATE, LABEL_CONFLICT = "duplicate", "label_conflict"
WRONG_LABEL, OUTLIER = "wrong_label", "outlier"

ISSUES = {
    BLANK: "one flat colour",
    DARK: "without any highlight",
    BRIGHT: "washed out or burnt out",
    BLURRY: "without any sharp edge",
    TINY: "far smaller than the others",
    ODD_SHAPE: "far longer or taller than the others",
    DUPLICATE: "a copy of another file",
    LABEL_CONFLICT: "one image under two labels",
    WRONG_LABEL: "probably of another class",
    OUTLIER: "unlike all the others",
}
"""Each issue's name, and what a file that has it is."""
MEASURED = (BLANK, DARK, BRIGHT, BLURRY)
"""The issues that rest on properties, which an older index lacks."""
QUALITY = (*MEASURED, TINY, ODD_SHAPE)


def issue_named(text: str) -> str:
    """Return the issue that a person means: ``Odd shape`` is ``odd_shape``."""
    name = text.strip().lower().replace(" ", "_").replace("-", "_")
    if name not in ISSUES:
        close = difflib.get_close_matches(name[:40], ISSUES, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(ISSUES)}"
        raise UsageError(f"no issue is called {text[:40]!r}; {hint}")
    return name
