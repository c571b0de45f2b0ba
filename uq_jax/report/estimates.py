"""A figure with its 95% interval, and the paired difference of two.

The rows are dealt into groups, and a figure is worked out again on halves of those, chosen so that
each two groups meet equally often (balanced half-samples). Unlike the jackknife, that also suits a
figure that jumps, as FPR95 does. The positions of one row stay together, since they err together.
Methods share the halves, so what they have in common cancels in a difference.
"""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import linalg, special

from uq_jax import checks

Arrays = Mapping[str, np.ndarray]  # What one method said under one seed, for each counted entry.

_GROUPS, _TAIL = 31, 0.975
# With more entries, each group is large enough to be scored alone, at a fifteenth of the cost.
_MOST_TO_HALVE = 30_000


class Estimate(NamedTuple):
    """A figure, and the ends of its 95% interval. They are NaN if the rows are too few for one."""

    value: float
    low: float
    high: float


def mean(values: np.ndarray) -> float:
    """Of the entries that are not NaN, which stands for one that the figure is not about."""
    counted = values[~np.isnan(values)]
    return float(counted.mean()) if counted.size else math.nan


class Figure(NamedTuple):
    """A column of a report: the `statistic` of the `arrays` with these names.

    Attributes:
        scale: A share of the entries; else between 0 and 1; positive; or any number.
        better: 1 if more is better, -1 if less is, and 0 if that depends.
        bias: The standard errors by which chance alone can lift it above 0.
    """

    name: str
    arrays: tuple[str, ...]
    statistic: Callable[..., float] = mean
    scale: Literal["share", "unit", "positive", "any"] = "share"
    better: int = 0
    bias: float = 0


class Entries(NamedTuple):
    """The entries that count, of arrays of some `shape`.

    Attributes:
        counted: True for them, in that shape; None if all count.
        row: (n,) the row of each.
    """

    shape: tuple[int, ...]
    counted: np.ndarray | None
    row: np.ndarray

    @classmethod
    def where(cls, mask: Any, shape: tuple[int, ...]) -> "Entries":
        """Those where `mask`, which covers the leading axes, is true."""
        every = cls(shape, None, np.repeat(np.arange(shape[0]), math.prod(shape[1:])))
        if mask is None:
            return every
        given = checks.array("mask", mask)
        if given.shape != shape[: given.ndim] or not np.isin(given, (0, 1)).all():
            raise ValueError(
                f"mask must hold booleans for the leading axes of {shape}, and has the shape "
                f"{given.shape} and type {given.dtype}."
            )
        if not (counted := every.of(given.astype(bool))).any():
            raise ValueError("mask is false everywhere. It must be true for what counts.")
        return every if counted.all() else cls(shape, counted.reshape(shape), every.row[counted])

    def of(self, values: np.ndarray) -> np.ndarray:
        """(n,) from `values`, which cover the leading axes."""
        column = values.reshape(values.shape + (1,) * (len(self.shape) - values.ndim))
        spread = np.broadcast_to(column, self.shape)
        return spread.ravel() if self.counted is None else spread[self.counted]

    def lots(self, arrays: Arrays) -> np.ndarray:
        """(n,) a random number for each entry's row, by the row's `arrays` and not its place."""
        keys = [np.bincount(self.row, np.sign(a) * np.log1p(np.abs(a))) for a in arrays.values()]
        place = np.argsort(np.lexsort(keys))
        return np.random.default_rng(0).permutation(len(place))[place[self.row]]


class Sample(NamedTuple):
    """One figure of one method.

    Attributes:
        seeds: (S,) its value for each.
        replicas: (G,) scaled so that their variance is that of its mean over the seeds. NaN where
            the figure is not defined, as for a half without errors.
        rows: How many it was taken on.
        trials: The rows that bear on it, if those decide its interval; else None.
    """

    figure: Figure
    seeds: np.ndarray
    replicas: np.ndarray
    rows: int
    trials: int | None


