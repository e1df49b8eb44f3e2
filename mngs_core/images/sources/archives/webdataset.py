"""WebDataset's .json, .txt and .cls members, which describe the image of the same name."""

from __future__ import annotations

import json
import re
from typing import BinaryIO

from mngs_core.errors import ImageError
from mngs_core.images.sources.entries import IMAGE, MAX_METADATA_BYTES, Row, encode_metadata
from mngs_core.images.sources.selection import EXCLUDED

_KINDS = (b".json", b".txt", b".cls")
MAX_TOTAL_BYTES = 1 << 30
_parse_json = json.JSONDecoder(parse_constant=lambda _: None).decode


def _values(kind: bytes, data: bytes) -> dict[str, object]:
    text = data.decode("utf-8-sig").strip()
    if kind == b"txt":
        return {"txt": text}
    if kind == b"cls":
        return {"cls": int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text}
    parsed = _parse_json(text)
    return parsed if isinstance(parsed, dict) else {"json": parsed}


def _keys(image: bytes) -> list[bytes]:
    """Return the keys from the sample to the file: ``a``, ``a.left`` and ``a.left.jpg``."""
    first_dot = image.find(b".", image.rfind(b"/") + 1)
    if first_dot < 0:
        return [image]
    return list(dict.fromkeys([image[:first_dot], image.rpartition(b".")[0], image]))


class Sidecars:
    """Holds the texts met on the way through an archive, until its images are known."""

    def __init__(self) -> None:
        self._texts: dict[int, bytes] = {}
        self._total = 0

    def collect(self, stream: BinaryIO, rows: list[Row]) -> None:
        """If the last row is a sidecar, read it from the stream, which stands at its data."""
        path, _, _, size, *_, reason = rows[-1]
        if reason == EXCLUDED or not path.lower().endswith(_KINDS):
            return
        if size > MAX_METADATA_BYTES:
            rows[-1] = (
                *rows[-1][:-1],
                f"too large to be metadata: over {MAX_METADATA_BYTES >> 20} MiB",
            )
            return
        self._total += size
        if self._total > MAX_TOTAL_BYTES:
            raise ImageError(f"more than {MAX_TOTAL_BYTES >> 30} GiB of metadata; split it")
        if len(text := stream.read(size)) == size:
            self._texts[len(rows) - 1] = text

    def attach(self, rows: list[Row]) -> None:
        """Give each image its metadata, and each sidecar a reason that says what became of it."""
        by_key: dict[bytes, list[tuple[bytes, int]]] = {}
        for number in self._texts:
            key, _, kind = rows[number][0].rpartition(b".")
            by_key.setdefault(key, []).append((kind.lower(), number))
        for i, row in enumerate(rows if by_key else ()):
            if row[-2] != IMAGE:
                continue
            values: dict[str, object] = {}
            metadata = row[6]
            for key in _keys(row[0]):
                for kind, number in sorted(by_key.get(key, ())):
                    reason = "metadata of an image"
                    try:
                        merged = values | _values(kind, self._texts[number])
                        values, metadata = merged, encode_metadata(merged)
                    except (ValueError, RecursionError) as error:
                        reason = f"metadata that cannot be used: {error}"
                    rows[number] = (*rows[number][:-1], reason)
            rows[i] = (*row[:6], metadata, IMAGE, None)
