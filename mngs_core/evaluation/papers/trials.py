"""The MNGS paper's protocol: fit one method to one draw, rank for its queries, and measure."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mngs_core.evaluation import metrics
from mngs_core.evaluation.papers.corpus import PROTOCOLS, Corpus, corpus_of
from mngs_core.evaluation.papers.study import ExperimentContext
from mngs_core.models.baselines.base import Retriever
from mngs_core.models.mngs.estimator import MNGS
from mngs_core.models.mngs.fit import mix
from mngs_core.models.mngs.spectral import merge_components, paper_order
from mngs_core.settings import Settings

LENGTHS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
"""Retrieval lengths, as fractions of the collection."""
TABLE_LENGTH = 0.1


@dataclass(frozen=True)
class Trial:
    """Means over one draw's queries. The times include reading and describing the images."""

    precision: dict[float, float]
    recall: dict[float, float]
    """Both by retrieval length."""
    average_precision: float
    training_seconds: float
    query_seconds: float


@dataclass(frozen=True)
class Parameters:
    """MNGS as the paper has it."""

    rank: int
    gaussians: int
    alpha: float = 0.15
    beta: float = 0.325
    views: str = "classic"


def chosen(name: str) -> Parameters:
    """Return the paper's choice for a data set."""
    return Parameters(PROTOCOLS[name].rank, PROTOCOLS[name].gaussians)


def run_trial(corpus: Corpus, draw: int, method: Retriever, views: str) -> Trial:
    """Measure a method. Beside the corpus's own `views`, "roots" is the default index's."""
    kind = "classic" if views == "roots" else views
    prepare: Callable[[np.ndarray], np.ndarray] = np.sqrt if views == "roots" else np.asarray
    images, queries = corpus.draws[draw]
    started = time.process_time()
    method.fit([prepare(view[images]) for view in corpus.views[kind]])
    fitted = time.process_time()
    orders = method.rank([prepare(view[queries]) for view in corpus.views[kind]])
    training = fitted - started + len(images) * corpus.seconds[kind]
    query = (time.process_time() - fitted) / len(queries) + corpus.seconds[kind]
    return _measure(corpus, draw, orders, training, query)


def mngs_trial(
    study: ExperimentContext, name: str, draw: int, seed: int, given: Parameters
) -> Trial:
    """Run MNGS by the paper. Another K reuses the chosen one's factorisation, untimed."""
    corpus, usual = corpus_of(study, name), replace(given, gaussians=chosen(name).gaussians)
    fit = study.once(("mngs", name, draw, seed, usual), lambda: _fit(corpus, draw, seed, usual))
    if given == usual:
        return fit.trial
    gaussians, clusters = _group_sizes(corpus, given)
    settings = Settings(paper=True, components=gaussians, clusters=clusters, seed=seed)
    mixture, _ = mix(fit.codes, fit.basis, settings)
    cluster_of, members = merge_components(mixture, settings), mixture.assign(fit.codes)
    orders = [paper_order(q, cluster_of, *members) for q in mixture.log_densities(fit.query_codes)]
    return _measure(corpus, draw, np.stack(orders), np.nan, np.nan)


@dataclass(frozen=True)
class _Fit:
    trial: Trial
    basis: np.ndarray
    codes: np.ndarray
    query_codes: np.ndarray


def _fit(corpus: Corpus, draw: int, seed: int, given: Parameters) -> _Fit:
    images, queries = corpus.draws[draw]
    gaussians, clusters = _group_sizes(corpus, given)
    model = MNGS(
        min(given.rank, len(images)),
        n_clusters=clusters,
        n_gaussians=gaussians,
        graph_weight=given.alpha,
        orthogonality_weight=given.beta,
        paper=True,
        random_state=seed,
    )
    trial = run_trial(corpus, draw, model, given.views)
    query_codes = model.transform([view[queries] for view in corpus.views[given.views]])
    return _Fit(trial, model.factors_.basis, model.codes_, query_codes)


def _group_sizes(corpus: Corpus, given: Parameters) -> tuple[int, int]:
    """Return K and C, lowered where a catalogue has fewer images or more classes."""
    gaussians = min(given.gaussians, len(corpus.draws[0][0]))
    return gaussians, min(corpus.n_classes, gaussians)


def _measure(corpus: Corpus, draw: int, orders: np.ndarray, training: float, query: float) -> Trial:
    images, queries = corpus.draws[draw]
    relevant = corpus.labels[images][orders] == corpus.labels[queries, None]
    return Trial(
        {length: metrics.precision_at_fraction(relevant, length).mean() for length in LENGTHS},
        {length: metrics.recall_at_fraction(relevant, length).mean() for length in LENGTHS},
        metrics.average_precision(relevant).mean(),
        training,
        query,
    )
