"""The two plainest scores of a trained classifier: max softmax, and the distance to neighbours.

Larger means less certain. Logits are (N, classes) and features, the last hidden layer, are
(N, width). `bank` is the features of every training row.
"""

import numpy as np
from scipy import special
from sklearn.neighbors import NearestNeighbors

NEIGHBOURS = 1  # the strongest of 1, 3, 10 and 50 on the development problems of `trust`
DROPOUT_PASSES = 10


def chance_of_error(logits: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """One minus the probability of class `predicted`, averaged over a leading axis of samples.

    With a network's own logits this is max softmax (Hendrycks and Gimpel 2017). Samples are asked
    about the base network's class, not their own favourite, because its errors are the ones scored.
    """
    return np.atleast_2d(np.exp(log_chance_of_error(logits, predicted))).mean(axis=0)


def log_chance_of_error(logits: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Sums the other classes: subtracting from 1 would tie every confident row at 0."""
    others = np.where(np.arange(logits.shape[-1]) == predicted[:, None], -np.inf, logits)
    return special.logsumexp(others, axis=-1) - special.logsumexp(logits, axis=-1)


def neighbour_distance(bank: np.ndarray, features: np.ndarray, k: int = NEIGHBOURS) -> np.ndarray:
    """Euclidean distance to the k-th nearest training row (Sun et al. 2022)."""
    index = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(bank)
    return index.kneighbors(features)[0][:, -1]
