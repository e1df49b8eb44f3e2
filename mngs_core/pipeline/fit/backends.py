"""The models that an index can use, and the limits on the size of their fit."""

from mngs_core.errors import MngsError, UsageError
from mngs_core.models.mngs.defaults import choose_sizes
from mngs_core.pipeline.fit.lrntf import LrntfBackend
from mngs_core.pipeline.fit.mngs import MngsBackend
from mngs_core.pipeline.state import Listed, ModelBackend
from mngs_core.settings import Settings

BACKENDS: dict[str, type[ModelBackend]] = {"mngs": MngsBackend, "lrntf": LrntfBackend}
MAX_FIT_SIZE = 500_000


def fit_count(settings: Settings, population: int) -> int:
    return population if settings.fit_size == "all" else min(settings.fit_size, population)


def check_fit(run: Listed, population: int) -> None:
    """Refuse, before any long work, a model that cannot be fitted to this many contents."""
    count = fit_count(run.settings, population)
    choose_sizes(count, run.settings)
    if count > MAX_FIT_SIZE:
        raise UsageError(f"fit_size: at most {MAX_FIT_SIZE:,} images are fitted, not {count:,}")
    needed = BACKENDS[run.settings.model].scratch_bytes(run.settings, count, run.baseline.width)
    if (free := run.storage.free_bytes()) is not None and needed > free:
        raise MngsError(
            f"fitting on {count:,} images needs {needed / 1e6:,.1f} MB for its matrix, and "
            f"{run.request.index} has {free / 1e6:,.1f} MB free: make room, or lower --fit-size"
        )
