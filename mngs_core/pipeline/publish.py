"""The publish stage: bind everything into one manifest, and make it the next version."""

import functools
from dataclasses import replace
from datetime import UTC, datetime

from mngs_core.errors import ConflictError
from mngs_core.pipeline.crew import Crew
from mngs_core.pipeline.gate import check_gate
from mngs_core.pipeline.run import Run
from mngs_core.store.files import write_files
from mngs_core.store.manifest import Manifest
from mngs_core.store.runs import discard_run, read_claims
from mngs_core.store.storage import Storage
from mngs_core.store.versions import publish_version


def publish(run: Run, crew: Crew) -> Run:
    storage, footing, workspace = run.storage, run.footing, run.workspace
    table = run.scratch["settled"].table(storage, "files")
    earlier = footing.base.files if footing.base and footing.files_whole else None
    manifest = Manifest(
        version=footing.version,
        created=datetime.now(UTC),
        settings=footing.settings,
        views=footing.views,
        sources=run.sources,
        exclude=footing.exclude,
        counts=run.counts,
        files=write_files(storage, functools.partial(workspace.write, "files"), table, earlier),
        model=run.model,
        parts=run.parts,
        tuning=run.tuning,
    )
    if run.request.gate:
        check_gate(run, manifest)
    if footing.base is None:
        _rehearse(storage, manifest)
    claims = read_claims(storage)
    if workspace.run not in claims:
        # Without its claim, `prune` may have taken what the manifest names.
        raise ConflictError(f"another writer has taken over this run's work in {storage.location}")
    publish_version(storage, manifest)

    # A run over no other sources has nothing left to resume. If it is alive, it starts again.
    mine = {*(source.location for source in run.sources), *run.vanished}
    for other in workspace.adopted:
        if other in claims and claims[other].sources and mine.issuperset(claims[other].sources):
            discard_run(storage, other)
    workspace.discard()
    return replace(run, published=manifest, finished=True)


def _rehearse(storage: Storage, manifest: Manifest) -> None:
    """Search once, so that on a new installation the user's first search compiles nothing."""
    from mngs_core.search.index import Index

    index = Index(storage, manifest)
    index.search_by_id(index.collection.id_of(index.collection.rows_of_files[0]))
