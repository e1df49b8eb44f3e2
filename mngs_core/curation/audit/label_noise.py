"""The probability that each label is wrong, given the image and how labels tend to be mistaken.

    P(class c | image x, label g)  ∝  softmax_c(κ evidence(x, c))  T[c, g]

The evidence comes from the other images: the neighbours' votes, and two classifiers. κ is how well
it predicts the labels, so labels that the images do not explain are left alone. EM fits the
transition matrix T: where cats are often filed as dogs, less evidence is needed to say so.

κ is not fitted with T, since doubt about every image explains evenly spread mistakes just as well.
"""

import numpy as np
import pyarrow as pa

from mngs_core.curation.audit import kernels
from mngs_core.curation.audit.evidence import (
    MAX_BLOCK,
    MAX_RIDGE_IMAGES,
    Beliefs,
    Discriminant,
    KernelRidge,
)

# An image's own label, the classes that most of its neighbours have, and a sample of the others.
CANDIDATES = 6
# The second round learns from the labels as the first corrected them. In a third, images would
# confirm their own labels through their neighbours.
ROUNDS, EM_STEPS = 2, 2
# The share of wrong labels from which EM starts, and the least that it may arrive at.
INITIAL_NOISE, MIN_NOISE = 0.1, 0.005
# In images: how strongly each row of T is drawn towards mistakes that are spread evenly.
PRIOR_IMAGES = 30
# The share of the votes that a class is granted though no neighbour has it.
VOTE_FLOOR = 0.03
# For each classifier, the factors that make log odds of its score and of the log of the votes.
DISCRIMINANT_SCALES, RIDGE_SCALES = (28.0, 1.5), (14.0, 0.5)


def infer_classes(
    codes: np.ndarray, neighbours: np.ndarray, labels: np.ndarray, trust: np.ndarray
) -> Beliefs:
    """Return the classes that each image may show, and their probabilities.

    Parameters
    ----------
    codes : int8 (n, 128)
    neighbours : int32 (n, k), nearest first, and -1 for none
    labels : (n,), numbers from 0
    trust : (n,), 1 for a label that is certain, -1 for one that says nothing, and otherwise 0
    """
    labels, n_classes = labels.astype(np.int32), int(labels.max()) + 1
    classifiers: list[tuple[tuple[float, float], Discriminant | KernelRidge]] = []
    # Among few images, each would bend the covariance towards its own label.
    if len(codes) > MAX_BLOCK:
        classifiers.append((DISCRIMINANT_SCALES, Discriminant(codes, labels, n_classes)))
    if len(codes) <= MAX_RIDGE_IMAGES:
        classifiers.append((RIDGE_SCALES, KernelRidge(codes, n_classes)))
    by_rank = 1 / np.arange(3, 3 + neighbours.shape[1], dtype=np.float32)
    beliefs = Beliefs(labels[:, None].copy(), np.ones((len(labels), 1), np.float32))
    for _ in range(ROUNDS):
        candidates, votes = kernels.count_votes(
            neighbours, by_rank / by_rank.sum(), *beliefs, n_classes, min(CANDIDATES, n_classes)
        )
        log_votes, evidence = np.log(votes + VOTE_FLOOR), np.zeros_like(votes)
        for (scale, vote_scale), classifier in classifiers:
            evidence += scale * classifier.scores(beliefs, candidates) + vote_scale * log_votes
        # From here the images lie on the last axis, along which NumPy is quickest.
        evidence = evidence.T.copy() / len(classifiers)
        evidence *= _predictability(evidence, labels)
        prior = _softmax(evidence + _sampling_offsets(votes.T, n_classes))
        posterior = _posterior(prior, candidates.T.copy(), trust, n_classes)
        beliefs = Beliefs(candidates, posterior.T.copy())
    return beliefs


def _sampling_offsets(votes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the log of the number of classes that each candidate stands for, (width, n).

    Without it, an image's label would look likely merely because it is always a candidate.
    """
    sampled = np.ascontiguousarray(votes == 0)
    sampled[0] = False
    counts = sampled.sum(axis=0, dtype=np.float32).clip(1)
    return sampled * np.log1p((n_classes - len(votes)) / counts)


def _predictability(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return how often the evidence alone gives an image its label: 0 by chance, 1 always."""
    agreement = np.mean(scores[0] > scores[1:].max(axis=0))
    chance = np.sum((np.bincount(labels) / len(labels)) ** 2)
    return max(float((agreement - chance) / (1 - chance)), 0)


def _posterior(
    prior: np.ndarray, candidates: np.ndarray, trust: np.ndarray, n_classes: int
) -> np.ndarray:
    """Fit T by EM, and return the candidates' probabilities given the labels, (width, n)."""
    # T is kept only for the pairs that occur, since there may be thousands of classes.
    pairs = candidates.astype(np.int64) * n_classes + candidates[0]
    encoded = pa.array(pairs.ravel()).dictionary_encode()
    entries = encoded.indices.to_numpy().reshape(pairs.shape)
    true, given = np.divmod(encoded.dictionary.to_numpy(), n_classes)

    def even_noise(share: float) -> np.ndarray:
        return (1 - share) * (true == given) + share / n_classes

    def judge(likelihood: np.ndarray) -> np.ndarray:
        likelihood[:, trust < 0] = 1
        likelihood[1:, trust > 0] = 0
        likelihood *= prior
        return likelihood / likelihood.sum(axis=0)

    posterior = judge(even_noise(INITIAL_NOISE)[entries])
    for _ in range(EM_STEPS):
        counts = np.bincount(entries.ravel(), posterior.ravel())
        sizes = np.bincount(true, counts)[true] + PRIOR_IMAGES
        counts += PRIOR_IMAGES * even_noise(max(1 - posterior[0].mean(), MIN_NOISE))
        # An image is left out of the counts that judge it, or it would vouch for itself.
        posterior = judge((counts[entries] - posterior) / sizes[entries])
    return posterior.astype(np.float32)


def _softmax(scores: np.ndarray) -> np.ndarray:
    """Normalise down the columns. The first row, an image's own label, never falls to zero."""
    shares = np.exp(scores - scores.max(axis=0))
    shares[0] += 1e-20
    return shares / shares.sum(axis=0)
