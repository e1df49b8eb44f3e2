"""The audit's compiled loops over the k-NN graph and the int8 codes."""

import numpy as np

from mngs_core._jit import jit_entry, jit_routine


@jit_routine
def _product(left: np.ndarray, right: np.ndarray) -> int:
    total = np.int32(0)
    for j in range(len(left)):
        total = np.int32(total + np.int32(left[j]) * np.int32(right[j]))
    return int(total)


@jit_entry
def mean_products(codes: np.ndarray, steps: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return each code's mean product with its `others`, of which -1 is none; NaN if all are."""
    means = np.empty(len(codes))
    for row in range(len(codes)):
        total = count = 0.0
        for other in others[row]:
            if other >= 0:
                total += steps[row] * steps[other] * _product(codes[row], codes[other])
                count += 1
        means[row] = total / count
    return means


@jit_entry
def count_votes(
    neighbours: np.ndarray,
    weights: np.ndarray,
    classes: np.ndarray,
    beliefs: np.ndarray,
    n_classes: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's `width` candidate classes, and their shares of its neighbours' votes.

    An image votes for its `classes` with its `beliefs`, times the weight of its rank. The first
    candidate is its own first class. The next have the most votes. The rest, and always the last
    unless `width` takes in every class, are a sample of the other classes, and have no share.
    """
    candidates = np.empty((len(neighbours), width), np.int32)
    shares = np.zeros((len(neighbours), width), np.float32)
    votes = np.zeros(n_classes, np.float32)
    voted = np.empty(neighbours.shape[1] * classes.shape[1], np.int32)
    for row in range(len(neighbours)):
        count = 0
        for rank, other in enumerate(neighbours[row]):
            for at in range(classes.shape[1] if other >= 0 else 0):
                number, vote = classes[other, at], weights[rank] * beliefs[other, at]
                if vote > 1e-4:
                    voted[count] = number
                    count += votes[number] == 0
                    votes[number] += vote
        best, spare = classes[row, 0], row % n_classes
        for place in range(width):
            if place and (votes[best] <= 0 or place == width - 1 < n_classes - 1):
                while votes[spare] < 0:
                    spare = (spare + 1) % n_classes
                best = spare
            else:
                shares[row, place] = votes[best]
            candidates[row, place], votes[best] = best, -1
            for number in voted[:count]:
                if votes[number] > votes[best]:
                    best = number
        for number in voted[:count]:
            votes[number] = 0
        for number in candidates[row]:
            votes[number] = 0
    return candidates, shares


@jit_entry
def class_sums(
    points: np.ndarray, classes: np.ndarray, beliefs: np.ndarray, n_classes: int
) -> np.ndarray:
    """Return each class's sum of the points, weighted by their `beliefs` in their `classes`."""
    sums = np.zeros((n_classes, points.shape[1]))
    for row in range(len(points)):
        for at in range(classes.shape[1]):
            if beliefs[row, at] > 1e-4:
                total, belief = sums[classes[row, at]], beliefs[row, at]
                for j in range(points.shape[1]):
                    total[j] += belief * points[row, j]
    return sums


@jit_entry
def squared_distances(points: np.ndarray, means: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the squared distance from each int8 point to the int8 mean of each candidate."""
    distances = np.zeros(candidates.shape, np.float32)
    for row in range(len(points)):
        point = points[row]
        own = _product(point, point)
        for place, number in enumerate(candidates[row]):
            mean = means[number]
            distances[row, place] = own - 2 * _product(point, mean) + _product(mean, mean)
    return distances
