"""`Index`: the public face of one published version, for search and for curation."""

from mngs_core.curation.clusters import Cluster, list_clusters
from mngs_core.search.searcher import Hit, Searcher


class Index(Searcher):
    """An immutable version of an index. It may be shared between threads."""

    def clusters(self, examples: int = 5) -> list[Cluster]:
        """Return the clusters by number, each with this many example images."""
        return list_clusters(self.collection, examples)

    def _collapse(self, hits: list[Hit]) -> list[Hit]:
        from mngs_core.curation.duplicates import collapse

        return collapse(self, hits)
