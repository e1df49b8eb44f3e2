"""Contact sheets: rows of captioned thumbnails in one image."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from mngs_core.curation.atomic_write import save_drawing
from mngs_core.curation.clusters import Cluster
from mngs_core.errors import UsageError
from mngs_core.images.decode import picture
from mngs_core.images.formats import format_of
from mngs_core.index import Index
from mngs_core.search.query import read_query
from mngs_core.search.searcher import Hit

SIDE, CAPTION, GAP = 144, 20, 8
MAX_TILES = 5000

Tile = tuple[Image.Image, str]


def draw_hits(
    index: Index, answers: Sequence[tuple[str | None, Sequence[Hit]]], path: Path
) -> None:
    """Draw a row for each query: the query, then its hits."""
    _check_size(len(answers), max((len(hits) + 1 for _, hits in answers), default=0))
    rows = []
    for query, hits in answers:
        tiles = [(_thumbnail(index, hit.id), f"{hit.score:.3f}") for hit in hits]
        rows.append([(_example(index, query), "query"), *tiles])
    save_drawing(_draw(rows), path, index)


def draw_clusters(index: Index, clusters: Sequence[Cluster], path: Path) -> None:
    _check_size(len(clusters), max(len(cluster.examples) for cluster in clusters))
    rows = []
    for cluster in clusters:
        name = cluster.title if cluster.named_by else ""
        title = f"cluster {cluster.cluster}: {name or f'{cluster.size:,} images'}"
        images = [_thumbnail(index, example.id) for example in cluster.examples]
        rows.append([(one, "" if column else title) for column, one in enumerate(images)])
    save_drawing(_draw(rows), path, index)


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_TILES:
        raise UsageError(f"a contact sheet holds at most {MAX_TILES:,} images")


def _example(index: Index, query: str | None) -> Image.Image:
    """Return the query's image. Text and vectors get an empty tile."""
    if query and query.startswith("id:"):
        return _thumbnail(index, query[3:])
    if query and format_of(data := read_query(query)):
        return picture(data, SIDE)
    return Image.new("RGB", (SIDE, SIDE), "#eee")


def _thumbnail(index: Index, id: str) -> Image.Image:
    return Image.open(io.BytesIO(index.thumbnail(id)))


def _draw(rows: Sequence[Sequence[Tile]]) -> Image.Image:
    across, down = SIDE + GAP, SIDE + CAPTION + GAP
    size = max(map(len, rows), default=0) * across + GAP, len(rows) * down + GAP
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for y, row in enumerate(rows):
        for x, (image, caption) in enumerate(row):
            left, top = GAP + x * across, GAP + y * down
            sheet.paste(ImageOps.pad(image.convert("RGB"), (SIDE, SIDE), color="#eee"), (left, top))
            pen.text((left, top + SIDE + 3), caption, fill="#222", font=font)
    return sheet
