"""HTML in which every string is text unless it was built here."""

from collections.abc import Iterable
from html import escape

from mngs_app.output import printable

_EMPTY = {"img", "meta"}


class Markup(str):
    __slots__ = ()


def tag(name: str, /, *children: str | Iterable[str], **attributes: str) -> Markup:
    """``tag("p.faint", ...)`` has a class. In an attribute's name, ``_`` stands for ``-``."""
    name, *classes = name.split(".")
    attributes |= {"class": " ".join(classes)} if classes else {}
    pairs = "".join(f' {key.replace("_", "-")}="{_text(one)}"' for key, one in attributes.items())
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    rest = "" if name in _EMPTY else f"{''.join(map(_text, parts))}</{name}>"
    return Markup(f"<{name}{pairs}>{rest}")


def _text(value: str) -> str:
    return value if isinstance(value, Markup) else escape(printable(value))
