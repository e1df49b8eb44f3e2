"""The quality gate: a version that falls short is not published."""

from mngs_core.errors import MngsError
from mngs_core.pipeline.state import Encoded
from mngs_core.store.manifest import Manifest

FILES_NAMED = 3


def check_gate(run: Encoded, manifest: Manifest) -> None:
    gate, counts = run.request.gate, manifest.counts
    assert gate is not None
    failed = run.summary.failed + run.summary.out_of_reach
    share = len(failed) / (counts.images + counts.failed)
    problems = []
    if gate.max_failed_share is not None and share > gate.max_failed_share:
        named = ", ".join(f"{one.path} ({one.reason})" for one in failed[:FILES_NAMED])
        problems.append(
            f"{share:.1%} of the files failed, above {gate.max_failed_share:.1%}, such as {named}; "
            f"`mngs files` lists all {len(failed):,}"
        )
    if gate.min_recall is not None and manifest.tuning.recall < gate.min_recall:
        problems.append(f"search recall is {manifest.tuning.recall:.3f}, below {gate.min_recall}")
    if gate.min_precision is not None:
        from mngs_core.evaluation.retrieval import measure_precision
        from mngs_core.index import Index

        precision = measure_precision(Index(run.storage, manifest), run.request.labels)
        if precision < gate.min_precision:
            problems.append(f"precision at 10 is {precision:.3f}, below {gate.min_precision}")
    if problems:
        raise MngsError(
            f"the quality gate kept version {manifest.version} back: {'; '.join(problems)}"
        )
