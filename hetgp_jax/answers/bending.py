"""A distribution whose quantiles were moved, one by one, to mend their coverage.

The quantile near each of the `LEVELS` moves to where a normal score says: 0 is the median as it
was, and 1.64 the 95% quantile. Values between two quantiles move along with them, and those beyond
the last keep their distance from it.
"""

from statistics import NormalDist
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri

from hetgp_jax.answers import predictive
from hetgp_jax.answers.latent import Latent, namespace
from hetgp_jax.likelihoods import Components

# The median, and the ends of the 50%, 80%, 90%, 95% and 99% intervals.
LEVELS = np.array([0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.995])
SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
# In typical deviations of the noise, and closest where most of it lies.
_GRID = np.sinh(np.linspace(-4.5, 4.5, 32, dtype=np.float32))
_LEAST_TAIL = 1e-6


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
        before = xp.asarray(latent.each(_quantiles, 0.0), float)
        usual = xp.broadcast_to(SCORES, before.shape)
        slopes = xp.diff(before) / xp.diff(usual)
        after = _along(xp.moveaxis(scores, -1, 0), usual, before, slopes[..., 0], slopes[..., -1])
        return cls(latent, before, xp.moveaxis(after, 0, -1))

    @property
    def centre(self) -> Any:
        return self.latent.centre

    def quantile(self, tail: Any, side: Any) -> Any:
        return self.moved(self.latent.quantile(tail, side))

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
        found = _along(standard, sources, targets, *np.ones((2, *self.centre.shape), np.float32))
        return (centre + deviation * found).reshape(value.shape)


def _quantiles(components: Components, spread: predictive.Spread, _: jax.Array) -> jax.Array:
    """Near enough, at a sixth of the cost of solving for each: any rising values would do."""
    log_variance = jnp.sum(jnp.exp(components.log_weight) * jnp.log(components.variance))
    grid = jnp.sqrt(spread.epistemic + jnp.exp(spread.log_noise.mean + log_variance)) * _GRID
    tails = jax.vmap(predictive.lower_tail, (None, None, 0))(components, spread, grid)
    return jnp.interp(SCORES, ndtri(jnp.clip(tails, _LEAST_TAIL, 1 - _LEAST_TAIL)), grid)


def _along(at: Any, sources: Any, targets: Any, first_slope: Any, last_slope: Any) -> Any:
    """(S, ...) the heights `at` these places, of the straight pieces through (..., K) points."""
    xp, sources, targets = namespace(at, sources, targets), sources[None], targets[None]
    found = targets[..., 0] + first_slope[None] * xp.minimum(at - sources[..., 0], 0)
    found += last_slope[None] * xp.maximum(at - sources[..., -1], 0)
    runs, rises = _gaps(sources), xp.diff(targets)
    for k in range(len(LEVELS) - 1):  # A loop keeps the memory to that of `at`.
        found += rises[..., k] * xp.clip((at - sources[..., k]) / runs[..., k], 0, 1)
    return found


def _gaps(points: Any) -> Any:
    xp = namespace(points)
    return xp.maximum(xp.diff(points), np.finfo(np.float32).eps)  # Rounding may close one.
