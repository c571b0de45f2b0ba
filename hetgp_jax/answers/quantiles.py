"""The tails and quantiles of `predictive`'s mixture, for T targets at once.

Targets lie on the last axis of every array, and sums over the Gaussians are matrix products. On a
CPU that is several times quicker than `vmap` of one target.
"""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jax.scipy.stats import norm

from hetgp_jax.answers.predictive import Spread
from hetgp_jax.gp import tails
from hetgp_jax.likelihoods import Components

# Of Gauss-Hermite over g: enough for the answer, and for a guess that one more step makes right.
_NODES, _ROUGH_NODES = 12, 3
# Newton's method doubles the digits, so a step this small leaves an error of about its square.
_SMALL_STEP, _SMALL_ROUGH_STEP = 3e-3, 3e-2
# The search runs on a sinh scale, where 16 is four million typical deviations.
_REACH, _LONGEST_STEP = 16.0, 2.0
# After so many steps every other one halves the bracket, so the last leaves it under 1e-5.
_FREE_STEPS, _MOST_STEPS = 8, 52
# For `rough_quantiles`: in typical deviations of the noise, and closest where most of it lies.
_GRID = np.sinh(np.linspace(-4.5, 4.5, 32, dtype=np.float32))
_GRID_NODES, _LEAST_TAIL = 2, 1e-6


def lower_tails(components: Components, spread: Spread, errors: jax.Array) -> jax.Array:
    """(S, T) the share of each target's residuals that fall below its S `errors`."""
    mixture = Gaussians.of(components, spread, _NODES)
    # Rounding must not keep the whole mass from being 1.
    return jax.lax.map(mixture.below, errors) / mixture.total(jnp.ones_like(mixture.weight))[None]


def lower_tail(components: Components, spread: Spread, error: jax.Array) -> jax.Array:
    """(T,) the same for one `error` each."""
    return lower_tails(components, spread, error[None])[0]


@jax.custom_jvp
def lower_quantile(components: Components, spread: Spread, tail: jax.Array) -> jax.Array:
    """(T,) the inverse of `lower_tail`, for a `tail` of at most a half."""
    unit = _typical_deviation(components, spread)
    # Polya's approximation of a Gaussian's quantile.
    at = -jnp.arcsinh(jnp.sqrt(jnp.abs(np.pi / 2 * jnp.log(4 * tail * (1 - tail)))))
    at = _solved(Gaussians.of(components, spread, _ROUGH_NODES), unit, tail, at, _SMALL_ROUGH_STEP)
    at = _solved(Gaussians.of(components, spread, _NODES), unit, tail, at, _SMALL_STEP)
    return unit * jnp.sinh(at)


@lower_quantile.defjvp
def _lower_quantile_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    # The quantile moves so as to undo the change of the tail at it.
    components, spread, tail = primals
    root = lower_quantile(components, spread, tail)
    _, change = jax.jvp(functools.partial(lower_tail, error=root), primals[:2], tangents[:2])
    return root, (tangents[2] - change) / Gaussians.of(components, spread, _NODES).density(root)


def central(components: Components, spread: Spread, tail: jax.Array) -> tuple[jax.Array, ...]:
    """(T,) each: the median, and the values that leave `tail` below and above them."""

    def one(asked: tuple[jax.Array, jax.Array]) -> jax.Array:
        share, mirror = asked
        turned = components._replace(location=mirror * components.location)
        return mirror * lower_quantile(turned, spread, share)

    shares = jnp.stack([jnp.full_like(tail, 0.5), tail, tail])
    return tuple(jax.lax.map(one, (shares, np.array([1, 1, -1], np.float32))))


