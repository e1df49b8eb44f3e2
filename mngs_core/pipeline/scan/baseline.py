"""Find the version that a run builds on, and what of it is still whole."""

import contextlib

import pyarrow as pa

from mngs_core.errors import CorruptionError
from mngs_core.pipeline.events import Notice, Observer
from mngs_core.pipeline.request import Request
from mngs_core.pipeline.scan.stamps import with_saved_stamps
from mngs_core.pipeline.scan.views import resolve_views
from mngs_core.pipeline.state import Baseline
from mngs_core.settings import settings_for_run
from mngs_core.store.files import FILES, ID, read_files, with_addresses
from mngs_core.store.integrity import find_damage
from mngs_core.store.manifest import Manifest, bundles_in
from mngs_core.store.parts import read_parts
from mngs_core.store.segments import read_contents
from mngs_core.store.storage.base import Storage
from mngs_core.store.versions import list_versions, read_spare, read_version, version_key

STORED_CONTENTS = pa.schema(
    {"id": ID, "checksum": pa.uint64(), "segment": pa.int32(), "row": pa.int32()}
)


def find_baseline(storage: Storage, request: Request, observer: Observer) -> Baseline:
    # Read before the listing, the spare is newer than every version only if its own is lost.
    spare, kept = read_spare(storage), list_versions(storage)
    newest = max([*kept, spare.version if spare else 0])
    base = _newest_readable(storage, list(kept))
    if manifest_lost := (base.version if base else 0) != newest:
        base = max(filter(None, (base, spare)), key=lambda one: one.version, default=None)
        start = f"what version {base.version} held" if base else "the sources"
        observer(Notice(f"rebuilding: {version_key(newest)} is lost; going on from {start}"))
    settings = settings_for_run(base.settings if base else None, request.settings)
    exclude = _exclusions(base.exclude if base else (), request)
    version, wanted = newest + 1, resolve_views(storage, settings, base)
    if base is None:
        return Baseline(version, None, settings, wanted, exclude)

    # An object written before its manifest and still of its size is trusted without being read.
    since = float("-inf") if request.repair or manifest_lost else kept[base.version].modified
    damage = find_damage(storage, base.bundles(), since=since)
    if damage:
        observer(Notice(f"rebuilding: {damage[0]} ({len(damage)} damaged objects in all)"))
    lost = {"/".join(found.key.split("/")[:2]) for found in damage}
    files_lost = {bundle.folder for bundle in bundles_in(base.files)} & lost
    properties = tuple(one for one in base.properties if one.bundle.folder not in lost)
    model_lost = lost - files_lost - {one.bundle.folder for one in base.properties}
    same_views = wanted == base.views
    segments = (one for one in base.segments if same_views and one.bundle.folder not in lost)
    return Baseline(
        version,
        base,
        settings,
        wanted,
        exclude,
        segments=tuple(segments),
        parts=base.parts if same_views and not model_lost else (),
        properties=properties,
        files_whole=not files_lost,
        damaged=bool(damage) or manifest_lost,
    )


def earlier_files(storage: Storage, baseline: Baseline) -> pa.Table:
    if baseline.base and baseline.files_whole:
        return with_saved_stamps(storage, baseline.base, read_files(storage, baseline.base))
    return with_addresses(FILES.empty_table(), ())


def read_stored_contents(storage: Storage, baseline: Baseline) -> pa.Table:
    """Return the contents whose features are already stored, with their places in the segments."""
    if baseline.parts:
        names = STORED_CONTENTS.names
        return read_parts(storage, baseline.parts, names).select(names)
    tables = [
        read_contents(storage, segment, number, ("id", "checksum"))
        for number, segment in enumerate(baseline.segments)
    ]
    return pa.concat_tables([STORED_CONTENTS.empty_table(), *tables])


def _exclusions(remembered: tuple[str, ...], request: Request) -> tuple[str, ...]:
    """Add the request's patterns to the remembered ones, unless it clears or replaces those."""
    if request.exclude is None:
        return remembered
    replaces = request.only_these or not request.exclude or "" in request.exclude
    patterns = request.exclude if replaces else (*remembered, *request.exclude)
    return tuple(dict.fromkeys(filter(None, patterns)))


def _newest_readable(storage: Storage, numbers: list[int]) -> Manifest | None:
    for number in reversed(numbers):
        with contextlib.suppress(CorruptionError):
            return read_version(storage, number)
    return None
