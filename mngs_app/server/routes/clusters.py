"""The clusters at each level, and the map."""

from fastapi import APIRouter, HTTPException, Request

from mngs_app.server.limits import MAX_PAGE
from mngs_app.server.responses import Json, page_of
from mngs_app.server.schemas import WAITING, Atlas, Clusters, ClusterSummary, Limit, Number, Offset
from mngs_app.server.service import snapshot_of
from mngs_app.server.snapshot import IndexSnapshot
from mngs_core.curation.clusters import Cluster

router = APIRouter(tags=["clusters"])


@router.get("/api/clusters", response_model=Clusters)
def list_clusters(
    request: Request,
    level: Number | None = None,
    parent: Number | None = None,
    offset: Offset = 0,
    limit: Limit = MAX_PAGE,
) -> Json:
    """The clusters of one level, each with the Gaussian components that were merged into it."""
    snapshot = snapshot_of(request)
    level = snapshot.index.cluster_level if level is None else level
    found = [one for one in snapshot.clusters(level) if parent in (None, one.parent)]
    about = {"level": level, "levels": snapshot.index.cluster_levels(), "fit": snapshot.fit}
    return page_of(found, offset, limit, lambda one: _summary(snapshot, one), **about)


@router.get("/api/clusters/{cluster}", response_model=ClusterSummary)
def describe_cluster(request: Request, cluster: Number, level: Number | None = None) -> Json:
    """One cluster. A refit numbers them anew."""
    snapshot = snapshot_of(request)
    if not (found := snapshot.cluster(cluster, level)):
        raise HTTPException(404, f"there is no cluster {cluster}")
    return Json(_summary(snapshot, found))


@router.get("/api/map", response_model=Atlas, responses=WAITING)
def get_map(request: Request) -> Json:
    """A grid cell for each image, near similar images."""
    return Json(snapshot_of(request).map())


def _summary(snapshot: IndexSnapshot, cluster: Cluster) -> dict[str, object]:
    components = [
        {"component": number, "size": size, "example": snapshot.component_examples()[number]}
        for number, size in cluster.components.items()
    ]
    examples = [example.id for example in cluster.examples]
    return vars(cluster) | {"title": cluster.title, "components": components, "examples": examples}