def rough_quantiles(components: Components, spread: Spread, scores: jax.Array) -> jax.Array:
    """(L, T) rising values, near the quantiles at the levels of (L, T) rising normal `scores`."""
    mixture, unit = (
        Gaussians.of(components, spread, _GRID_NODES),
        _typical_deviation(components, spread),
    )
    below = jax.lax.map(mixture.below, _GRID[:, None] * unit[None])
    at = ndtri(jnp.clip(below, _LEAST_TAIL, 1 - _LEAST_TAIL))

    def along(found: jax.Array, piece: Any) -> tuple[jax.Array, None]:
        start, run, rise = piece
        return found + rise * jnp.clip((scores - start[None]) / run[None], 0, 1), None

    pieces = at[:-1], jnp.maximum(jnp.diff(at, axis=0), _LEAST_TAIL), np.diff(_GRID)
    return jax.lax.scan(along, jnp.full(scores.shape, _GRID[0], at.dtype), pieces)[0] * unit[None]


class Gaussians(NamedTuple):
    """One for each component and each node of g: the (G,) weights of those, and the rest (G, T)."""

    of_node: np.ndarray
    weight: jax.Array
    location: jax.Array
    precision: jax.Array  # One over the deviation.

    @classmethod
    def of(cls, components: Components, spread: Spread, count: int) -> Self:
        nodes, weights = np.array(np.polynomial.hermite_e.hermegauss(count), np.float32)
        mean, variance = spread.log_noise
        scale = jnp.exp((mean[None] + jnp.sqrt(variance)[None] * nodes[:, None]) / 2)[:, None]
        log_weight, location, unscaled = (field[None] for field in components)
        precision = jax.lax.rsqrt(spread.epistemic[None, None] + unscaled * scale**2)
        weight = jnp.broadcast_to(jax.nn.softmax(log_weight, axis=1), precision.shape)
        fields = (each.reshape(-1, len(mean)) for each in (weight, location * scale, precision))
        return cls(np.repeat(weights / weights.sum(), len(components.log_weight)), *fields)

    def below(self, error: jax.Array) -> jax.Array:
        return self.total(tails.below((error[None] - self.location) * self.precision))

    def density(self, error: jax.Array) -> jax.Array:
        return self.total(self.precision * norm.pdf((error[None] - self.location) * self.precision))

    def total(self, each: jax.Array) -> jax.Array:
        """(T,) the mixture's mean of (G, T) values."""
        return jnp.matmul(self.of_node, self.weight * each, precision="highest")


def _typical_deviation(components: Components, spread: Spread) -> jax.Array:
    log_variance = jnp.sum(jnp.exp(components.log_weight) * jnp.log(components.variance), axis=0)
    return jnp.sqrt(spread.epistemic + jnp.exp(spread.log_noise.mean + log_variance))


class _Search(NamedTuple):
    """(T,) where each target is, the bracket of its root, and whether it has yet to settle."""

    at: jax.Array
    low: jax.Array
    high: jax.Array
    going: jax.Array
    steps: jax.Array


def _solved(
    mixture: Gaussians, unit: jax.Array, tail: jax.Array, start: jax.Array, small: float
) -> jax.Array:
    """Where `unit * sinh(at)` has the `tail` below it, by Newton's method on the tail's logarithm.

    A step that would leave the bracket halves it instead. A target that has settled stays where it
    is, so its answer does not depend on the others.
    """

    def step(search: _Search) -> _Search:
        error = unit * jnp.sinh(search.at)
        below = mixture.below(error)
        excess = jnp.log(below / tail)
        newton = excess * below / (mixture.density(error) * jnp.hypot(unit, error))
        low = jnp.where(excess < 0, search.at, search.low)
        high = jnp.where(excess < 0, search.high, search.at)
        at = search.at - jnp.clip(newton, -_LONGEST_STEP, _LONGEST_STEP)
        settled = jnp.maximum(jnp.abs(newton), jnp.abs(excess)) < small
        free = (search.steps < _FREE_STEPS) | (search.steps % 2 == 1)
        at = jnp.where(settled | (free & (low < at) & (at < high)), at, (low + high) / 2)
        going = search.going & ~settled
        return _Search(jnp.where(search.going, at, search.at), low, high, going, search.steps + 1)

    start = start.astype(jnp.result_type(start, unit, mixture.location))
    reach = jnp.full_like(start, _REACH)
    first = _Search(start, -reach, reach, jnp.isfinite(unit), jnp.zeros((), int))
    return jax.lax.while_loop(lambda s: s.going.any() & (s.steps < _MOST_STEPS), step, first).at
