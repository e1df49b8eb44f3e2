"""The publish stage: bind everything into one manifest, and make it the next version."""

import contextlib
import functools
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import batched

from mngs_core.errors import ConflictError, MngsError
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.gate import check_gate
from mngs_core.pipeline.state import Encoded, Finished
from mngs_core.store.files import write_files
from mngs_core.store.manifest import Manifest
from mngs_core.store.runs import Workspace, discard_run, lease_key, read_leases
from mngs_core.store.storage.base import Storage
from mngs_core.store.versions import publish_version

FOLDERS_PER_TASK = 256


def publish(run: Encoded, executor: Executor) -> Finished:
    storage, baseline, workspace = run.storage, run.baseline, run.workspace
    table = run.tables.table(storage, "files")
    earlier = baseline.base.files if baseline.base and baseline.files_whole else None
    manifest = Manifest(
        version=baseline.version,
        created=datetime.now(UTC),
        settings=baseline.settings,
        views=baseline.views,
        packing=baseline.packing,
        sources=run.sources,
        exclude=baseline.exclude,
        counts=run.summary.counts,
        files=write_files(storage, functools.partial(workspace.write, "files"), table, earlier),
        model=run.model,
        parts=run.parts,
        tuning=run.tuning,
        properties=run.properties,
        distillation=run.distillation,
    )
    if run.request.gate:
        check_gate(run, manifest)
    if baseline.base is None:
        _warm_jit_cache(storage, manifest)
    leases = read_leases(storage)
    if workspace.run not in leases:
        # Without its lease, `prune` may have taken what the manifest names.
        raise ConflictError(f"another writer has taken over this run's work in {storage.location}")
    publish_version(storage, manifest)

    # A run over no other sources has nothing left to resume. If it is alive, it starts again.
    mine = {*(source.location for source in run.sources), *run.vanished, *run.request.forget}
    for other in workspace.adopted:
        if other in leases and leases[other].sources and mine.issuperset(leases[other].sources):
            discard_run(storage, other)
    _clean_up(run, executor)
    return Finished(run.request, manifest, run.summary, published=True, refitted=run.refit)


def _clean_up(run: Encoded, executor: Executor) -> None:
    """Delete the run's scratch and superseded segments; on the workers, if they are many."""
    storage, own = run.storage, f"runs/{run.workspace.run}"
    storage.delete([lease_key(run.workspace.run)])
    folders = [segment.bundle.folder for segment in run.superseded]
    scratch = [f"{own}/scratch/{name}" for name in storage.names(f"{own}/scratch")]
    if executor.is_distributed() and len(scratch) > FOLDERS_PER_TASK:
        every = [f"{own}/shards", f"{own}/done", *scratch, *folders]
        jobs = [(run.workspace, some) for some in batched(every, FOLDERS_PER_TASK, strict=False)]
        with contextlib.suppress(MngsError):  # the version stands, and the rest is deleted here
            executor.map("publish", _delete_folders, jobs, unit=None)
            folders = []
    _delete_folders(run.workspace, [*folders, own])


def _delete_folders(workspace: Workspace, folders: Sequence[str]) -> None:
    storage = workspace.storage
    storage.delete([key for folder in folders for key in storage.listing(folder)])


def _warm_jit_cache(storage: Storage, manifest: Manifest) -> None:
    """Search once, so that on a new installation the user's first search compiles nothing."""
    from mngs_core.index import Index

    index = Index(storage, manifest)
    index.search_by_id(index.collection.id_of(index.collection.rows_of_files[0]))
