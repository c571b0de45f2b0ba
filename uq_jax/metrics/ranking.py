"""Does a score put the errors, or the unfamiliar rows, at the top? Its scale plays no part."""

import numpy as np
from numpy.typing import ArrayLike

from uq_jax.metrics import inputs
from uq_jax.rows import alignment


def auroc(positive: ArrayLike, score: ArrayLike) -> float:
    """The chance that a positive row (wrong, or unfamiliar) outscores another; ties count half."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(*_detection(positive, score)))


def aupr(positive: ArrayLike, score: ArrayLike) -> float:
    """Average precision on the positive rows. A useless score gets their share of all rows."""
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(*_detection(positive, score)))


def fpr95(positive: ArrayLike, score: ArrayLike) -> float:
    """The share of negative rows flagged by the highest threshold that flags 95% of positives."""
    from sklearn.metrics import roc_curve

    false_rate, true_rate, _ = roc_curve(*_detection(positive, score), drop_intermediate=False)
    return float(false_rate[np.argmax(true_rate >= 0.95)])


def aurc(error: ArrayLike, score: ArrayLike) -> float:
    """Area under the risk-coverage curve: the mean of the running error, most certain row first.

    `error` is whether each row was wrong, or any loss that is not negative. Lower is better.
    """
    alignment.check(error=error, score=score)
    error = inputs.error("error", error)
    return float(running_risk(error, inputs.real("score", score, error)).mean())


def ause(error: ArrayLike, score: ArrayLike, *, relative: bool = False) -> float:
    """Area between the sparsification curve and that of a perfect ranking (Ilg et al. 2018).

    It is in the units of `error`, or with `relative` a share of the mean error. Lower is better.
    """
    alignment.check(error=error, score=score)
    error = inputs.error("error", error)
    area = aurc(error, score) - aurc(error, error)
    return area / float(error.mean()) if relative and error.any() else area


def spearman(error: ArrayLike, score: ArrayLike) -> float:
    """Rank correlation, with tied rows at their mean rank."""
    from scipy import stats

    return float(stats.spearmanr(*_varying(error, score)).statistic)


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


def _detection(positive: ArrayLike, score: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    alignment.check(positive=positive, score=score)
    positive = inputs.binary("positive", positive)
    score = inputs.real("score", score, positive)
    if np.ptp(positive) == 0:
        raise ValueError(
            f"positive is {bool(positive.flat[0])} in every row, so there is nothing to tell "
            "apart. Pass rows of both kinds."
        )
    return positive.ravel(), score.ravel()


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
