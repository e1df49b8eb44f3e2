"""The encode stage: give new contents codes, clusters and IVF entries, and store them in parts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mngs_core.encoding.encoders import open_encoder
from mngs_core.models.mngs.fusion import Fusion
from mngs_core.pipeline.encode import calibration
from mngs_core.pipeline.encode.compaction import compact_parts, write_part
from mngs_core.pipeline.encode.knn_graph import link_parts
from mngs_core.pipeline.encode.new_subjects import add_new_subjects
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.fit import fit_ids
from mngs_core.pipeline.fit.sampling import HashSampler, gather
from mngs_core.pipeline.state import Encoded, Modelled
from mngs_core.search.ann import quantizer
from mngs_core.store.arrow_ops import index_in
from mngs_core.store.bundle import Bundle, Record, fields_of
from mngs_core.store.manifest import Model, Part, Segment
from mngs_core.store.packing import Packing
from mngs_core.store.parts import read_parts
from mngs_core.store.runs import Workspace
from mngs_core.store.segments import (
    SegmentReader,
    id_array,
    places_of,
    read_contents,
    read_features,
)

TASK_ROWS = 2048


class EncodedPart(Record):
    part: Part
    answers: Bundle
    """The best of these contents for each validation query."""


def encode(run: Modelled, executor: Executor) -> Encoded:
    if run.refit:
        run = _prepare_search(run, executor)
    kept: Sequence[Part] = () if run.refit else run.baseline.parts
    contents = run.tables.table(run.storage, "contents")
    places = places_of(contents)
    places = places[places["segment"] >= sum(len(part.segments) for part in kept)]
    groups = list(_group(run.segments, places))
    encoded = executor.map_checkpointed(
        "encode",
        run.workspace,
        _encode,
        [(run.model, run.baseline.packing, group) for group in groups],
        sizes=[sum(len(rows) for _, rows in group) for group in groups],
        unit="images",
    )
    run, kept, fresh = add_new_subjects(run, executor, kept, [one.part for one in encoded])
    parts = compact_parts(run, executor, kept, fresh, contents["id"])
    job = (parts, run.tables)
    [live_rows] = executor.map_checkpointed(
        "encode", run.workspace, _find_live_rows, [job], unit=None
    )
    answers = [one.answers for one in encoded]
    parts = link_parts(run, executor, parts, live_rows)
    tuning = calibration.tune(run, executor, parts, live_rows, answers)
    return Encoded(**vars(run), parts=parts, tuning=tuning)


def _find_live_rows(workspace: Workspace, parts: tuple[Part, ...], tables: Bundle) -> Bundle:
    """Store the id of each row of the parts, and whether a file still has it."""
    ids = read_parts(workspace.storage, parts, ("id",))["id"]
    live = index_in(ids, tables.table(workspace.storage, "contents", ("id",))["id"]) >= 0
    return workspace.scratch({"ids": id_array(ids), "live": live})


def _prepare_search(run: Modelled, executor: Executor) -> Modelled:
    sampler, workspace = HashSampler(run), run.workspace
    sample = sampler.draw(slice(quantizer.sample_size(len(sampler))))
    job = (run.model.pieces["fusion"], *sample[1:], len(sampler), run.settings.seed)
    [pca] = executor.map_checkpointed("encode", workspace, _fit_quantizer, [job], unit=None)
    # From the other end, so that in a large collection nothing was fitted on them.
    queries = sampler.draw(slice(-calibration.N_QUERIES, None))
    [probes] = executor.map_checkpointed("encode", workspace, gather, [queries], unit=None)
    pieces = {**run.model.pieces, "sketcher": pca, "probes": probes}
    return replace(run, model=run.model.model_copy(update={"pieces": pieces}))


def _fit_quantizer(
    workspace: Workspace,
    stored_fusion: Bundle,
    segments: list[Segment],
    places: np.ndarray,
    packing: Packing,
    population: int,
    seed: int,
) -> Bundle:
    fusion = stored_fusion.fields(workspace.storage, Fusion)
    reader = SegmentReader(workspace.storage, segments, packing)
    blocks = (
        fusion.linearise(
            *fusion.place(reader.features(places[start : start + quantizer.MIN_SAMPLE]))
        )
        for start in range(0, len(places), quantizer.MIN_SAMPLE)
    )
    fitted = quantizer.fit_quantizer(blocks, quantizer.count_lists(population), seed)
    return workspace.write("models", fields_of(fitted))


def _group(
    segments: tuple[Segment, ...], places: np.ndarray
) -> Iterator[list[tuple[Segment, np.ndarray]]]:
    """Yield whole segments, with the rows that are wanted of each, about `TASK_ROWS` at a time."""
    places = places[np.lexsort((places["row"], places["segment"]))]
    numbers, starts = np.unique(places["segment"], return_index=True)
    group, count = [], 0
    for number, rows in zip(numbers, np.split(places["row"], starts[1:]), strict=False):
        group.append((segments[number], np.ascontiguousarray(rows)))
        count += len(rows)
        if count >= TASK_ROWS:
            yield group
            group, count = [], 0
    if group:
        yield group


def _encode(
    workspace: Workspace, model: Model, packing: Packing, group: list[tuple[Segment, np.ndarray]]
) -> EncodedPart:
    storage = workspace.storage
    table = pa.concat_tables(
        read_contents(storage, segment, number).take(rows)
        for number, (segment, rows) in enumerate(group)
    )
    features = np.vstack(
        [read_features(storage, segment, packing)[rows] for segment, rows in group],
        dtype=np.float32,
    )
    encoder = open_encoder(storage, model)
    fitted = index_in(table["id"], fit_ids(storage, model))
    codes = model.pieces["factors"].array(storage, "codes")[fitted]
    if (others := fitted < 0).any():
        codes[others] = encoder.encode(features[others])
    components, densities = encoder.assign(codes)
    columns = {"cluster": encoder.cluster_of[components], "component": components}
    for name, values in {**columns, "log_density": densities}.items():
        table = table.append_column(name, pa.array(values))

    fusion = model.pieces["fusion"].fields(storage, Fusion)
    pca = model.pieces["sketcher"].fields(storage, quantizer.PCAQuantizer)
    placed = fusion.place(features)
    arrays = {"codes": codes, **pca.quantize(fusion.linearise(*placed))}
    segments = [segment for segment, _ in group]
    part = write_part(workspace.scratch, table, arrays, segments, len(pca.centres))
    scores = fusion.placed_scores(fusion.place(calibration.read_queries(storage, model)), placed)
    answers = calibration.best_answers(scores, id_array(table["id"])[None, :, 0])
    return EncodedPart(part=part, answers=workspace.scratch(answers))
