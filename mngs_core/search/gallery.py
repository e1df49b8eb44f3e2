"""A list of results that a notebook shows as thumbnails."""

import base64
import html
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# At about 5 kB each, this many keep a cell's output under 2 MB.
MAX_THUMBNAILS = 300


class Tile(NamedTuple):
    id: str
    path: str
    caption: str = ""


Row = tuple[str, list[Tile]]
"""A heading, and the images under it."""


class Gallery[Item](list[Item]):
    """A plain list in every other way. `rows` lays the items out when they are shown."""

    def __init__(
        self,
        items: Iterable[Item],
        rows: Callable[[list[Item]], Iterable[Row]],
        thumbnail: Callable[[str], bytes],
    ) -> None:
        super().__init__(items)
        self._rows, self._thumbnail = rows, thumbnail

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Gallery(found, self._rows, self._thumbnail) if isinstance(key, slice) else found

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a plain list, which holds no open index."""
        return list, (list(self),)

    def _repr_html_(self) -> str:
        sections, room, total = [], MAX_THUMBNAILS, 0
        for heading, tiles in self._rows(self):
            if room:
                figures = "".join(map(self._figure, tiles[:room]))
                sections.append(f"<p><b>{_text(heading)}</b></p><div>{figures}</div>")
            room, total = max(room - len(tiles), 0), total + len(tiles)
        if total > MAX_THUMBNAILS:
            sections.append(f"<p>The first {MAX_THUMBNAILS} of {total:,} images are shown.</p>")
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(sections) or "None"}</div>'

    def _figure(self, tile: Tile) -> str:
        data = base64.b64encode(self._thumbnail(tile.id)).decode()
        name = _text(os.path.basename(tile.path))
        return (
            '<figure style="display:inline-block;vertical-align:top;width:128px;margin:4px">'
            f'<img src="data:image/jpeg;base64,{data}" alt="{name}" title="{_text(tile.path)}" '
            'style="width:128px;height:128px;object-fit:contain">'
            '<figcaption style="font-size:11px;overflow-wrap:anywhere">'
            f"{name}<br>{_text(tile.caption)}</figcaption></figure>"
        )


def _text(text: str) -> str:
    return html.escape(text.encode(errors="backslashreplace").decode())
