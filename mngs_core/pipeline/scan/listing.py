"""List a run's sources, and turn their entries into rows of the files table."""

import pyarrow as pa

from mngs_core.errors import MngsError, UsageError
from mngs_core.images.sources import Listing, list_source
from mngs_core.pipeline.events import Notice, Observer
from mngs_core.pipeline.request import Request
from mngs_core.pipeline.state import Baseline
from mngs_core.store.files import FILES, ID, is_status, source_name, with_addresses
from mngs_core.store.manifest import Source
from mngs_core.store.relocation import relocated_sources


def list_sources(
    request: Request, baseline: Baseline, observer: Observer
) -> tuple[dict[str, Listing], list[str]]:
    """Return the listing of each remembered or named source, and the sources that are gone."""
    remembered = [source.location for source in baseline.base.sources] if baseline.base else []
    for location in request.forget:
        if location not in remembered:
            raise UsageError(f"{location} is not a source of this index: {', '.join(remembered)}")
    moved = relocated_sources(baseline.base, request.index) if baseline.base else {}
    moved = {
        old: new for old, new in moved.items() if old not in {*request.sources, *request.forget}
    }
    for old, new in moved.items():
        observer(Notice(f"the index was copied or moved with {old}, which is now {new}"))
    wanted = dict.fromkeys([*remembered, *moved.values(), *request.sources])
    locations = [location for location in wanted if location not in request.forget]
    if not locations:
        raise UsageError(f"name a source of images: {request.index} remembers none")
    listings, vanished = {}, []
    for location in locations:
        try:
            if location in moved or (request.only_these and location not in request.sources):
                raise FileNotFoundError
            listings[location] = list_source(
                location, exclude=baseline.exclude, ignore=[request.index]
            )
        except FileNotFoundError:
            if location in request.sources and location not in remembered:
                raise MngsError(f"the source {location} does not exist") from None
            vanished.append(location)
    named = [listings.get(one) for one in request.sources if one not in remembered]
    if named and len(named) == len(request.sources) and not any(map(_holds_images, named)):
        raise MngsError(f"no images found in {', '.join(request.sources)}")
    return listings, vanished


def as_files(entries: pa.Table, source: Source) -> pa.Table:
    """Return a source's entries with the columns of the files table, and their addresses."""
    columns = {
        **{name: entries[name] for name in entries.column_names},
        "source": pa.repeat(source_name(source.location), len(entries)),
        "retry": pa.repeat(False, len(entries)),
        "id": pa.nulls(len(entries), ID),
    }
    return with_addresses(pa.table(columns).select(FILES.names).cast(FILES), [source])


def describe_error(error: Exception) -> str:
    """Return an error as the ``reason`` column holds it."""
    text = (isinstance(error, OSError) and error.strerror) or str(error) or type(error).__name__
    return source_name(text)


def _holds_images(listing: Listing | None) -> bool:
    return listing is not None and (
        bool(listing.unreachable) or not is_status(listing.entries, "skipped").all()
    )
