"""How much of the residual mean is added to the black box's prediction."""

import numpy as np

_WILDEST_ERROR = 20  # In the residuals' deviations, so that one wild row cannot decide.
_CLEARLY = 2  # Standard errors by which the correction must overshoot before any is held back.


def share(
    y: np.ndarray,
    prediction: np.ndarray,
    corrected: np.ndarray,
    weights: np.ndarray,
    unit: np.ndarray,
) -> np.ndarray:
    """(D,) the least-squares share of the correction to add, if it is clearly below 1.

    Where the noise has a shape that the model cannot take, the best density can have a mean that is
    worse than the black box's.

    Args:
        y, prediction, corrected: (N, D) targets, and the black box's output without and with all
            of the correction.
        weights: (N, D), and 0 where a target is empty.
        unit: (D,) the residuals' deviation.
    """
    correction = (corrected - prediction) / unit
    error = np.clip(np.nan_to_num((y - corrected) / unit), -_WILDEST_ERROR, _WILDEST_ERROR)
    pull, size = weights * correction * error, np.sum(weights * correction**2, axis=0)
    overshoots = pull.sum(0) < -_CLEARLY * np.linalg.norm(pull, axis=0)
    change = np.divide(pull.sum(0), size, np.zeros(len(unit)), where=overshoots)
    return np.maximum(1 + change, 0)
