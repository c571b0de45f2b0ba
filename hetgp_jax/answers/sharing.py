"""What the rows' errors of the residual mean have in common.

The GP's error at every row comes from the same M uncertain inducing values. So M numbers a row, its
loadings, give the covariance of all pairs of rows in memory that is linear in the rows.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from hetgp_jax.gp import sparse
from hetgp_jax.gp.sparse import SparseGP
from uq_jax.carrying import Carried
from uq_jax.hardware.compiling import quick_jit


class Shared(Protocol):
    """A pytree with a row for each example."""

    def loadings(self) -> Any:
        """(N, ..., M) each target's weights on M standard normal causes, in epistemic deviations.

        Their squares add up to at most 1. The rest of the error is the row's own.
        """


class Known(NamedTuple):
    """Loadings that are worked out already. Under `jit` that is free unless they are used."""

    values: Any

    def loadings(self) -> Any:
        return self.values


class Deferred(NamedTuple):
    """All that the loadings need. They would take more memory than the rest of a result.

    Attributes:
        gps: Of the residual mean, with a first axis over the outputs.
        x, prediction: The scaled (N, P) inputs and (N, D) predictions.
        unit: (N, ...) the GP's unit, in epistemic deviations.
        off_the_data: (N, ...) the deviation that is added to the GP's, likewise. Rows share it.
    """

    gps: Carried[SparseGP]
    x: Any
    prediction: Any
    unit: Any
    off_the_data: Any

    def loadings(self) -> Any:
        return _loadings_on_device(self.gps.value(), *self[1:])


def loadings(gps: SparseGP, x: Any, prediction: Any, unit: Any, off_the_data: Any) -> jax.Array:
    """(N, ..., M + 1) from the fields of `Deferred`."""

    def one(output: tuple[SparseGP, jax.Array]) -> jax.Array:
        return sparse.loadings(output[0], jnp.column_stack([x, output[1]]))

    found = jnp.swapaxes(jax.lax.map(one, (gps, prediction.T)), 0, 1).reshape(*unit.shape, -1)
    return jnp.concatenate([unit[..., None] * found, off_the_data[..., None]], axis=-1)


_loadings_on_device = quick_jit(loadings)
