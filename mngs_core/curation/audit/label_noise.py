"""The probability that each label is wrong, given the image and how labels tend to be mistaken.

    P(class c | image x, label g)  ∝  softmax_c(w · evidence(x, c))  T[c, g]

The evidence comes from the other images: the neighbours' votes, and two classifiers. The weights w
and the transition matrix T are fitted together by EM. So evidence that predicts the labels badly
gets little weight, and where cats are often filed as dogs, less of it is needed to say so.
"""

import math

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
ROUNDS, EM_STEPS = 2, 5
# The share of wrong labels from which EM starts.
INITIAL_NOISE = 0.1
# In images: how strongly each row of T is drawn towards mistakes that are spread evenly.
PRIOR_IMAGES = 3
# The share of the votes that a class is granted though no neighbour has it.
VOTE_FLOOR = 0.03
# These bring the discriminant and the ridge to the scale of log odds, so that w starts at 1.
DISCRIMINANT_SCALE, RIDGE_SCALE = 12.0, 5.0
MAX_WEIGHT = 20
# The images to which w is fitted.
SAMPLE = 10_000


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
    classifiers: list[tuple[float, Discriminant | KernelRidge]] = []
    # Among few images, each would bend the covariance towards its own label.
    if len(codes) > MAX_BLOCK:
        classifiers.append((DISCRIMINANT_SCALE, Discriminant(codes, labels, n_classes)))
    if len(codes) <= MAX_RIDGE_IMAGES:
        classifiers.append((RIDGE_SCALE, KernelRidge(codes, n_classes)))
    by_rank = 1 / np.arange(3, 3 + neighbours.shape[1], dtype=np.float32)
    beliefs = Beliefs(labels[:, None].copy(), np.ones((len(labels), 1), np.float32))
    model = _NoiseModel(labels, n_classes, 1 + len(classifiers))
    for _ in range(ROUNDS):
        candidates, votes = kernels.count_votes(
            neighbours, by_rank / by_rank.sum(), *beliefs, n_classes, min(CANDIDATES, n_classes)
        )
        scores = [scale * one.scores(beliefs, candidates) for scale, one in classifiers]
        evidence = np.stack([one.T for one in (np.log(votes + VOTE_FLOOR), *scores)])
        posterior = model.fit(evidence, _sampling_offsets(votes.T, n_classes), candidates.T, trust)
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


class _NoiseModel:
    """w and T. Its arrays have the images on their last axis, along which NumPy is quickest."""

    def __init__(self, labels: np.ndarray, n_classes: int, n_evidence: int) -> None:
        self._labels, self._n_classes = labels, n_classes
        self._weights = np.ones(n_evidence, np.float32)
        self._least_weights = np.zeros(n_evidence)

    def fit(
        self, evidence: np.ndarray, offsets: np.ndarray, candidates: np.ndarray, trust: np.ndarray
    ) -> np.ndarray:
        """Return the posterior (width, n) for evidence (n_evidence, width, n)."""
        # T is kept only for the pairs that occur, since there may be thousands of classes.
        pairs = candidates.astype(np.int64) * self._n_classes + self._labels
        encoded = pa.array(pairs.ravel()).dictionary_encode()
        entries = encoded.indices.to_numpy().reshape(pairs.shape)
        true, given = np.divmod(encoded.dictionary.to_numpy(), self._n_classes)
        likelihood = self._even_noise(true == given, INITIAL_NOISE)[entries]
        evidence = evidence - evidence[:, :1]
        sample = slice(None, None, math.ceil(len(trust) / SAMPLE))
        for _ in range(EM_STEPS):
            likelihood[:, trust < 0] = 1
            likelihood[1:, trust > 0] = 0
            self._fit_weights(*(one[..., sample].copy() for one in (evidence, offsets, likelihood)))
            posterior = _softmax(np.tensordot(self._weights, evidence, 1) + offsets) * likelihood
            posterior /= posterior.sum(axis=0)
            counts = np.bincount(entries.ravel(), posterior.ravel())
            noise = max(1 - posterior[0].mean(), 1 / len(trust))
            sizes = np.bincount(true, counts)[true]
            counts += PRIOR_IMAGES * self._even_noise(true == given, noise)
            # An image is left out of the counts that judge it, or it would vouch for itself.
            likelihood = (counts[entries] - posterior) / (sizes + PRIOR_IMAGES)[entries]
        # The next round's evidence is cleaner. Were w free to fall then, it could explain evenly
        # spread mistakes as doubt about every image.
        self._least_weights = self._weights
        return posterior

    def _even_noise(self, is_right: np.ndarray, noise: float) -> np.ndarray:
        return (1 - noise) * is_right + noise / self._n_classes

    def _fit_weights(
        self, evidence: np.ndarray, offsets: np.ndarray, likelihood: np.ndarray
    ) -> None:
        """Take a few steps towards the w under which the given labels are likeliest."""
        from scipy.optimize import minimize

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            prior = _softmax(np.tensordot(weights, evidence, 1) + offsets)
            joint = prior * likelihood
            total = joint.sum(axis=0)
            gradient = np.tensordot(evidence, prior - joint / total, 2) / len(total)
            return -np.log(total).mean(), gradient

        bounds, options = [(least, MAX_WEIGHT) for least in self._least_weights], {"maxiter": 4}
        found = minimize(objective, self._weights, jac=True, bounds=bounds, options=options)
        self._weights = found.x.astype(np.float32)


def _softmax(scores: np.ndarray) -> np.ndarray:
    """Normalise down the columns. The first row, an image's own label, never falls to zero."""
    shares = np.exp(scores - scores.max(axis=0))
    shares[0] += 1e-20
    return shares / shares.sum(axis=0)
