"""The hits that a search returns."""

from dataclasses import dataclass

from mngs_core.search.gallery import Row, Tile


@dataclass(frozen=True, init=False)
class Hit:
    path: str
    id: str
    score: float
    """1 for the same image; about 0 for two that have nothing in common."""
    cluster: int
    view_scores: dict[str, float]
    other_paths: tuple[str, ...]
    """Further files with the same bytes."""

    def __init__(
        self,
        path: str,
        id: str,
        score: float,
        cluster: int,
        view_scores: dict[str, float],
        other_paths: tuple[str, ...],
    ) -> None:
        # A frozen dataclass's own `__init__` takes twice as long, which shows in a search's time.
        own = self.__dict__
        own["path"], own["id"], own["score"] = path, id, score
        own["cluster"], own["view_scores"], own["other_paths"] = cluster, view_scores, other_paths


def gallery_rows(hits: list[Hit]) -> list[Row]:
    return [("", [Tile(hit.id, hit.path, f"{hit.score:.3f}") for hit in hits])] if hits else []
