"""`build_index`: the pipeline as one call."""

import os
from collections.abc import Iterable
from typing import Any

from mngs_core.pipeline.events import Observer, ignore
from mngs_core.pipeline.execution.executor import Executor
from mngs_core.pipeline.request import Report, Request
from mngs_core.pipeline.stages import run_stages
from mngs_core.settings import Settings
from mngs_core.store.storage.base import Location


def build_index(
    source: Location | Iterable[Location] | None,
    index: Location,
    *,
    observer: Observer = ignore,
    **options: Any,
) -> Report:
    """Create an index, or bring one up to date, and publish it as the next version.

    `source` is one or several folders, globs, archives, manifests or ``s3://`` addresses; they
    join the sources that the index remembers. `options` are the fields of `Settings` (such as
    ``views``, ``clusters``, ``seed``) and of `Request` (such as ``workers``, ``exclude``,
    ``refit``). `observer` receives progress. Scripts need no ``__main__`` guard.
    """
    sources = [source] if isinstance(source, str | os.PathLike) else list(source or ())
    for name in ("exclude", "forget"):
        if isinstance(options.get(name), str | os.PathLike):
            options[name] = [options[name]]
    settings = {name: options.pop(name) for name in Settings.model_fields if name in options}
    request = Request.checked(index=index, sources=sources, settings=settings, **options)
    return build(request, observer)


def build(request: Request, observer: Observer = ignore) -> Report:
    with Executor(request.workers, request.scheduler, observer) as executor:
        return run_stages(request, executor)
