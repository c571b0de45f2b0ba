"""Keeps values far from 0 in bounds, at the input of a small network."""

import jax
import jax.numpy as jnp

_KNEE, _LARGEST = 3, 1e18  # The square of a larger one would overflow.


def squashed(values: jax.Array) -> jax.Array:
    """3 arcsinh(x / 3): about x up to 3, and a logarithm beyond."""
    if jnp.finfo(values.dtype).bits < 32:
        return _KNEE * jnp.arcsinh(values / _KNEE)
    # `arcsinh` takes twice as long, to get more digits near 0 than a network can use.
    sign = jnp.where(values < 0, -1, 1).astype(values.dtype)
    size = jnp.minimum(sign * values / _KNEE, _LARGEST)
    return _KNEE * sign * jnp.log(size + jnp.sqrt(size**2 + 1))
