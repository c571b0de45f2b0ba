"""What can be made of a classifier's logits, (N, classes), with labelled calibration rows."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from benchmarks.baselines.classification import log_chance_of_error
from uq_jax import metrics


def log_odds(logits: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Against class `predicted`, whose probability is averaged over any leading axis of samples."""
    logits = logits.reshape(-1, *logits.shape[-2:])
    own = special.log_softmax(logits, axis=-1)[:, np.arange(len(predicted)), predicted]
    others = log_chance_of_error(logits, predicted)
    return special.logsumexp(others, axis=0) - special.logsumexp(own, axis=0)


def temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits with the least cross-entropy (Guo et al. 2017)."""

    def loss(log_temperature: float) -> float:
        logs = special.log_softmax(logits / np.exp(log_temperature), axis=1)
        return -logs[np.arange(len(labels)), labels].mean()

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-4, 4)).x))


def platt(score: np.ndarray, wrong: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From scores to the chance of error, by logistic regression on these (Platt 1999)."""
    centre, spread = score.mean(), score.std()
    fitted = LogisticRegression(C=100).fit((score[:, None] - centre) / spread, wrong)
    return lambda new: fitted.predict_proba((new[:, None] - centre) / spread)[:, 1]


def p_norm(logits: np.ndarray, wrong: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Minus the largest centred logit over their p-norm (Cattelan and Silva 2024).

    As there, p gives these rows the least AURC, and max softmax stays if no p does better.
    """

    def score(new: np.ndarray, p: int | None) -> np.ndarray:
        if p is None:
            return log_odds(new, new.argmax(axis=1))
        centred = new - new.mean(axis=1, keepdims=True)
        return -centred.max(axis=1) / (np.linalg.norm(centred, p, axis=1) if p else 1)

    best = min((None, *range(11)), key=lambda p: metrics.aurc(wrong, score(logits, p)))
    return lambda new: score(new, best)


def thresholded(score: np.ndarray, wrong: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """ATC (Garg et al. 2022): 1 above the score that as many of these rows pass as are wrong."""
    limit = np.quantile(score, 1 - wrong.mean())
    return lambda new: (new > limit).astype(float)