class Rows:
    """Some of the entries, at these `places`, with their rows dealt into groups."""

    def __init__(self, places: np.ndarray, lots: np.ndarray) -> None:
        self._places = places
        distinct, self._row = np.unique(lots[places], return_inverse=True)
        self.count = len(distinct)
        group = self._row % _GROUPS
        alone = len(places) > _MOST_TO_HALVE and self.count >= _GROUPS
        design = np.eye(_GROUPS) if alone else linalg.hadamard(_GROUPS + 1)[1:, 1:]
        self._parts = [part for chosen in design > 0 if (part := chosen[group]).any()]
        # For a mean, this gives the replicas the variance that the groups' own means would imply.
        taken = (design[0] > 0).sum()
        self._scale = math.sqrt(taken * (_GROUPS - 1) / (_GROUPS * (_GROUPS - taken)))

    def sample(self, figure: Figure, seeds: Sequence[Arrays]) -> Sample | None:
        """None where the figure is not defined, or needs an array that the method lacks."""
        if not set(figure.arrays) <= set(seeds[0]):
            return None
        taken = [[arrays[name][self._places] for name in figure.arrays] for arrays in seeds]
        values = np.array([_value(figure, arrays) for arrays in taken])
        if np.isnan(values).any():
            return None
        replicas = [
            np.mean([_value(figure, [a[part] for a in arrays]) for arrays in taken])
            for part in self._parts
        ]
        scaled = self._scale * np.array(replicas)
        return Sample(figure, values, scaled, self.count, self._trials(figure, taken))

    def _trials(self, figure: Figure, taken: list[list[np.ndarray]]) -> int | None:
        """Counted for a plain share, and for a figure of 0 or 1, whose replicas cannot vary."""
        first, *_ = taken[0]
        bearing = ~np.isnan(first) if figure.scale == "share" else first != 0
        rows = len(np.unique(self._row[bearing]))
        plain = figure.scale == "share" and len(taken) == 1 and rows == bearing.sum()
        at_an_end = figure.scale in ("share", "unit") and _value(figure, taken[0]) in (0, 1)
        return max(rows, 1) if plain or at_an_end else None


def estimate(sample: Sample) -> Estimate:
    """The mean over the seeds. Its interval allows for chance in the rows and in the seeds."""
    value, scale = float(sample.seeds.mean()), sample.figure.scale
    if sample.trials is not None:
        return _wilson(value, sample.trials, float(special.ndtri(_TAIL)))
    error, quantile = _error(sample.replicas, sample.rows, sample.seeds)
    if bias := sample.figure.bias:
        low, high = value - (quantile + bias) * error, value + quantile * error
        return Estimate(value, float(np.maximum(low, 0)), high)
    if error > 0 and scale in ("share", "unit") and 0 < value < 1:
        return _wilson(value, value * (1 - value) / error**2, quantile)
    if error > 0 and scale == "positive":
        factor = math.exp(quantile * error / value)
        return Estimate(value, value / factor, value * factor)
    return Estimate(value, value - quantile * error, value + quantile * error)


def difference(one: Sample, other: Sample) -> Estimate:
    """`one` minus `other`, which were taken on the same rows."""
    with np.errstate(invalid="ignore"):  # Both may be infinite.
        value = float(one.seeds.mean() - other.seeds.mean())
        error, quantile = _error(one.replicas - other.replicas, one.rows, one.seeds, other.seeds)
    return Estimate(value, value - quantile * error, value + quantile * error)


def _value(figure: Figure, arrays: Sequence[np.ndarray]) -> float:
    with contextlib.suppress(ValueError):  # The arrays are checked, so the figure is undefined.
        return figure.statistic(*arrays)
    return math.nan


def _error(replicas: np.ndarray, rows: int, *seeds: np.ndarray) -> tuple[float, float]:
    """The standard error, and Student's quantile for Welch's degrees of freedom."""
    replicas = replicas[~np.isnan(replicas)]
    if min(len(replicas), rows) < 2 or not np.isfinite(np.concatenate([replicas, *seeds])).all():
        return math.nan, math.nan
    parts = [(replicas.var(ddof=1), min(len(replicas), rows) - 1)]
    parts += [(each.var(ddof=1) / len(each), len(each) - 1) for each in seeds if len(each) > 1]
    if not (variance := sum(part for part, _ in parts)):
        return 0.0, 0.0
    freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in parts)
    return math.sqrt(variance), float(special.stdtrit(freedom, _TAIL))


def _wilson(share: float, trials: float, quantile: float) -> Estimate:
    """Wilson's score interval, which stays between 0 and 1 and is not empty at either."""
    pull = quantile**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, max(min(centre - reach, share), 0), min(max(centre + reach, share), 1))
