"""Warnings that the fitted residuals are too small, as a black box's are on its own rows, and
that the support is too narrow.
"""

import numpy as np

from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.supports.support import Support
from uq_jax.warning import warn

_EXACT = 1e-5  # A residual under this share of the targets' deviation is only rounding.
_NEARLY_ALL = 0.9
# A sound fit's 95% intervals may miss up to 9% of new rows. Only an excess over that which chance
# gives less than once in a hundred times is worth a warning.
_LEVEL, _SOUND_MISSES, _FALSE_ALARMS = 0.95, 0.09, 0.01
_MEND = (
    "The black box may have memorised the fitted rows. Fit on rows that it was not trained on, or "
    "on out-of-fold predictions, as from sklearn.model_selection.cross_val_predict."
)


def warn_if_exact(y: np.ndarray, prediction: np.ndarray) -> None:
    """Warn of a black box that repeats its (N, D) targets: only that shows without new rows."""
    exact = np.abs(y - prediction) <= _EXACT * np.nanmean(np.abs(y - np.nanmean(y, 0)), 0)
    if np.any(exact.sum(0) > _NEARLY_ALL * np.sum(~np.isnan(y), axis=0)):
        warn(f"Nearly all residuals are zero, so the intervals will be too small. {_MEND}")


def warn_if_impossible(supports: tuple[Support, ...], y: np.ndarray) -> None:
    """Warn of new (N, D) targets that the fit rules out."""
    for support, column in zip(supports, y.T, strict=True):
        if len(outside := column[support.excludes(column)]):
            warn(
                f"Targets such as {outside[0]:.12g} lie outside the fit's support, which is "
                f"{support}, and the fit gives them no chance. Fit again with the right support=, "
                "or with support=(None, None) for no limits."
            )


def missed(u: Uncertainty, y: np.ndarray) -> np.ndarray:
    """(N, D) whether each target lies outside the interval that `warn_if_narrow` judges."""
    low, high = u.interval(_LEVEL)
    y = y.reshape(low.shape)
    return ((y < low) | (y > high)).reshape(len(y), -1)


def warn_if_narrow(missed: np.ndarray, noun: str) -> None:
    """Warn if too many new rows are `missed`, by a fit that is not calibrated."""
    from scipy.special import bdtrc  # It is slow to import.

    (rows, outputs), misses = missed.shape, missed.sum(0).max()
    if bdtrc(misses - 1, rows, _SOUND_MISSES) < _FALSE_ALARMS / outputs:
        warn(
            f"As fitted, {_LEVEL:.0%} intervals cover only {1 - misses / rows:.0%} of the {noun} "
            "rows: unless those come from another source, the residuals that `fit` saw were too "
            f"small. {_MEND}"
        )
