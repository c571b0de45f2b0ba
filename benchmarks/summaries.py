"""Figures of several runs, as one table cell or as a verdict; and the clock for methods."""

import time
from collections.abc import Callable, Iterable
from typing import Any, Literal

import jax
import numpy as np
from numpy.typing import ArrayLike

Verdict = Literal["holds", "holds in part", "too close to tell", "does not hold", "not comparable"]


def spread(values: Iterable[float | None]) -> str | None:
    """The mean and the deviation over seeds, or None if any figure is missing."""
    found = np.array(list(values), float)
    if not np.isfinite(found).all():
        return None
    return f"{found.mean():.3f} ± {found.std():.3f}" if len(found) > 1 else f"{found[0]:.3f}"


def error_of_difference(a: ArrayLike, b: ArrayLike) -> float:
    """The standard error of the difference between the means of two sets of unpaired seeds."""
    found = (np.asarray(seeds) for seeds in (a, b))
    return float(np.sqrt(sum(seeds.var() / max(len(seeds) - 1, 1) for seeds in found)))


def gained(difference: float, error: float) -> bool | None:
    """Whether a difference is a gain, or None if it is within two standard errors of 0."""
    return bool(difference > 0) if abs(difference) > 2 * error else None


def verdict(cases: Iterable[Any]) -> Verdict:
    """From whether each case of a claim came out as the paper says; None is neither."""
    found = list(cases)
    if any(found):
        return "holds" if all(found) else "holds in part"
    return "too close to tell" if all(case is None for case in found) else "does not hold"


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """What `work` returns, once the device has finished it, and its processor seconds."""
    start = time.process_time()
    return jax.block_until_ready(work()), time.process_time() - start
