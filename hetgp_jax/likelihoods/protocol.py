"""What a likelihood is. Its expectation, density and quantiles all follow from its components."""

from typing import NamedTuple, Protocol

import jax


class Components(NamedTuple):
    """A mixture of K Gaussians with overall mean zero. Each field is (K,)."""

    log_weight: jax.Array
    location: jax.Array
    variance: jax.Array


class Likelihood(Protocol):
    """A pytree whose leaves are trained, and which describes the noise before it is scaled.

    If it also has a method `components_at(x)`, from (N, C) inputs to `Components` of (N, K) fields,
    that is used in place of `components`, and the noise's shape follows the input.
    """

    def components(self) -> Components:
        """The Gaussians that the noise is a mixture of."""

    def log_prior(self) -> jax.Array:
        """The log prior of the leaves, up to a constant. It may be left out."""
