"""Conformal answers: a distribution stretched about its median until it fits held-out rows."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from hetgp_jax.answers.bending import Bent
from hetgp_jax.answers.latent import Latent, namespace
from uq_jax import conformal
from uq_jax.conformal import Scores

# Scores count distance from the median in units of the reach to these quantiles.
_REFERENCE_TAIL = 0.05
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


class Reaches(NamedTuple):
    """Each target's median, and the distances from it to the two ends of its 90% interval."""

    median: Any
    below: Any
    above: Any

    @classmethod
    def of(cls, latent: Latent | Bent) -> Self:
        median, low, high = latent.central(_REFERENCE_TAIL)
        return cls(median, median - low, high - median)

    def score(self, value: Any) -> Any:
        """How far `value` lies from the median, where 1 is an end of that interval."""
        away = value - self.median
        return namespace(self, value).maximum(-away / self.below, away / self.above)

    def value(self, score: Any, side: Any) -> Any:
        """The inverse of `score`, below the median for `side` -1 and above it for 1."""
        return self.median + score * namespace(self, side).where(side > 0, self.above, -self.below)


class Conformal(NamedTuple):
    """`Latent`'s answers after `calibrate`, for rows with these `strata` or None.

    Half of the mass lies on each side of the median, and is spread there as the scores are.
    """

    latent: Latent | Bent
    reaches: Reaches
    scores: Scores
    strata: Any

    def quantile(self, tail: float, side: int) -> Any:
        if tail == 0.5:
            return self.reaches.median
        stretch = self.scores.quantile(1 - 2 * tail, self.strata)
        return self.reaches.value(stretch[None] if self.strata is None else stretch, side)

    def tail(self, value: Any, side: int) -> Any:
        xp, ranks = namespace(self[:3], value), self._ranks()
        level = ranks.among(self.reaches.score(value)) / (ranks.count + 1)
        level = xp.where(xp.isinf(value), 1, level)
        return 0.5 - side * xp.sign(value - self.reaches.median) * level / 2

    def draws(self, *arguments: Any) -> Any:
        """The latent's draws, each moved to the calibrated quantile of the level that it had."""
        plain = self.latent.draws(*arguments)
        xp, ranks = namespace(self[:3], plain), self._ranks()
        levels = 1 - 2 * self.latent.tail(plain, 1)

        def moved(level: Any) -> Any:
            return self.reaches.value(ranks.at(xp.abs(level)), xp.sign(level))

        return np.stack(list(map(moved, levels))) if xp is np else jax.lax.map(moved, levels)

    def _ranks(self) -> "_Ranks":
        scores, rows = self.scores, len(self.latent.centre)
        if self.strata is None:
            return _Ranks.of(scores.values, 0 * scores.codes, np.zeros(rows, int))
        codes = {name: code for code, name in enumerate(scores.names)}
        labels = conformal.labels("strata", self.strata, rows).tolist()
        if unknown := set(labels) - set(codes):
            raise ValueError(
                f"`calibrate` had too few rows of the stratum {min(unknown)!r}, or none. Calibrate "
                "on more, or leave strata out."
            )
        return _Ranks.of(scores.values, scores.codes, np.array([codes[each] for each in labels]))


class _Ranks(NamedTuple):
    """Looks N new rows up among the n calibration scores of their own strata.

    Attributes:
        ordered: (n, D) the scores, rising within each stratum.
        codes, asked: The strata of those, (n, 1), and of the new rows, (N, 1).
        start, count: Where each new row's stratum starts, and its size, to broadcast with targets.
    """

    ordered: Any
    codes: Any
    asked: Any
    start: Any
    count: Any

    @classmethod
    def of(cls, values: Any, codes: Any, asked: np.ndarray) -> Self:
        xp, column = namespace(values), (-1,) + (1,) * (values.ndim - 1)
        values = values.reshape(len(values), -1)
        order = xp.lexsort((values, xp.broadcast_to(codes[:, None], values.shape)), axis=0)
        codes = xp.sort(codes)
        start, stop = (xp.searchsorted(codes, asked, s).reshape(column) for s in ("left", "right"))
        ordered = xp.take_along_axis(values, order, axis=0)
        return cls(ordered, codes[:, None], asked[:, None], start, stop - start)

    def among(self, score: Any) -> Any:
        """How many scores of its stratum each target's `score` reaches."""
        xp = namespace(self, score)
        # One search serves all strata, since each gets a stretch of the line to itself.
        keys = 2 * self.codes + xp.arctan(self.ordered)
        sought = 2 * self.asked + xp.arctan(score.reshape(len(score), -1))
        places = [xp.searchsorted(*pair, "right") for pair in zip(keys.T, sought.T, strict=True)]
        return xp.stack(places, axis=1).reshape(score.shape) - self.start

    def at(self, level: Any) -> Any:
        """The conformal quantile of each target's `level`, or else its stratum's largest score."""
        xp = namespace(self, level)
        rank = xp.clip(xp.ceil((self.count + 1) * level).astype(int), 1, self.count)
        place = (self.start + rank - 1).reshape(len(level), -1)
        return xp.take_along_axis(self.ordered, place, axis=0).reshape(level.shape)
