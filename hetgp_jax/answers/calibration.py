"""The conformal scores that a calibrated fit keeps."""

import dataclasses
from typing import Any

import numpy as np

from uq_jax.conformal import Scores

# A row's score comes out a little differently in another batch, or under the user's `jit`. Where
# many rows tie at the quantile, that rounding would leave them all just outside the interval. So
# each score is raised by this share of itself, and of the reach that is its unit.
_ROUNDING = 1e-3


def of(scores: np.ndarray, strata: Any) -> Scores:
    """From (N, ...) `scores` and (N,) labels or None. They are sorted, so no row can be traced."""
    found = Scores.of(scores + _ROUNDING * (1 + scores), strata)
    codes = np.broadcast_to(found.codes.reshape(-1, *[1] * (scores.ndim - 1)), scores.shape)
    values = np.take_along_axis(found.values, np.lexsort((found.values, codes), axis=0), axis=0)
    return dataclasses.replace(found, values=values, codes=np.sort(found.codes))
