"""Checks of a fit against rows: a correction that overshoots, and residuals that are too small."""

import numpy as np

from hetgp_jax.fitted import FittedGP
from hetgp_jax.rows.sources import Rows, Source
from uq_jax.warning import warn

_MEND = (
    "The black box may have memorised these rows. Fit on rows that it was not trained on, or on "
    "out-of-fold predictions, as from sklearn.model_selection.cross_val_predict."
)


def correction_share(fitted: FittedGP, rows: Rows) -> np.ndarray:
    """(D,) the least-squares share of the residual mean to add, if it is clearly below 1.

    The noise has one shape everywhere. When that is far from true, as with a target that is mostly
    zeros, the best density can have a mean that is worse than the black box's.
    """
    x, y, prediction = rows
    corrected = fitted.predict(x, prediction).prediction.reshape(y.shape)
    unit = fitted._scaling.unit
    correction = (corrected - prediction) / unit
    pull = correction * np.clip((y - corrected) / unit, -20, 20)
    overshoots = pull.sum(0) < -2 * np.linalg.norm(pull, axis=0)
    change = np.divide(pull.sum(0), (correction**2).sum(0), np.zeros(len(unit)), where=overshoots)
    return np.maximum(1 + change, 0)


def warn_if_exact(rows: Rows) -> None:
    """Without validation rows, only a black box that repeats its targets can be caught."""
    exact = np.abs(rows.y - rows.prediction) <= 1e-5 * rows.y.std(0)
    if np.any(exact.mean(0) > 0.9):
        warn(f"Nearly all residuals are zero, so the intervals will be too small. {_MEND}")


def warn_if_narrow(fitted: FittedGP, validation: Source) -> None:
    """Warn if 95% intervals miss too many validation rows."""
    from scipy.special import bdtrc

    rows, misses = 0, np.zeros(len(fitted._scaling.unit), int)
    for x, y, prediction in validation:
        low, high = np.reshape(fitted.predict(x, prediction).interval(0.95), (2, *y.shape))
        rows, misses = rows + len(y), misses + ((y < low) | (y > high)).sum(0)
    # A sound fit may miss up to 9%; warn only when chance cannot explain the excess over that.
    if bdtrc(misses.max() - 1, rows, 0.09) < 0.01 / len(misses):
        warn(
            f"95% intervals cover only {1 - misses.max() / rows:.0%} of the validation rows: "
            f"the residuals that were fitted are too small. {_MEND}"
        )
