"""Noise whose shape is learned."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from hetgp_jax.likelihoods.protocol import Components

# These arrays are float32, since JAX remembers the type that it gave a float64 one, even after its
# 64 bits have been switched on or off.
# A ladder of eight deviations, and then two shoulders that can flatten the top.
_DEVIATIONS = np.array([1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 1 / 2, 1 / 2], np.float32)
_LOCATIONS = np.array([0, 0, 0, 0, 0, 0, 0, 0, -1.25, 1.25], np.float32)
# Mostly the unit Gaussian, with mildly heavy tails: a safe guess when rows are few.
_WEIGHTS = np.array([0.003, 0.01, 0.1, 0.75, 0.08, 0.006, 6e-4, 6e-5, 0.03, 0.03], np.float32)
# How far each log weight moves for one unit of `tail`.
_IN_HEAVY_TAILS = np.array([3, 2, 0, 0, 1, 2, 3, 4, -1.5, -1.5], np.float32)
# Wild rows fall to these. Their weights are fixed and fall faster than their variances rise, so a
# wild row changes neither the intervals nor the variance of the others.
_WILD_DEVIATIONS = 4 ** np.arange(3, 7, dtype=np.float32)
_WILD_WEIGHTS = 0.3 * _WILD_DEVIATIONS**-3
# The priors' deviations. A few dozen rows can move `tail` and `skew`; single Gaussians need more.
_TAIL_PRIOR, _SKEW_PRIOR, _SHIFT_PRIOR = 0.7, 0.5, 0.3


class Mixture(NamedTuple):
    """Noise of a learned shape: flat, peaked, heavy-tailed or skewed, as far as the rows show it.

    It mixes ten Gaussians with fixed deviations from 1/8 to 16. With all fields zero its tails are
    mildly heavy. Its mean is always zero, so f stays the mean residual under skew, where a
    symmetric heavy-tailed likelihood would drift to the mode.

    Attributes:
        tail: Moves weight from the shoulders to the narrowest and widest Gaussians.
        skew: Moves each Gaussian in proportion to its deviation.
        logits: (10,) changes to single log weights.
        shifts: (10,) changes to single locations, in their own deviations.
    """

    tail: jax.Array
    skew: jax.Array
    logits: jax.Array
    shifts: jax.Array

    @classmethod
    def create(cls) -> Self:
        """The shape at the centre of the prior."""
        return cls(*np.zeros(2, np.float32), *np.zeros((2, len(_WEIGHTS)), np.float32))

    def components(self) -> Components:
        logits = np.log(_WEIGHTS) + self.tail * _IN_HEAVY_TAILS + self.logits
        log_weight = jax.nn.log_softmax(logits)
        location = _LOCATIONS + (self.skew + self.shifts) * _DEVIATIONS
        location -= jnp.sum(jnp.exp(log_weight) * location)
        return Components(
            jnp.concatenate([log_weight + np.log1p(-_WILD_WEIGHTS.sum()), np.log(_WILD_WEIGHTS)]),
            jnp.concatenate([location, np.zeros_like(_WILD_DEVIATIONS)]),
            jnp.asarray(np.concatenate([_DEVIATIONS, _WILD_DEVIATIONS]) ** 2),
        )

    def log_prior(self) -> jax.Array:
        whole = (self.tail / _TAIL_PRIOR) ** 2 + (self.skew / _SKEW_PRIOR) ** 2
        return -0.5 * (whole + jnp.sum(self.logits**2 + (self.shifts / _SHIFT_PRIOR) ** 2))
