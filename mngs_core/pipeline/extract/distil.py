"""Fill in the `light` view: ask the teacher about a sample, and predict its vector for the rest.

The shards leave the view's columns empty, since the sample can be drawn only once every content
is known. Each new segment is then written again with the predictions, and so is every older one
if the sample has changed. That takes the stored features alone, and no source.
"""

import contextlib
import functools
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa

from mngs_core.encoding.features import FeatureExtractor, columns_of, model_view
from mngs_core.encoding.light import fill_light, load_distillation, student_columns
from mngs_core.errors import CorruptionError, TransientError
from mngs_core.images import sources
from mngs_core.images.decode import Decoded
from mngs_core.pipeline.events import Notice
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.extract.sharding import MIN_TASKS_PER_CORE, WORTH_A_GPU, split_by_source
from mngs_core.pipeline.extract.task import decoder
from mngs_core.pipeline.fit.sampling import HashSampler
from mngs_core.pipeline.state import Extracted
from mngs_core.settings import LIGHT, LIGHT_VIEWS
from mngs_core.store.arrow_ops import index_in, is_first
from mngs_core.store.bundle import Bundle, Record, fields_of
from mngs_core.store.files import having
from mngs_core.store.manifest import Segment, View
from mngs_core.store.packing import FEATURE_TYPE, Packing
from mngs_core.store.parts import PLACE_COLUMNS, read_parts
from mngs_core.store.runs import Workspace
from mngs_core.store.segments import (
    SegmentReader,
    content_id,
    id_array,
    id_column,
    places_of,
    read_features,
    write_segment,
)
from mngs_core.views.learned import presets
from mngs_core.views.learned.distillation import distil

# Images that the teacher sees. For 100,000 images it then costs about as much as the student.
TEACHER_SAMPLE = 2500
# Files in a task: a few seconds of the teacher's time.
TASK_FILES = 50
MAX_TASK_SEGMENTS = 32
TEACHER = model_view("dinov2", presets.DINOV2)


def distil_light(run: Extracted, executor: Executor) -> Extracted:
    """Return the run with `light` filled in throughout its segments, if it has that view."""
    if not any(view.name == LIGHT for view in run.baseline.views):
        return run
    earlier, contents = _earlier_distillation(run), run.tables.table(run.storage, "contents")
    kept = None if run.refit or not earlier else _without_removed(run, earlier, contents["id"])
    distillation = kept or _distil_sample(run, executor, earlier)
    first = len(run.baseline.segments) if kept or distillation == earlier else 0
    filled, checksums = _fill(run, executor, distillation, run.segments[first:])
    files = run.tables.table(run.storage, "files")
    contents = _with_checksums(contents, first, filled, checksums)
    return replace(
        run,
        tables=run.workspace.scratch({"files": files, "contents": contents}),
        segments=(*run.segments[:first], *filled),
        kept_model=run.kept_model if kept else None,
        distillation=distillation,
        superseded=run.segments[len(run.baseline.segments) :],
    )


def _earlier_distillation(run: Extracted) -> Bundle | None:
    """Return the base's distillation, if it is whole and its student and teacher are this run's."""
    base = run.baseline.base
    pair = {view for view in run.baseline.views if view.name in LIGHT_VIEWS}
    if base and base.distillation and pair <= set(base.views):
        with contextlib.suppress(CorruptionError):
            for name in base.distillation.objects:
                base.distillation.bytes(run.storage, name)
            return base.distillation
    return None


def _without_removed(run: Extracted, earlier: Bundle, live: pa.ChunkedArray) -> Bundle | None:
    """Fit again without the sample's removed images, of which the index must keep nothing.

    The older rows stay as they are, so the new fit is made to agree with them.
    """
    ids = earlier.array(run.storage, "ids")
    stay = index_in(id_column(ids), live) >= 0
    if stay.all() or not stay.any():
        return earlier if stay.all() else None
    inputs, targets = (earlier.array(run.storage, name)[stay] for name in ("inputs", "targets"))
    return _fit(run.workspace, ids[stay], inputs, targets, earlier.array(run.storage, "whitening"))


def _distil_sample(run: Extracted, executor: Executor, earlier: Bundle | None) -> Bundle:
    ids, segments, places, packing = HashSampler(run).draw(slice(TEACHER_SAMPLE))
    if earlier and np.array_equal(ids, earlier.array(run.storage, "ids")):
        return earlier
    sample = id_column(ids)
    answers = _stored_answers(run, earlier, sample)
    unasked = index_in(sample, _ids_of(answers)) < 0
    answers += _ask_teacher(run, executor, sample.filter(unasked))
    rows = index_in(sample, _ids_of(answers))
    answered = rows >= 0
    if 2 * np.count_nonzero(answered) < len(ids):
        raise TransientError(
            f"{np.count_nonzero(~answered):,} of the {len(ids):,} files that the large model has "
            "to see are out of reach, or changed during the run; nothing was changed"
        )
    reader = SegmentReader(run.storage, segments, packing)
    columns = student_columns(run.baseline.views)
    inputs = np.ascontiguousarray(reader.features(places[answered], columns))
    targets = np.vstack([vectors for _, vectors in answers])[rows[answered]]
    job = (ids[answered], inputs, targets)
    return executor.map_checkpointed("extract", run.workspace, _fit, [job], unit=None)[0]


Answers = list[tuple[np.ndarray, np.ndarray]]
"""Blocks of ids, (n, 2), each with the teacher's vectors of those contents."""


def _ids_of(answers: Answers) -> pa.Array:
    return id_column(np.vstack([np.empty((0, 2), np.uint64), *(ids for ids, _ in answers)]))


