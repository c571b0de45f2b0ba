"""Gaussian noise."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from hetgp_jax.likelihoods.protocol import Components


class Gaussian(NamedTuple):
    """The paper's noise (Eq. 3)."""

    def components(self) -> Components:
        return Components(jnp.zeros(1), jnp.zeros(1), jnp.ones(1))

    def log_prior(self) -> jax.Array:
        return jnp.zeros(())
