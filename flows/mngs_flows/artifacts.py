"""What an indexing run leaves on its page in Prefect, after the stage that finds it out."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.runtime import flow_run

from mngs_core.pipeline.state import Extracted, Finished, Modelled, RunState
from mngs_core.store.storage import open_storage
from mngs_core.store.versions import MARKER

MAX_ROWS = 500
REPORTS, KEPT_REPORTS = "reports", 20


def describe_stage(stage: str, run: RunState) -> None:
    """Call it only for a stage that has done its work."""
    if stage in ("scan", "extract") and isinstance(run, Extracted | Finished):
        _show_files(run)
    elif stage == "factorize" and isinstance(run, Modelled) and run.refit:
        _show_objective(run)
    elif isinstance(run, Finished):
        _show_clusters(run)


def show_table(index: str, subject: str, rows: Sequence[dict[str, Any]], title: str) -> None:
    """Artifacts that share a key form a history, so the key names the index."""
    get_run_logger().info("%s", title)
    name = re.sub(r"[^a-z0-9]+", "-", index.rpartition("/")[2].lower())
    if len(rows) > MAX_ROWS:
        title += f" (the first {MAX_ROWS} rows)"
    create_table_artifact(list(rows[:MAX_ROWS]), f"{name}-{subject}".strip("-"), title)


def keep_performance_report(index: str, html: bytes) -> None:
    """Store Dask's report with the index, where it outlasts the cluster and the run's machine."""
    storage = open_storage(index)
    if MARKER not in storage.names():
        return
    key = f"{REPORTS}/{datetime.now(UTC):%Y%m%dT%H%M%S}-{flow_run.id}.html"
    storage.replace(key, html)
    storage.delete(sorted(storage.listing(REPORTS))[:-KEPT_REPORTS])
    text = f"Dask's performance report: {as_text(f'{index}/{key}')}"
    get_run_logger().info("%s", text)
    create_markdown_artifact(text, description="Dask's performance report")


def as_text(value: object) -> str:
    """Some of Prefect's pages read a cell as Markdown: a name must not become a link or image."""
    text = " ".join(str(value).encode(errors="backslashreplace").decode().splitlines())
    if not re.search(r"[\[<`*\\]", text):
        return text
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}"


def _show_files(run: Extracted | Finished) -> None:
    summary = run.summary
    counts = summary.counts.model_dump(exclude={"contents"}) | {"decoded": summary.extracted}
    title = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    show_table(run.request.index, "counts", [counts], title)
    if failed := summary.failed + summary.out_of_reach:
        shown = failed[: MAX_ROWS + 1]
        rows = [{"file": as_text(one.path), "reason": as_text(one.reason)} for one in shown]
        show_table(run.request.index, "failed-files", rows, f"Failed files: {len(failed):,}")


def _show_objective(run: Modelled) -> None:
    history = run.model.pieces["factors"].array(run.storage, "history").tolist()
    steps = np.unique(np.linspace(0, len(history) - 1, 50).astype(int)).tolist()
    rows = [{"step": step, "objective": history[step]} for step in steps]
    title = f"NMF objective {history[-1]:.6g} at rank {run.model.facts['rank']}"
    show_table(run.request.index, "objective", rows, title)


def _show_clusters(run: Finished) -> None:
    from mngs_core.index import Index

    labels = Index(run.storage, run.manifest).cluster_labels()
    clusters, sizes = np.unique(labels, return_counts=True)
    order = np.argsort(-sizes, kind="stable")
    rows = [{"cluster": int(clusters[at]), "images": int(sizes[at])} for at in order]
    title = f"Published version {run.manifest.version}, with {len(rows)} clusters"
    show_table(run.request.index, "cluster-sizes", rows, title)
