"""The code's length D and the number of Gaussians K, for a fit set of N images."""

import math
from dataclasses import dataclass

from mngs_core.errors import UsageError
from mngs_core.settings import MAX_COMPONENTS, Settings


@dataclass(frozen=True)
class Sizes:
    rank: int
    """D."""
    components: int
    """K. Unless it was given, the default mixture raises it where it sees many subjects."""


def choose_sizes(n: int, settings: Settings) -> Sizes:
    """Return the given sizes, or ones that suit ``n`` images. Refuse one above ``n``."""
    for name in ("rank", "components", "clusters"):
        given = getattr(settings, name)
        if given is not None and given > n:
            raise UsageError(f"{name} ({given}) cannot exceed the number of images fitted ({n})")
    # A code nearly as long as the collection would set every image equally far from all others.
    rank = min(n, max(n // 4, 8), 128)
    clusters = settings.clusters or 1
    wanted = max(32, round((0.6 if settings.paper else 3) * math.sqrt(n)), 3 * clusters)
    components = max(clusters, min(wanted, n // 4, MAX_COMPONENTS))
    return Sizes(settings.rank or rank, settings.components or components)
