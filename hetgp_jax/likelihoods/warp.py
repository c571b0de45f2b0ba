"""The trained part of a link: the slopes of its pieces. Residuals are linear in them."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

# The priors' deviations. The leaves are in these units, which also sets the size of their steps.
_NORMALISING_PRIOR, _BEND_PRIOR, _LEANING_PRIOR, _SHIFT_PRIOR = 0.4, 0.3, 0.5, 1.0
_USUAL_NORMALISING = 0.6
_MEAN_RESIDUAL = 0.7  # In absolute value: about that of a residual of unit deviation.


class Cells(NamedTuple):
    """N rows, each as lengths along the link's J + 1 pieces, in the residuals' unit.

    Attributes:
        edge: From the prediction to one end of the values that give the target.
        width: From there to the other end. It is tiny for a target that has no mass of its own.
        anchor: From the typical prediction to this one, in units of that length's own spread.
        logs: (N, 2) the other two of the link's `signs`, standardised.
    """

    edge: Any
    width: Any
    anchor: Any
    logs: Any


class Warp(NamedTuple):
    """The log slopes are `base + normalising * normal`, plus a random walk.

    Attributes:
        normalising: How far the curve goes towards one that makes the targets Gaussian.
        bends: (J + 1,) the steps of the random walk.
        leaning, shift: (3,) the latent mean's slopes in the link's `signs`, and its constant.
        base, normal: (J + 1,) log slopes that are not trained.
        free: (J + 1,) scales each piece's step of the walk. It is 0 for empty pieces.
        usage: (J + 1,) the mean absolute `Cells.edge`, by which residuals keep their size.
    """

    normalising: Any
    bends: Any
    leaning: Any
    shift: Any
    base: Any
    normal: Any
    free: Any
    usage: Any

    @classmethod
    def create(
        cls, base: np.ndarray, normal: np.ndarray, free: np.ndarray, usage: np.ndarray
    ) -> Self:
        """The curve at the centre of the prior."""
        return cls(np.zeros(()), 0 * base, np.zeros(3), np.zeros(()), base, normal, free, usage)

    def curve(self, xp: Any = jnp) -> tuple[Any, Any, Any]:
        """The (J + 1,) slopes, the leaning and the shift."""
        fixed = self.base, self.normal, self.free, self.usage
        base, normal, free, usage = jax.lax.stop_gradient(fixed) if xp is jnp else fixed
        normalising = _USUAL_NORMALISING + _NORMALISING_PRIOR * self.normalising
        slopes = xp.exp(base + normalising * normal + _BEND_PRIOR * xp.cumsum(free * self.bends))
        slopes *= _MEAN_RESIDUAL / xp.sum(slopes * usage)
        return slopes, _LEANING_PRIOR * self.leaning, _SHIFT_PRIOR * self.shift

    @jax.default_matmul_precision("highest")
    def residuals(self, cells: Cells) -> tuple[jax.Array, jax.Array]:
        """(N,) one end of each row's latent residual, and the way to the other."""
        slopes, leaning, shift = self.curve()
        lean = leaning[0] * (cells.anchor @ slopes) + cells.logs @ leaning[1:] + shift
        return cells.edge @ slopes - lean, cells.width @ slopes

    def log_prior(self) -> jax.Array:
        trained = self.normalising, self.bends, self.leaning, self.shift
        return -0.5 * jnp.sum(jnp.hstack(trained) ** 2)
