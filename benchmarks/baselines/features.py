"""Scores from a trained classifier's features. Larger means less certain.

Logits are (N, classes) and features, the last hidden layer, are (N, width). `bank` is the
features of every training row. All arithmetic is in float64 on the host.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize, special
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks.baselines.classification import log_chance_of_error

_CHUNK = 2000


def class_distances(bank: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(N, classes) from each of `rows`, of any shape, to the nearest training row of each class."""
    bank, rows = (array.reshape(len(array), -1) for array in (bank, rows))
    each = (bank[labels == label] for label in range(labels.max() + 1))
    return 1e-6 + np.column_stack([pairwise_distances_argmin_min(rows, own)[1] for own in each])


def distrust(distances: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Minus the log of the trust score (Jiang et al. 2018), from `class_distances`."""
    own = np.arange(distances.shape[1]) == predicted[:, None]
    return np.log(distances[own] / np.where(own, np.inf, distances).min(axis=1))


def energy(logits: np.ndarray) -> np.ndarray:
    """Free energy at temperature 1 (Liu et al. 2020)."""
    return -special.logsumexp(logits, axis=1)


def mahalanobis(bank: np.ndarray, labels: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Squared distance to the nearest class mean under a shared covariance (Lee et al. 2018).

    On unit-length features this is Mahalanobis++ (Mueller and Hein 2025).
    """
    means = np.stack([bank[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    centred = bank - means[labels]
    precision = linalg.pinvh(centred.T @ centred / len(bank))  # dead units make it singular
    return np.min([((features - m) @ precision * (features - m)).sum(1) for m in means], axis=0)


def residual_norm(
    bank: np.ndarray, weight: np.ndarray, bias: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """The length of features outside the bank's principal subspace (Wang et al. 2022).

    The origin is where the logits vanish. The subspace takes half of the bank's dimensions, about
    the paper's share, not counting those that dead units leave empty.
    """
    origin = -bias @ np.linalg.pinv(weight)
    moment = (bank - origin).T @ (bank - origin)
    principal = np.linalg.matrix_rank(moment, hermitian=True) // 2
    minor = np.linalg.eigh(moment).eigenvectors[:, : len(moment) - principal]
    return lambda features: np.linalg.norm((features - origin) @ minor, axis=1)


def vim(
    bank_logits: np.ndarray, bank_residuals: np.ndarray, logits: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Log odds of a virtual class whose logit is the scaled residual (Wang et al. 2022)."""
    scale = bank_logits.max(axis=1).mean() / bank_residuals.mean()
    return scale * residuals + energy(logits)


def sirc(bank_residuals: np.ndarray, logits: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Log of max softmax's doubt, inflated by an unusual residual (Xia and Bouganis 2022)."""
    z = (residuals - bank_residuals.mean()) / bank_residuals.std()
    return log_chance_of_error(logits, logits.argmax(axis=1)) + np.logaddexp(0, z - 3)


def laplace_logits(
    bank: np.ndarray, weight: np.ndarray, bias: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """Logits of a last-layer Laplace approximation (Kristiadi et al. 2020; Daxberger et al. 2021).

    The Hessian is full, the prior maximises the marginal likelihood, and the link is the probit.
    """
    bank, features = (np.pad(f, ((0, 0), (0, 1)), constant_values=1) for f in (bank, features))
    head = np.vstack([weight, bias])
    # Softmax ignores a shift of all logits, so the data never pin that direction down. Left in,
    # its prior variance would swamp the probit, which looks at each logit alone.
    head = head - head.mean(axis=1, keepdims=True)
    curvatures, directions = np.linalg.eigh(head_hessian(bank, head))
    curvatures = curvatures.clip(min=0)
    precision = prior_precision(curvatures, squared_norm=np.square(head).sum())
    roots = (directions / np.sqrt(curvatures + precision)).reshape(*head.T.shape, -1)
    roots = roots - roots.mean(axis=0)
    variances = np.stack([(features @ (r @ r.T) * features).sum(axis=1) for r in roots], axis=1)
    return features @ head / np.sqrt(1 + np.pi / 8 * variances)


def head_hessian(bank: np.ndarray, head: np.ndarray) -> np.ndarray:
    """Hessian of the summed cross-entropy in `head.T.ravel()`; `head` is (width, classes)."""
    hessian = np.zeros((head.size, head.size))
    for rows in np.split(bank, range(_CHUNK, len(bank), _CHUNK)):
        weighted = special.softmax(rows @ head, axis=1)[:, :, None] * rows[:, None, :]
        flat = weighted.reshape(len(rows), -1)
        hessian += linalg.block_diag(*(weighted.transpose(1, 2, 0) @ rows)) - flat.T @ flat
    return hessian


def prior_precision(curvatures: np.ndarray, squared_norm: float) -> float:
    """The isotropic prior precision at which the Laplace marginal likelihood peaks."""

    def slope(log_precision: float) -> float:
        precision = np.exp(log_precision)
        return np.sum(curvatures / (curvatures + precision)) - precision * squared_norm

    return float(np.exp(optimize.brentq(slope, -30, 30)))
