"""Other clustering libraries, each set up as its documentation advises for embeddings.

They are not dependencies of mngs: ``pip install evoc faiss-cpu hdbscan leidenalg``. Each function
takes vectors (n, n_features), the true number of subjects (which only k-means reads) and a seed.
"""

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

N_NEIGHBOURS = 15
EXACT_ROWS = 20_000
"""Among more vectors than this, neighbours are found through an IVF index."""


def evoc(vectors: np.ndarray, n_subjects: int, seed: int) -> np.ndarray:
    from evoc import EVoC

    return _adopt_noise(vectors, EVoC(random_state=seed).fit_predict(vectors))


def hdbscan(vectors: np.ndarray, n_subjects: int, seed: int) -> np.ndarray:
    """HDBSCAN on 50 principal components, with a minimum cluster size of 5."""
    from hdbscan import HDBSCAN

    reduced = PCA(min(50, *vectors.shape), random_state=seed).fit_transform(vectors)
    reduced /= np.linalg.norm(reduced, axis=1, keepdims=True)
    return _adopt_noise(vectors, HDBSCAN(min_cluster_size=5).fit_predict(reduced))


def leiden(vectors: np.ndarray, n_subjects: int, seed: int) -> np.ndarray:
    """Leiden's modularity on the nearest-neighbour graph, with Jaccard weights."""
    import igraph
    import leidenalg

    n, k = len(vectors), min(N_NEIGHBOURS + 1, len(vectors))
    columns = _nearest(vectors, vectors, k).ravel()
    chosen = csr_array((np.ones(n * k), columns, np.arange(n + 1) * k), shape=(n, n))
    shared = (chosen @ chosen.T).multiply((chosen + chosen.T) > 0).tocoo()
    upper = shared.row < shared.col
    graph = igraph.Graph(n, np.column_stack([shared.row, shared.col])[upper].tolist())
    jaccard = shared.data[upper] / (2 * k - shared.data[upper])
    kind = leidenalg.ModularityVertexPartition
    return np.array(leidenalg.find_partition(graph, kind, weights=jaccard, seed=seed).membership)


def kmeans(vectors: np.ndarray, n_subjects: int, seed: int) -> np.ndarray:
    return KMeans(n_subjects, n_init=3, random_state=seed).fit_predict(vectors)


PEERS = {"EVoC": evoc, "HDBSCAN": hdbscan, "Leiden": leiden, "k-means, told C": kmeans}


def _adopt_noise(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each point that a method calls noise the cluster of its nearest clustered point."""
    noise = labels < 0
    if noise.any() and not noise.all():
        labels[noise] = labels[~noise][_nearest(vectors[noise], vectors[~noise], 1)[:, 0]]
    return labels


def _nearest(queries: np.ndarray, vectors: np.ndarray, k: int) -> np.ndarray:
    import faiss

    if len(vectors) <= EXACT_ROWS:
        return faiss.knn(queries, vectors, k)[1]
    lists = round(len(vectors) ** 0.5)
    index = faiss.index_factory(vectors.shape[1], f"IVF{lists},Flat")
    index.train(vectors[: 40 * lists])
    index.add(vectors)
    return index.search(queries, k, params=faiss.SearchParametersIVF(nprobe=4))[1]
