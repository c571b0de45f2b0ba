"""A distribution whose quantiles were moved, one by one, to mend their coverage.

The quantile near each of the `LEVELS` moves to where a normal score says: 0 is the median as it
was, and 1.64 the 95% quantile. Values between two quantiles move along with them, and those beyond
the last keep their distance from it.
"""

from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.answers import quantiles
from hetgp_jax.answers.latent import Latent, namespace

# The median, and the ends of the 50%, 80%, 90%, 95% and 99% intervals.
LEVELS = np.array([0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.995])
SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])


class Bent(NamedTuple):
    """`Latent`'s answers, with its (..., K) quantiles moved from `before` to `after`.

    Both are in its deviations from its mean.
    """

    latent: Latent
    before: Any
    after: Any

    @classmethod
    def of(cls, latent: Latent, scores: Any) -> Self:
        """With the (..., K) rising `scores` to which each target's quantiles move."""
        xp = namespace(latent, scores)
        usual = xp.broadcast_to(SCORES, scores.shape)
        # Any rising values would do, so it is not worth solving for each.
        before = xp.asarray(latent.across(quantiles.rough_quantiles, usual), float)
        # Straight between two levels, and straight on past the outermost.
        piece = xp.searchsorted(SCORES[1:-1], scores)
        low, high = (xp.take_along_axis(before, piece + end, axis=-1) for end in (0, 1))
        start, run = (xp.asarray(each)[piece] for each in (SCORES, np.diff(SCORES)))
        return cls(latent, before, low + (high - low) * (scores - start) / run)

    @property
    def centre(self) -> Any:
        return self.latent.centre

    def quantile(self, tail: Any, side: Any) -> Any:
        return self.moved(self.latent.quantile(tail, side))

    def central(self, tail: float) -> tuple[Any, Any, Any]:
        median, low, high = map(self.moved, self.latent.central(tail))
        return median, low, high

    def tail(self, value: Any, side: Any) -> Any:
        return self.latent.tail(self.unmoved(value), side)

    def log_prob(self, value: Any) -> Any:
        xp, at = namespace(self, value), self.latent.standard(value)[..., None]
        within = (self.after[..., :-1] <= at) & (at < self.after[..., 1:])
        log_slope = xp.sum(within * xp.log(_gaps(self.before) / _gaps(self.after)), axis=-1)
        return self.latent.log_prob(self.unmoved(value)) + log_slope

    def draws(self, *arguments: Any) -> Any:
        return self.moved(self.latent.draws(*arguments))

    def moved(self, value: Any) -> Any:
        """Where a `value` of the latent goes. It may have one more first axis than the targets."""
        return self._mapped(value, self.before, self.after)

    def unmoved(self, value: Any) -> Any:
        """The inverse of `moved`."""
        return self._mapped(value, self.after, self.before)

    def _mapped(self, value: Any, sources: Any, targets: Any) -> Any:
        centre, deviation = self.centre[None], self.latent.deviation[None]
        standard = (value.reshape(-1, *self.centre.shape) - centre) / deviation
        found = _along(standard, sources, targets)
        return (centre + deviation * found).reshape(value.shape)


def _along(at: Any, sources: Any, targets: Any) -> Any:
    """(S, ...) the heights `at` these places, of the straight pieces through (..., K) points."""
    xp, sources, targets = namespace(at, sources, targets), sources[None], targets[None]
    found = targets[..., 0] + xp.minimum(at - sources[..., 0], 0)
    found += xp.maximum(at - sources[..., -1], 0)
    runs, rises = _gaps(sources), xp.diff(targets)
    for k in range(len(LEVELS) - 1):  # A loop keeps the memory to that of `at`.
        found += rises[..., k] * xp.clip((at - sources[..., k]) / runs[..., k], 0, 1)
    return found


def _gaps(points: Any) -> Any:
    xp = namespace(points)
    return xp.maximum(xp.diff(points), np.finfo(np.float32).eps)  # Rounding may close one.
