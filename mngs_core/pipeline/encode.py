"""The encode stage: give new contents codes, clusters and sketches, and file them in parts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mngs_core.models.fusion import Fusion
from mngs_core.pipeline import tuning
from mngs_core.pipeline.assembly import assemble_parts, write_part
from mngs_core.pipeline.crew import Crew
from mngs_core.pipeline.fit import fit_ids
from mngs_core.pipeline.linking import link_parts
from mngs_core.pipeline.run import Run
from mngs_core.pipeline.samples import Lottery, Stored, gather
from mngs_core.search import sketches
from mngs_core.search.coder import open_coder
from mngs_core.store.bundle import Bundle, Record, fields_of
from mngs_core.store.files import find
from mngs_core.store.manifest import Model, Part, Segment
from mngs_core.store.parts import read_parts
from mngs_core.store.runs import Workspace
from mngs_core.store.segments import SegmentReader, id_array, places_of, read_contents

TASK_ROWS = 2048


class Encoded(Record):
    part: Part
    answers: Bundle
    """The best of these contents for each of the probes that measure recall."""


def encode(run: Run, crew: Crew) -> Run:
    if run.refit:
        run = _prepare_search(run, crew)
    kept = () if run.refit else run.footing.parts
    contents = run.scratch["settled"].table(run.storage, "contents")
    places = places_of(contents)
    places = places[places["segment"] >= sum(len(part.segments) for part in kept)]
    groups = list(_group(run.segments, places))
    encoded = crew.map_once(
        "encode",
        run.workspace,
        _encode,
        [(run.model, group) for group in groups],
        sizes=[sum(len(rows) for _, rows in group) for group in groups],
        unit="images",
    )
    parts = assemble_parts(run, crew, kept, [one.part for one in encoded], contents["id"])
    job = (parts, run.scratch["settled"])
    [census] = crew.map_once("encode", run.workspace, _take_census, [job], unit=None)
    answers = [one.answers for one in encoded]
    return replace(
        run,
        parts=link_parts(run, crew, parts, census.bundle),
        tuning=tuning.tune(run, crew, parts, census.bundle, answers),
    )


def _take_census(workspace: Workspace, parts: tuple[Part, ...], settled: Bundle) -> Stored:
    """The id of each row of the parts, and whether a file still has it."""
    ids = read_parts(workspace.storage, parts, ("id",))["id"]
    live = find(ids, settled.table(workspace.storage, "contents", ("id",))["id"]) >= 0
    return Stored(bundle=workspace.scratch({"ids": id_array(ids), "live": live}))


def _prepare_search(run: Run, crew: Crew) -> Run:
    lottery, workspace = Lottery(run), run.workspace
    sample = lottery.draw(slice(sketches.sample_size(len(lottery))))
    job = (run.model.pieces["fusion"], *sample[1:], len(lottery), run.settings.seed)
    [sketcher] = crew.map_once("encode", workspace, _fit_sketcher, [job], unit=None)
    # From the other end, so that in a large collection nothing was fitted on them.
    job_probes = lottery.draw(slice(-tuning.PROBES, None))
    [probes] = crew.map_once("encode", workspace, gather, [job_probes], unit=None)
    pieces = {**run.model.pieces, "sketcher": sketcher.bundle, "probes": probes.bundle}
    return replace(run, model=run.model.model_copy(update={"pieces": pieces}))


def _fit_sketcher(
    workspace: Workspace,
    stored_fusion: Bundle,
    segments: list[Segment],
    places: np.ndarray,
    width: int,
    population: int,
    seed: int,
) -> Stored:
    fusion = stored_fusion.fields(workspace.storage, Fusion)
    reader = SegmentReader(workspace.storage, segments, width)
    blocks = (
        fusion.linearise(
            *fusion.place(reader.features(places[start : start + sketches.MIN_SAMPLE]))
        )
        for start in range(0, len(places), sketches.MIN_SAMPLE)
    )
    sketcher = sketches.fit_sketcher(blocks, sketches.count_cells(population), seed)
    return Stored(bundle=workspace.write("models", fields_of(sketcher)))


def _group(
    segments: tuple[Segment, ...], places: np.ndarray
) -> Iterator[list[tuple[Segment, np.ndarray]]]:
    """Whole segments, with the rows that are wanted of each, about `TASK_ROWS` at a time."""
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


def _encode(workspace: Workspace, model: Model, group: list[tuple[Segment, np.ndarray]]) -> Encoded:
    storage = workspace.storage
    table = pa.concat_tables(
        read_contents(storage, segment, number).take(rows)
        for number, (segment, rows) in enumerate(group)
    )
    features = np.vstack(
        [segment.bundle.array(storage, "features")[rows] for segment, rows in group],
        dtype=np.float32,
    )
    coder = open_coder(storage, model)
    fitted = find(table["id"], fit_ids(storage, model))
    codes = model.pieces["factors"].array(storage, "codes")[fitted]
    if (others := fitted < 0).any():
        codes[others] = coder.encode(features[others])
    components, densities = coder.assign(codes)
    columns = {"cluster": coder.cluster_of[components], "component": components}
    for name, values in {**columns, "log_density": densities}.items():
        table = table.append_column(name, pa.array(values))

    fusion = model.pieces["fusion"].fields(storage, Fusion)
    sketcher = model.pieces["sketcher"].fields(storage, sketches.Sketcher)
    placed = fusion.place(features)
    arrays = {"codes": codes, **sketcher.sketch(fusion.linearise(*placed))}
    segments = [segment for segment, _ in group]
    part = write_part(workspace.scratch, table, arrays, segments, len(sketcher.centres))
    scores = fusion.placed_scores(fusion.place(tuning.read_probes(storage, model)), placed)
    answers = tuning.best_answers(scores, id_array(table["id"])[None, :, 0])
    return Encoded(part=part, answers=workspace.scratch(answers))
