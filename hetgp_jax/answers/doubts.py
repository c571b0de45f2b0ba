"""Warnings that the fitted residuals are too small, as a black box's are on its own rows."""

from collections.abc import Iterable

import numpy as np

from hetgp_jax.answers.uncertainty import Uncertainty
from uq_jax.warning import warn

_EXACT = 1e-5  # A residual under this share of the targets' deviation is only rounding.
_NEARLY_ALL = 0.9
# A sound fit's 95% intervals may miss up to 9% of new rows. Only an excess over that which chance
# gives less than once in a hundred times is worth a warning.
_LEVEL, _SOUND_MISSES, _FALSE_ALARMS = 0.95, 0.09, 0.01
_MEND = (
    "The black box may have memorised these rows. Fit on rows that it was not trained on, or on "
    "out-of-fold predictions, as from sklearn.model_selection.cross_val_predict."
)


def warn_if_exact(y: np.ndarray, prediction: np.ndarray) -> None:
    """Warn of a black box that repeats its (N, D) targets: only that shows without new rows."""
    exact = np.abs(y - prediction) <= _EXACT * y.std(0)
    if np.any(exact.mean(0) > _NEARLY_ALL):
        warn(f"Nearly all residuals are zero, so the intervals will be too small. {_MEND}")


def warn_if_narrow(answers: Iterable[tuple[Uncertainty, np.ndarray]], noun: str) -> None:
    """Warn if intervals miss too many new rows, given as batches of results and (N, D) targets."""
    from scipy.special import bdtrc  # It is slow to import.

    rows, misses = 0, np.zeros((), int)
    for u, y in answers:
        low, high = np.reshape(u.interval(_LEVEL), (2, *y.shape))
        rows, misses = rows + len(y), misses + ((y < low) | (y > high)).sum(0)
    if bdtrc(misses.max() - 1, rows, _SOUND_MISSES) < _FALSE_ALARMS / len(misses):
        warn(
            f"{_LEVEL:.0%} intervals cover only {1 - misses.max() / rows:.0%} of the {noun} rows: "
            f"the residuals that were fitted are too small. {_MEND}"
        )
