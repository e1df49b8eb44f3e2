"""The maintenance flow: verify an index, then prune it."""

import sys
from typing import Any

from prefect import flow, get_run_logger

from mngs_core.catalog import load_catalog
from mngs_core.errors import MngsError
from mngs_core.store.integrity import verify
from mngs_core.store.outcomes import record_outcome
from mngs_core.store.prune import prune
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import newest_version
from mngs_flows.alerts import failure_recorder, keep_webhook
from mngs_flows.artifacts import as_text, show_table
from mngs_flows.steps import Steps

_HOOKS: Any = [failure_recorder("maintenance")]


@flow(name="mngs-maintain", persist_result=False, on_failure=_HOOKS, on_crashed=_HOOKS)
def maintain_dataset(dataset: str, catalog: str) -> None:
    """Verify a data set's index, and if it is whole, delete what it no longer needs."""
    entry, steps = load_catalog(catalog).dataset(dataset), Steps()
    keep_webhook(entry)
    if steps.run("verify", "compare objects with their checksums", lambda: _verify(entry.index)):
        # Nobody watches this run, so versions go only where the catalogue asks for it.
        keep = entry.keep_versions or sys.maxsize
        steps.run("prune", "delete what no kept version needs", lambda: _prune(entry.index, keep))
        record_outcome(open_storage(entry.index), "maintenance")


def _verify(index: str) -> bool:
    """Whether there is an index yet."""
    if not newest_version(open_storage(index)):
        get_run_logger().info("%s has no version yet", index)
        return False
    verdict = verify(index)
    if verdict.damage:
        rows = [{"object": as_text(one.key), "problem": one.problem} for one in verdict.damage]
        show_table(index, "damage", rows, f"Damaged objects: {len(rows):,}")
        raise MngsError(
            f"{index}/{verdict.damage[0]}; nothing was pruned. `mngs index --repair` rebuilds it"
        )
    row = {"version": verdict.versions[0], "objects": verdict.objects, "bytes": verdict.bytes}
    show_table(index, "verified", [row], f"All {verdict.objects:,} objects are whole")
    return True


def _prune(index: str, keep: int) -> None:
    done = prune(index, keep)
    row = {"versions": len(done.versions), "objects": done.objects, "bytes": done.bytes}
    title = f"Deleted {len(done.versions):,} versions and {done.bytes:,} bytes"
    show_table(index, "pruned", [row], title)
