"""Finite-sample guarantees from held-out scores.

Each holds when held-out and new rows are exchangeable, whatever the quality of the model.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np

from uq_jax import checks
from uq_jax.warning import warn

# The name of a smaller stratum, such as one person's, is not kept. It could vouch for 80% at best.
MIN_STRATUM_ROWS = 5
_ROUNDING = 1e-9  # So that 20 * 0.95 counts as 19, and is not rounded up to 20.
# `risk_threshold` tries so many cut-offs, in so many sequences. Each start costs a share of the
# confidence, and saves the search from ending at one unlucky error among the safest rows.
_CANDIDATES, _STARTS = 80, 4


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Scores:
    """Nonconformity scores of held-out rows: larger means a worse miss.

    Attributes:
        values: (n, ...) scores. Each position after the first axis is calibrated on its own.
        codes: (n,) each row's index in `names`.
        names: The strata, as text; empty when there are none. None stands for all the rare ones.
    """

    values: Any
    codes: Any
    names: tuple[str | None, ...] = dataclasses.field(default=(), metadata={"static": True})

    @classmethod
    def of(cls, values: Any, strata: Any = None) -> Self:
        """Scores from (n, ...) `values`, with an optional label of any type for each row."""
        values = np.asarray(values)
        if strata is None:
            return cls(values, np.zeros(len(values), np.int32))
        given = labels("strata", strata, len(values))
        found, codes, counts = np.unique(given, return_inverse=True, return_counts=True)
        named = counts >= MIN_STRATUM_ROWS
        codes = np.where(named, np.cumsum(named) - 1, named.sum())[codes]
        names = found[named].tolist() + ([] if named.all() else [None])
        return cls(values, codes.astype(np.int32), tuple(names))

    def quantile(self, level: float, strata: Any = None) -> Any:
        """The score that a new row stays within with probability at least `level`.

        The result has shape `values.shape[1:]` or, given (N,) `strata`, one row for each new
        row. It is infinite, with a warning, where there are too few held-out rows.
        """
        if strata is None:
            return quantile(self.values, level)
        if not self.names:
            raise ValueError("strata was given here, but not to `calibrate`. Pass it to both.")
        asked = labels("strata", strata, np.size(strata)).tolist()
        # A stratum that `calibrate` saw rarely or never is one more group, with no rows.
        codes = {name: code for code, name in enumerate(dict.fromkeys([*self.names, *asked]))}
        groups = np.array([codes[name] for name in asked])
        return quantile_by_group(self.values, self.codes, level, groups, list(codes), "stratum")


def labels(name: str, value: Any, rows: int) -> np.ndarray:
    """(rows,) labels of any type as text, with 1 and 1.0 the same label."""
    # As objects, or NumPy would turn a NaN among text into the label "nan".
    array = np.array(value, object) if isinstance(value, list | tuple) else np.asarray(value)
    found = checks.like(name, array, (rows,)).tolist()
    found = [label.item() if isinstance(label, np.generic) else label for label in found]
    # NaN and NaT do not equal themselves, and the comparison of pandas' NA is itself NA.
    missing = [label is None or (label == label) is not True for label in found]
    if any(missing):
        raise ValueError(f"{name} has no value in row {missing.index(True)}. Label every row.")
    whole = (int(v) if isinstance(v, float | bool) and float(v).is_integer() else v for v in found)
    return np.array([str(label) for label in whole])


def rank(rows: Any, level: float) -> Any:
    """ceil((n + 1) level): the place of the split conformal quantile among n rising scores."""
    return np.maximum(np.ceil((np.asarray(rows) + 1) * level - _ROUNDING), 1).astype(int)


def quantile(values: Any, level: float) -> Any:
    """The split conformal quantile of (n, ...) `values`, which may be traced."""
    level, xp = checks.level(level), values.__array_namespace__()
    if (place := int(rank(len(values), level))) > len(values):
        warn_of_too_few(level, f", and there are {len(values)}")
        return xp.full(values.shape[1:], np.inf)
    ordered = np.partition(values, place - 1, axis=0) if xp is np else xp.sort(values, axis=0)
    return ordered[place - 1]


def quantile_by_group(
    values: Any, codes: Any, level: float, asked: np.ndarray, names: Sequence[Any], noun: str
) -> Any:
    """`quantile` within each of the groups `asked`: (len(asked), ...).

    Args:
        values, codes: (n, ...) scores and (n,) their groups. Traced ones give no warning.
        level: Between 0 and 1.
        asked: Numbers of groups.
        names, noun: The name of every group, and what to call one, for the warning.
    """
    level, xp = checks.level(level), values.__array_namespace__()
    column = (-1,) + (1,) * (values.ndim - 1)
    keys = xp.broadcast_to(codes.reshape(column), values.shape)
    ordered = xp.take_along_axis(values, xp.lexsort((values, keys), axis=0), axis=0)
    start, stop = (xp.searchsorted(xp.sort(codes), asked, side=side) for side in ("left", "right"))
    # Looked up, since a traced rank would be worked out in single precision.
    place = xp.asarray(rank(np.arange(len(values) + 1), level))[stop - start]
    too_few = place > stop - start
    if xp is np and too_few.any():
        first, others = too_few.argmax(), len(np.unique(asked[too_few])) - 1
        more = f" ({others + 1:,} have too few)" if others else ""
        rows = (stop - start)[first] or f"under {MIN_STRATUM_ROWS}"
        where = f" in {noun} {names[asked[first]]!r}, and there are {rows}{more}"
        warn_of_too_few(level, where)
    found = ordered[xp.minimum(start + place, len(values)) - 1]
    return xp.where(too_few.reshape(column), np.inf, found)


def warn_of_too_few(level: float, found: str) -> None:
    """Say how many calibration rows `level` needs, followed by what was `found`."""
    needed = math.ceil(level / (1 - level) - _ROUNDING)
    warn(
        f"A level of {level:g} needs at least {needed} calibration rows{found}, so nothing can be "
        "ruled out. Calibrate on more, or lower the level."
    )


def p_value(sorted_scores: Any, score: Any) -> Any:
    """The share of held-out scores, counting the new one, at least as large as `score`."""
    rows, xp = len(sorted_scores), score.__array_namespace__()
    return (1 + rows - xp.searchsorted(sorted_scores, score, side="left")) / (1 + rows)


def risk_threshold(risk: Any, wrong: Any, max_error: float, confidence: float) -> float:
    """The largest cut-off found whose accepted rows provably err at a rate under `max_error`.

    Each candidate gets an exact binomial test. Candidates are tested in rising order from a few
    starting points that share the allowed failure probability, and each sequence stops at its
    first failure (fixed-sequence testing, as in Learn then Test). `risk` must not have been
    ranked with the help of `wrong`. Returns minus infinity, with a warning, if none passes.
    """
    from scipy.stats import binom

    max_error = checks.level(max_error, "max_error")
    failure = 1 - checks.level(confidence, "confidence")
    order = np.argsort(risk, kind="stable")
    risk, errors = np.asarray(risk)[order], np.cumsum(np.asarray(wrong)[order])
    rows = len(risk)
    # With fewer accepted rows than this, even a run without errors proves nothing.
    needed = math.ceil(math.log(failure / _STARTS) / math.log1p(-max_error))
    best = -math.inf
    if rows >= needed:
        sizes = np.geomspace(needed, rows, _CANDIDATES).round().astype(int)
        accepted = np.searchsorted(risk, risk[sizes - 1], side="right")  # Ties stay together.
        passed = binom.cdf(errors[accepted - 1], accepted, max_error) <= failure / _STARTS
        for start in range(0, len(sizes), len(sizes) // _STARTS):
            if run := int(np.cumprod(passed[start:]).sum()):
                best = max(best, float(risk[accepted[start + run - 1] - 1]))
    if best == -math.inf:
        warn(
            f"No threshold can be shown to keep the error rate under {max_error:g}, so every row "
            f"is rejected. Of the calibration rows, {rows} are set aside for this test, which "
            f"needs at least {needed} without an error: that is half of {2 * needed}. Calibrate on "
            "more, or raise max_error."
        )
    return best
