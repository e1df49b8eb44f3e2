"""Join loose images with their metadata files, reading only those that the last run has not."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mngs_core.images.formats import NOT_AN_IMAGE
from mngs_core.images.sources import read_loose
from mngs_core.images.sources.names import METADATA_FILE
from mngs_core.images.sources.selection import EXCLUDED
from mngs_core.images.sources.sidecars.joining import (
    PARTLY_USED,
    UNUSABLE,
    Link,
    find_links,
    join,
)
from mngs_core.pipeline.events import Notice, Observer
from mngs_core.store.arrow_ops import index_in, same_rows, set_where, take_or_null, texts, to_mask
from mngs_core.store.files import having, is_status


def join_sidecars(root: str, files: pa.Table, earlier: pa.Table, settled: np.ndarray) -> pa.Table:
    """Return one source's files, with the images' metadata and what became of each sidecar.

    `settled` flags the `earlier` rows that may stand if their files are unchanged.
    """
    is_sidecar, was_sidecar = _is_sidecar(files), _is_sidecar(earlier)
    if not is_sidecar.any():
        return files
    rows = index_in(files["path"], earlier["path"])
    is_image = to_mask(files["container"].is_null()) & ~is_status(files, "skipped")
    # An image may have been skipped later in its run, by a limit or for a missing extra.
    was_image = _is_listed_loose(earlier) & ~was_sidecar
    kept_image = is_image & np.append(was_image, False)[rows]
    kept_sidecar = is_sidecar & np.append(was_sidecar & settled, False)[rows]
    kept_sidecar &= same_rows(files, earlier, rows, ("size", "stamp"))
    before = take_or_null(earlier.select(("metadata", "reason")), rows)
    files = set_where(files, kept_image, {"metadata": before["metadata"]})
    files = set_where(files, kept_sidecar, {"reason": before["reason"]})

    new = (is_image & ~kept_image) | (is_sidecar & ~kept_sidecar)
    gone = was_sidecar | (was_image & ~is_status(earlier, "skipped"))
    gone[rows[kept_image | kept_sidecar]] = False
    if not (new.any() or gone.any()):
        return files
    changed = pa.chunked_array(
        [*files["path"].filter(new).chunks, *earlier["path"].filter(gone).chunks]
    )
    images = files["path"].filter(is_image & _within_reach(files["path"], changed))
    links = find_links(images.to_pylist(), files["path"].filter(is_sidecar).to_pylist())
    were_near = was_image & _within_reach(earlier["path"], changed)
    old_links = find_links(
        *(earlier["path"].filter(m).to_pylist() for m in (were_near, was_sidecar))
    )
    fresh = set(files["path"].filter(new).to_pylist())
    stale = {
        image: links.get(image, [])
        for image in images.to_pylist()
        if links.get(image) != old_links.get(image)
        or not fresh.isdisjoint(link.path for link in links.get(image, ()))
    }
    orphans = {link.path for some in old_links.values() for link in some if not link.is_table}
    orphans -= {link.path for some in links.values() for link in some}
    files = _update(files, "reason", dict.fromkeys(orphans, NOT_AN_IMAGE), is_sidecar)
    return _read_again(root, files, is_sidecar, stale, new)


def report_unusable(files: pa.Table, observer: Observer) -> None:
    skipped = having(files.select(("address", "reason", "status")), "skipped")
    faulty = skipped.filter(
        pc.match_substring_regex(skipped["reason"], f"^({UNUSABLE}|{PARTLY_USED})")
    )
    if len(faulty):
        more = f" ({len(faulty):,} such files; `mngs files` lists them)" if len(faulty) > 1 else ""
        observer(Notice(f"{texts(faulty['address'][:1])[0]}: {faulty['reason'][0]}{more}"))


def _read_again(
    root: str,
    files: pa.Table,
    is_sidecar: np.ndarray,
    links: dict[bytes, list[Link]],
    is_new: np.ndarray,
) -> pa.Table:
    columns = (files[name].filter(is_sidecar).to_pylist() for name in ("path", "size"))
    sizes = dict(zip(*columns, strict=True))

    def read(paths: Sequence[bytes]) -> Iterator[bytes | Exception]:
        return read_loose(root, [(path, sizes[path]) for path in paths])

    joined = join(links, sizes, read)
    # An outage is not an edit: what was known of such an image stays.
    waiting = [
        image for image, some in links.items() if any(one.path in joined.unread for one in some)
    ]
    is_waiting = index_in(files["path"], pa.array(waiting, pa.large_binary())) >= 0
    keeps = is_waiting & to_mask(files["metadata"].is_valid())
    files = _update(files, "metadata", joined.metadata, ~keeps)
    files = _update(files, "reason", joined.reasons, is_sidecar)
    # Only a table that has changed has been compared with all its images.
    files = _update(files, "reason", joined.idle_tables, is_new)
    return _update(files, "retry", dict.fromkeys(joined.unread, True), is_sidecar)


def _update(
    files: pa.Table, column: str, values: Mapping[bytes, object], where: np.ndarray
) -> pa.Table:
    """Set a column's cells by path, in the flagged rows."""
    rows = index_in(files["path"], pa.array(list(values), pa.large_binary()))
    cells = pa.table({column: pa.array(list(values.values()), files[column].type)})
    return set_where(files, where & (rows >= 0), {column: take_or_null(cells, rows)[column]})


def _is_listed_loose(files: pa.Table) -> np.ndarray:
    """Flag the files outside containers that were neither excluded nor out of reach."""
    left_out = to_mask(pc.equal(files["reason"], EXCLUDED)) | to_mask(pc.equal(files["stamp"], ""))
    return to_mask(files["container"].is_null()) & ~left_out


def _is_sidecar(files: pa.Table) -> np.ndarray:
    flags = is_status(files, "skipped") & _is_listed_loose(files)
    names = files["path"].filter(flags)
    flags[flags] = to_mask(pc.match_substring_regex(names, METADATA_FILE.pattern))
    return flags


def _within_reach(paths: pa.ChunkedArray, changed: pa.ChunkedArray) -> np.ndarray:
    """Flag the paths in a folder with a changed file; all, once a table has changed."""
    if to_mask(pc.match_substring_regex(changed, r"(?i)\.(csv|jsonl)$")).any():
        return np.ones(len(paths), bool)
    folders = (pc.replace_substring_regex(one, "[^/]+$", "") for one in (paths, changed))
    return index_in(*folders) >= 0
