"""The standard normal's tails and masses, as logarithms that stay accurate far out in float32.

Training and quantiles spend most of their time here. `jax.scipy.special.log_ndtr` works out three
branches for every number, and takes several times as long.
"""

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm

# With t = 3 / (3 + x), the tail past x is t exp(-x^2 / 2) times a smooth function of t. This is its
# least-squares polynomial in 2 t - 1, highest power first. It is right within 1e-7 of itself.
_POLYNOMIAL = (
    *(-4.1056166e-05, -4.2561454e-05, 0.00034257763, 0.0003112506, -0.0023240829),
    *(-0.0034777122, 0.0157549, 0.07667146, 0.16977726, 0.24302792),
)
# Across less than this, in the scale on which the density changes, a mass is a density times a
# width to four digits, where a difference of two tails would have few left.
_NARROW = 0.05
_FARTHEST = 300.0  # Deviations. Beyond them float32 loses the ratio of a density to its tail.


def _past(distance: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The tail past a `distance` of at least 0, as a factor and an exponent."""
    distance = jnp.minimum(distance, _FARTHEST)
    t = 3 / (3 + distance)
    smooth = jnp.zeros_like(t)
    for coefficient in _POLYNOMIAL:
        smooth = smooth * (2 * t - 1) + coefficient
    return t * smooth, -(distance**2) / 2


@jax.custom_jvp
def below(score: jax.Array) -> jax.Array:
    """The mass below `score`."""
    factor, exponent = _past(jnp.abs(score))
    tail = factor * jnp.exp(exponent)
    return jnp.where(score < 0, tail, 1 - tail)


below.defjvps(lambda tangent, _, score: tangent * norm.pdf(score))


@jax.custom_jvp
def log_mass(start: jax.Array, width: jax.Array) -> jax.Array:
    """The log of the mass from `start` to `start + width`, in either direction."""
    return _log_mass(start, width)[0]


def _log_mass(start: jax.Array, width: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """With its derivatives in `start` and in `width`."""
    stop, middle = start + width, start + width / 2
    narrow = jnp.abs(width) * (1 + jnp.abs(middle)) < _NARROW
    ends = [jnp.clip(end, -_FARTHEST, _FARTHEST) for end in (start, stop)]
    pasts = [_past(jnp.abs(end)) for end in ends]
    # All is divided by exp(scale): 1 for a cell that holds 0, and else about the larger tail.
    holds_zero = (start < 0) != (stop < 0)
    scale = jnp.where(holds_zero, 0, jnp.maximum(pasts[0][1], pasts[1][1]))
    first, second = (factor * jnp.exp(exponent - scale) for factor, exponent in pasts)
    mass = jnp.where(holds_zero, 1 - first - second, jnp.abs(first - second))
    mass = jnp.maximum(mass, _NARROW / _FARTHEST**2)
    at_start, at_stop = (jnp.exp(norm.logpdf(end) - scale) / mass for end in ends)
    side = jnp.sign(width)
    return (
        jnp.log(jnp.where(narrow, jnp.abs(width), mass))
        + jnp.where(narrow, norm.logpdf(middle), scale),
        jnp.where(narrow, -middle, side * (at_stop - at_start)),
        jnp.where(narrow, 1 / width - middle / 2, side * at_stop),
    )


@log_mass.defjvp
def _log_mass_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    value, by_start, by_width = _log_mass(*primals)
    return value, by_start * tangents[0] + by_width * tangents[1]
