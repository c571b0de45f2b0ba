"""The kinds of array that metrics, plots and reports accept.

Each check returns a float64 copy, or raises an error that names the first bad row.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from uq_jax import checks


def real(name: str, value: ArrayLike, like: np.ndarray | None = None) -> np.ndarray:
    """Finite numbers, in the shape of `like` if that is given."""
    return unbounded(name, checks.numeric(name, value), like)


def unbounded(name: str, value: ArrayLike, like: np.ndarray | None = None) -> np.ndarray:
    """Numbers that may be infinite, as the ends of an interval or a log density can be."""
    result = checks.array(name, value).astype(np.float64)
    _require(name, result, ~np.isnan(result), "hold no NaN")
    return result if like is None else checks.like(name, result, like.shape)


def binary(name: str, value: ArrayLike) -> np.ndarray:
    result = real(name, value)
    rule = "be booleans, or 0 and 1 (what happened comes first, the score second)"
    return _require(name, result, (result == 0) | (result == 1), rule)


def probability(name: str, value: ArrayLike, like: np.ndarray) -> np.ndarray:
    """Half-precision numbers are read as the decimals that they stand for: 0.7, not 0.6992."""
    given = checks.array(name, value)
    result = real(name, given, like)
    _require(name, result, (result >= 0) & (result <= 1), "lie between 0 and 1")
    if given.dtype.itemsize == 2:
        rounded = result.round(2)
        return np.where(rounded.astype(given.dtype) == given.reshape(like.shape), rounded, result)
    return result


def error(name: str, value: ArrayLike) -> np.ndarray:
    result = real(name, value)
    return _require(name, result, result >= 0, "not be negative (pass absolute or squared errors)")


def variance(name: str, value: ArrayLike, like: np.ndarray, *, zero: bool = True) -> np.ndarray:
    result = real(name, value, like)
    if zero:
        return _require(name, result, result >= 0, "not be negative (is it a log variance?)")
    return _require(name, result, result > 0, "be above 0 to give a density")


def interval(
    low: ArrayLike, high: ArrayLike, like: np.ndarray, owner: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    """Two ends in order. `owner`, such as " of 'HetGP'", follows their names in an error."""
    low, high = unbounded(f"low{owner}", low, like), unbounded(f"high{owner}", high, like)
    return _require(f"low{owner}", low, low <= high, "not exceed high"), high


def middle(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Of checked intervals. Of one that is open it is the finite end, or 0 if there is none."""
    ends = np.stack([low, high])
    return ends.sum(axis=0, where=np.isfinite(ends)) / np.isfinite(ends).sum(axis=0).clip(1)


def methods(name: str, value: object) -> None:
    """Refuse all but a dict with something in it."""
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict keyed by method name, such as {{'mine': ...}}.")
    if not value:
        raise ValueError(f"{name} is empty. Pass at least one method.")


def _require(name: str, value: np.ndarray, holds: np.ndarray, rule: str) -> np.ndarray:
    if not holds.all():
        row = checks.first_row(~holds)
        raise ValueError(f"{name} must {rule}, but row {row} has {value[~holds][0]:.9g}.")
    return value
