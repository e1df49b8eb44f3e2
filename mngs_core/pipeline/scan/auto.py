"""Choose the learned view that `auto` stands for, once the size of the collection is known."""

import contextlib
from dataclasses import replace

from mngs_core.errors import MngsError
from mngs_core.pipeline.events import Notice, Observer
from mngs_core.pipeline.scan.views import current_choice, resolve_views
from mngs_core.pipeline.state import Baseline, Listed
from mngs_core.settings import AUTO, LIGHT_VIEWS, MODELS, SEMANTIC_VIEWS
from mngs_core.views.learned import presets, runtime

# Up to twice the teacher's sample, running the large model on every image costs at most twice
# what `light` does, and finds more.
MAX_SEMANTIC_IMAGES = 5000


def choose_views(run: Listed, n_images: int, observer: Observer) -> Baseline:
    """Return the run's baseline with the views that a fit on this many images should have."""
    baseline, settings = run.baseline, run.settings
    if AUTO not in settings.views:
        return baseline
    current = current_choice(baseline.base)
    wanted = SEMANTIC_VIEWS if n_images <= MAX_SEMANTIC_IMAGES else LIGHT_VIEWS
    # A collection that shrinks keeps `light`, and weights that were set by hand name their views.
    if current in (wanted, LIGHT_VIEWS) or (current and isinstance(settings.weights, dict)):
        return baseline
    try:
        _prepare_models(wanted)
    except MngsError as error:
        return _without_models(baseline, error, observer)
    if current:
        observer(Notice(f"with {n_images:,} images, the index moves from semantic to light"))
    views = resolve_views(run.storage, settings, baseline.base, wanted)
    return replace(baseline, views=views, segments=(), parts=())


def _prepare_models(wanted: tuple[str, ...]) -> None:
    runtime.prepare(presets.DINOV2)
    # Without `light`, the small network only names clusters, which an index can do without.
    with contextlib.suppress(*(() if wanted == LIGHT_VIEWS else (MngsError,))):
        runtime.prepare(presets.MOBILENET)


def _without_models(baseline: Baseline, error: MngsError, observer: Observer) -> Baseline:
    """Go on with the views that need no download, unless the index would lose a model's."""
    if current_choice(baseline.base):
        observer(Notice(f"the index keeps the large model for now: {error}"))
        return baseline
    earlier = baseline.base.views if baseline.base else ()
    if any(view.name in MODELS and view not in baseline.views for view in earlier):
        raise error
    observer(
        Notice(
            f"indexing with the classic views, which find images that look alike but not their "
            f"subject, because {error}. To upgrade, run mngs index --views auto on this index "
            "when there is a connection"
        )
    )
    return replace(baseline, settings=baseline.settings.without_auto())
