"""The mass, density and moments of targets that come from a `Latent` through a `Link`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

from hetgp_jax.answers import predictive, quantiles
from hetgp_jax.answers.bending import Bent
from hetgp_jax.answers.latent import Latent, namespace
from hetgp_jax.gp import tails
from hetgp_jax.likelihoods import Components
from hetgp_jax.supports.link import Link
from uq_jax.rows import batches

_ENDLESS = 1e6  # Deviations, for the width of a cell that has only one end.
_LEAST_TAIL = 1e-6  # That float32 can find a quantile for.
_CHUNK_TARGETS = 2**14  # Each takes a few numbers for every knot, on the host.
_NODES = 3  # Of Gauss-Hermite, by which moments average over g.
_LEAST_VARIANCE = 1e-9  # Of the latent one's, for a target that is all but sure to be on a bound.


def log_prob(said: Latent | Bent, link: Link, y: Any) -> Any:
    """The log mass of each target that has some, and else its log density."""
    xp = namespace(said, link, y)
    low, high = link.cell(y, xp)
    density = said.log_prob(xp.where(xp.isinf(low), high, low)) + xp.log(link.slope(y, xp))
    if isinstance(said, Bent):
        low, high = said.unmoved(low), said.unmoved(high)
    latent = said.latent if isinstance(said, Bent) else said
    edge = xp.where(xp.isinf(low), high, low)
    endless = xp.isinf(high - low)
    width = xp.where(endless, _ENDLESS, xp.where(endless, 0, high - low) / latent.deviation)
    signed = xp.where(xp.isinf(low), -width, xp.where(width > 0, width, 1))
    mass = latent.each(predictive.log_mass, (latent.standard(edge), signed))
    return xp.where(link.allows(y, xp), xp.where(width > 0, mass, density), -np.inf)


def imputed(latent: Latent | Bent, link: Link, y: np.ndarray) -> np.ndarray:
    """For each target, a latent value that gives it, drawn as `latent` expects; or else infinity.

    Unlike the targets these do not tie, and they have the latent's distribution if that is right.
    """
    low, high = link.cell(y, np)
    below = np.random.default_rng(0).uniform(latent.tail(low, -1), latent.tail(high, -1))
    tail = np.maximum(np.minimum(below, 1 - below), _LEAST_TAIL)
    drawn = np.clip(latent.quantile(tail, np.where(below > 0.5, 1, -1)), low, high)
    return np.where(link.allows(y, np), drawn, np.inf)


class Moments(NamedTuple):
    """Of the targets. `epistemic` is the variance that the GP's doubt gives their mean."""

    centre: Any
    aleatoric: Any
    epistemic: Any


def moments(latent: Latent, link: Link) -> Moments:
    if namespace(latent, link) is jnp:
        return _moments(latent, link, jnp)
    size = max(_CHUNK_TARGETS // latent.centre[0].size, 1)
    chunks = (slice(start, start + size) for start in range(0, len(latent.centre), size))
    return batches.join(
        _moments(batches.take(latent, at), batches.take(link, at), np) for at in chunks
    )


class _Pieces(NamedTuple):
    """The target as straight pieces in the latent value, both in the latent's deviations.

    Attributes:
        ends: (J,) where the pieces meet.
        intercept, slope: (J + 1,) of each piece.
        rounding: (J + 1,) the variance that rounding adds on it.
    """

    ends: Any
    intercept: Any
    slope: Any
    rounding: Any


def _moments(latent: Latent, link: Link, xp: Any) -> Moments:
    typical, deviation = link.target(latent.centre, xp), latent.deviation
    centre, unit = latent.centre[..., None], deviation[..., None]
    knots, heights = (xp.concatenate([a[..., :1], a], axis=-1) for a in (link.knots, link.heights))
    low, high, half = (each[..., None] for each in (link.low, link.high, link.half))

    # A piece is flat beyond a bound, and where it holds only one whole number.
    is_first, is_last = np.eye(knots.shape[-1], dtype=bool)[[0, -1]].reshape(
        2, *[1] * typical.ndim, -1
    )
    is_single = (half > 0) & (xp.diff(knots, axis=-1, append=knots[..., -1:]) == 1)
    on_low, on_high = is_first & xp.isfinite(low), is_last & xp.isfinite(high)
    flat = is_single | on_low | on_high
    level = xp.where(on_low, knots - half, knots + half)
    sloping = knots + (centre - heights) / link.slopes
    pieces = _Pieces(
        ends=(link.heights - centre) / unit,
        intercept=(xp.where(flat, level, sloping) - typical[..., None]) / unit,
        slope=xp.where(flat, 0, 1 / link.slopes),
        rounding=xp.where(flat, 0, (2 * half / unit) ** 2 / 12),
    )
    mean, variance, response = latent.across(_of_pieces, pieces)
    mean = xp.clip(typical + deviation * mean, link.low, link.high)
    epistemic = response**2 * latent.epistemic
    least = _LEAST_VARIANCE * deviation**2
    return Moments(mean, xp.maximum(deviation**2 * variance - epistemic, least), epistemic)


def _of_pieces(
    components: Components, spread: predictive.Spread, pieces: _Pieces
) -> tuple[jax.Array, ...]:
    """(T,) the targets' means and variances, and each mean's derivative in the latent mean."""
    mixture = quantiles.Gaussians.of(components, spread, _NODES)
    location, deviation = mixture.location, 1 / mixture.precision
    square = location**2 + deviation**2

    def past(end: jax.Array) -> tuple[jax.Array, ...]:
        """The integrals of 1, z and z^2 past an `end`, and the density there."""
        score = (location - end[None]) * mixture.precision
        beyond, height = tails.below(score), norm.pdf(score)
        return (
            mixture.total(beyond),
            mixture.total(location * beyond + deviation * height),
            mixture.total(square * beyond + deviation * (location + end[None]) * height),
            mixture.total(height * mixture.precision),
        )

    *integrals, density = jax.lax.map(past, pieces.ends)
    whole = jnp.ones(location.shape[1]), mixture.total(location), mixture.total(square)
    mass, first, second = (
        -jnp.diff(each, axis=0, prepend=start[None], append=0)
        for each, start in zip(integrals, whole, strict=True)
    )
    _, a, b, rounding = pieces
    mean = jnp.sum(a * mass + b * first, axis=0)
    squares = jnp.sum((a**2 + rounding) * mass + 2 * a * b * first + b**2 * second, axis=0)
    jumps = jnp.diff(a, axis=0) + jnp.diff(b, axis=0) * pieces.ends
    return mean, squares - mean**2, jnp.sum(b * mass, axis=0) + jnp.sum(jumps * density, axis=0)
