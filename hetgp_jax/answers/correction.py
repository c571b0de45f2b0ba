"""How much of the residual mean is added to the black box's prediction."""

import numpy as np

_WILDEST_ERROR = 20  # In the residuals' deviations, so that one wild row cannot decide.
_CLEARLY = 2  # Standard errors by which the correction must overshoot before any is held back.


def share(
    y: np.ndarray, prediction: np.ndarray, corrected: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """(D,) the least-squares share of the correction to add, if it is clearly below 1.

    The noise has one shape everywhere. When that is far from true, as with a target that is mostly
    zeros, the best density can have a mean that is worse than the black box's.

    Args:
        y, prediction, corrected: (N, D) targets, and the black box's output without and with all
            of the correction.
        unit: (D,) the residuals' deviation.
    """
    correction = (corrected - prediction) / unit
    pull = correction * np.clip((y - corrected) / unit, -_WILDEST_ERROR, _WILDEST_ERROR)
    overshoots = pull.sum(0) < -_CLEARLY * np.linalg.norm(pull, axis=0)
    change = np.divide(pull.sum(0), (correction**2).sum(0), np.zeros(len(unit)), where=overshoots)
    return np.maximum(1 + change, 0)