def _stored_answers(run: Extracted, earlier: Bundle | None, sample: pa.Array) -> Answers:
    """Return what the teacher said of the earlier sample, or in a base that has it as a view."""
    storage, base, answers = run.storage, run.baseline.base, []
    if earlier:
        answers.append((earlier.array(storage, "ids"), earlier.array(storage, "targets")))
    if base and TEACHER in base.views:
        with contextlib.suppress(CorruptionError):
            known = read_parts(storage, base.parts, PLACE_COLUMNS)
            known = known.filter(index_in(known["id"], sample) >= 0)
            reader = SegmentReader(storage, base.segments, base.packing)
            vectors = reader.features(places_of(known), columns_of(base.views)[TEACHER])
            answers.append((id_array(known["id"]), vectors))
    return answers


def _ask_teacher(run: Extracted, executor: Executor, ids: pa.Array) -> Answers:
    if not len(ids):
        return []
    files = having(run.tables.table(run.storage, "files"), "indexed")
    files = files.filter(index_in(files["id"], ids) >= 0)
    entries = files.filter(is_first(files["id"])).select([*sources.ENTRIES.names, "source", "id"])
    executor.observer(Notice(f"teaching light with the large model, on {len(ids):,} images"))
    threads, bulk = 1 if executor.is_distributed() else executor.size, len(ids) >= WORTH_A_GPU
    jobs = [(*task, threads, bulk) for task in split_by_source(run, entries, TASK_FILES)]
    executor.exits.callback(decoder().close)
    sizes = [len(job[1]) for job in jobs]
    stored = executor.map_checkpointed(
        "teach", run.workspace, _run_teacher, jobs, sizes=sizes, unit="images"
    )
    return [(one.array(run.storage, "ids"), one.array(run.storage, "vectors")) for one in stored]


def _run_teacher(
    workspace: Workspace, root: str, entries: pa.Table, threads: int, bulk: bool
) -> Bundle:
    """Store the teacher's vectors of those files that can be read, and still are what they were."""
    teacher = FeatureExtractor([TEACHER], root=False, threads=threads, bulk=bulk)
    blocks, answered = [np.empty((0, TEACHER.width), FEATURE_TYPE)], np.zeros(len(entries), bool)
    images: list[Decoded] = []
    stream = zip(entries["id"].to_pylist(), sources.read(root, entries), strict=True)
    for number, (id, data) in enumerate(stream):
        if not isinstance(data, Exception) and content_id(data) == id:
            [image] = decoder().decode_many([data], teacher.preprocessors)
            if isinstance(image, Decoded):
                answered[number] = True
                images.append(image)
        if images and (len(images) == TASK_FILES or number == len(entries) - 1):
            blocks.append(teacher.describe(images, [TEACHER]))
            images = []
    items = {"ids": id_array(entries["id"])[answered], "vectors": np.vstack(blocks)}
    return workspace.scratch(items, durable=True)


def _fit(workspace: Workspace, ids: np.ndarray, *arrays: np.ndarray) -> Bundle:
    """Store the ids of a sample with what `distil` makes of its `arrays`."""
    return workspace.write("models", {"ids": ids, **fields_of(distil(*arrays))})


class _Filled(Record):
    segments: tuple[Segment, ...]
    checksums: Bundle
    """The ``values`` of all their rows."""


def _fill(
    run: Extracted, executor: Executor, distillation: Bundle, segments: tuple[Segment, ...]
) -> tuple[list[Segment], np.ndarray]:
    """Return the segments with the predictions, and the checksums of all their rows."""
    count = np.clip(len(segments) // (MIN_TASKS_PER_CORE * executor.size), 1, MAX_TASK_SEGMENTS)
    shared = distillation, run.baseline.views, run.baseline.packing
    jobs = [(some, *shared) for some in batched(segments, count, strict=False)]
    done = executor.map_checkpointed("extract", run.workspace, _fill_segments, jobs, unit=None)
    checksums = [
        np.empty(0, np.uint64),
        *(one.checksums.array(run.storage, "values") for one in done),
    ]
    return [segment for one in done for segment in one.segments], np.concatenate(checksums)


def _fill_segments(workspace: Workspace, segments: tuple[Segment, ...], *shared: Any) -> _Filled:
    filled = tuple(_fill_segment(workspace, segment, *shared) for segment in segments)
    tables = [one.bundle.table(workspace.storage, "contents", ["checksum"]) for one in filled]
    values = pa.concat_tables(tables)["checksum"].to_numpy()
    return _Filled(segments=filled, checksums=workspace.scratch({"values": values}, durable=True))


def _fill_segment(
    workspace: Workspace,
    segment: Segment,
    distillation: Bundle,
    views: tuple[View, ...],
    packing: Packing,
) -> Segment:
    storage = workspace.storage
    features = read_features(storage, segment, packing).copy()
    fill_light(features, views, load_distillation(storage, distillation))
    info = segment.bundle.table(storage, "contents")
    thumbnails = SegmentReader(storage, [segment], packing).thumbnails(
        info.append_column("segment", pa.array(np.zeros(len(info), np.int32)))
    )
    write = functools.partial(workspace.write, "segments")
    return write_segment(write, info, packing, packing.pack(features), thumbnails)


def _with_checksums(
    contents: pa.Table, first: int, filled: list[Segment], checksums: np.ndarray
) -> pa.Table:
    """Return the contents with their rows' checksums in `filled`, the segments from `first` on."""
    places, starts = places_of(contents), np.cumsum([0, *(one.rows for one in filled)])
    moved = places[places["segment"] >= first]
    updated = places["checksum"].copy()
    updated[places["segment"] >= first] = checksums[starts[moved["segment"] - first] + moved["row"]]
    return contents.set_column(contents.schema.get_field_index("checksum"), "checksum", [updated])
