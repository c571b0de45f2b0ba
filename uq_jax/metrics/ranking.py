"""Does a score put the errors, or the unfamiliar rows, at the top? Its scale plays no part."""

import numpy as np
from numpy.typing import ArrayLike

from uq_jax.metrics import inputs, seeds
from uq_jax.rows import alignment


@seeds.for_each
def auroc(positive: ArrayLike, score: ArrayLike) -> float:
    """The chance that a positive row (wrong, or unfamiliar) outscores another; ties count half."""
    hits, false_alarms = _flagged(positive, score)
    return float(np.trapezoid(hits, false_alarms) / (hits[-1] * false_alarms[-1]))


@seeds.for_each
def aupr(positive: ArrayLike, score: ArrayLike) -> float:
    """Average precision on the positive rows. A useless score gets their share of all rows."""
    hits, false_alarms = _flagged(positive, score)
    return float(np.diff(hits) @ (hits[1:] / (hits + false_alarms)[1:]) / hits[-1])


@seeds.for_each
def fpr95(positive: ArrayLike, score: ArrayLike) -> float:
    """The share of negative rows flagged by the highest threshold that flags 95% of positives."""
    hits, false_alarms = _flagged(positive, score)
    return float(false_alarms[np.argmax(hits / hits[-1] >= 0.95)] / false_alarms[-1])


@seeds.for_each
def aurc(error: ArrayLike, score: ArrayLike) -> float:
    """Area under the risk-coverage curve: the mean of the running error, most certain row first.

    `error` is whether each row was wrong, or any loss that is not negative. Lower is better.
    """
    alignment.check(error=error, score=score)
    error = inputs.error("error", error)
    return float(running_risk(error, inputs.real("score", score, error)).mean())


@seeds.for_each
def ause(error: ArrayLike, score: ArrayLike, *, relative: bool = False) -> float:
    """Area between the sparsification curve and that of a perfect ranking (Ilg et al. 2018).

    It is in the units of `error`, or with `relative` a share of the mean error. Lower is better.
    """
    alignment.check(error=error, score=score)
    error = inputs.error("error", error)
    area = aurc(error, score) - aurc(error, error)
    return area / float(error.mean()) if relative and error.any() else area


@seeds.for_each
def spearman(error: ArrayLike, score: ArrayLike) -> float:
    """Rank correlation, with tied rows at their mean rank."""
    from scipy import stats

    return float(stats.spearmanr(*_varying(error, score)).statistic)


@seeds.for_each
def pearson(error: ArrayLike, score: ArrayLike) -> float:
    """Linear correlation. Unlike the other ranking metrics, it changes if the score is warped."""
    from scipy import stats

    return float(stats.pearsonr(*_varying(error, score)).statistic)


def running_risk(error: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Mean error of the 1, 2, ..., N most certain entries of checked arrays.

    Entries with equal scores share their mean error: the average over every order of the tie.
    """
    _, tie, sizes = np.unique(score.ravel(), return_inverse=True, return_counts=True)
    shared = np.bincount(tie, weights=error.ravel()) / sizes
    return np.cumsum(np.repeat(shared, sizes)) / np.arange(1, error.size + 1)


def _flagged(positive: ArrayLike, score: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """How many positives and how many negatives each falling threshold flags, from none to all.

    A report asks hundreds of times, and scikit-learn's checks would take most of its time.
    """
    alignment.check(positive=positive, score=score)
    positive = inputs.binary("positive", positive)
    score = inputs.real("score", score, positive)
    if np.ptp(positive) == 0:
        raise ValueError(
            f"positive is {bool(positive.flat[0])} in every row, so there is nothing to tell "
            "apart. Pass rows of both kinds."
        )
    _, tie = np.unique(-score.ravel(), return_inverse=True)
    hits, rows = (np.r_[0, np.bincount(tie, each).cumsum()] for each in (positive.ravel(), None))
    return hits, rows - hits


def _varying(error: ArrayLike, score: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    alignment.check(error=error, score=score)
    error = inputs.real("error", error)
    score = inputs.real("score", score, error)
    for name, value in (("error", error), ("score", score)):
        if np.ptp(value) == 0:
            raise ValueError(
                f"{name} is the same in every row, so it has no correlation. "
                "`aurc` and `ause` accept a constant."
            )
    return error.ravel(), score.ravel()
