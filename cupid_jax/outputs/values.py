"""Regression: every entry of the output predicts a real number."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax import losses, masks
from cupid_jax.outputs.protocol import Shape, Units
from uq_jax import checks

_WILD = 200  # A squared error counts for at most this many typical ones in the unit of error.
_ROUNDING = 1e-14  # The least squared error, in the output's own variance: that of float32.
_LARGEST_ERROR = 1e12  # In units of error. Its square, times a precision, still fits a float32.
# With this many targets the least variance is half of the typical one. It then falls as a power, so
# that 300 rows can show a tenth of the usual noise, and at last as so many over the targets.
_FLOOR_TARGETS, _FLOOR_POWER, _LAST_FLOOR = 45, 3, 2
_SIZES = 1e-12, 1e15  # Of targets. Their squares leave a float32 room for the variance to move.
# Rounding may be this share of the model's errors. Where the model is exact, it may be more, while
# it stays under this share of the targets' range.
_OF_ERROR, _OF_RANGE = 0.1, 1e-4


@dataclasses.dataclass(frozen=True)
class Values:
    """A target for each entry of the output. `Output` says what each method is for."""

    outlier: float = losses.OUTLIER

    task = "regression"
    offers = ("interval", "variance")

    def score_shape(self, output: Shape) -> Shape:
        return output

    def read(self, raw: jax.Array) -> jax.Array:
        return raw

    def check_sample(self, output: np.ndarray, y: np.ndarray) -> None:
        if output.dtype == np.float64:
            return
        columns = y.shape[1] if y.ndim == 2 else 1
        for own, targets in zip(*(a.reshape(-1, columns).T for a in (output, y)), strict=True):
            if (given := targets != 0).any():  # Masked targets are 0.
                _check_precision(own[given], targets[given])

    def prediction(self, raw: jax.Array) -> jax.Array:
        return raw

    def verdict(self, output: Any) -> None:
        return None

    def check_targets(
        self, name: str, y: np.ndarray, counted: np.ndarray, output: Shape, offset: int
    ) -> np.ndarray:
        y = checks.numeric(name, np.where(counted, checks.like(name, y, output), 0), offset=offset)
        return y.astype(np.float64)

    def errors(self, output: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(y - output)

    def scored(self, y: np.ndarray) -> Any:
        return True

    def nonconformity(self, output: np.ndarray, y: np.ndarray, aleatoric: np.ndarray) -> np.ndarray:
        return np.abs(y - output) / np.sqrt(aleatoric)

    def units(self, output: jax.Array, y: jax.Array, counted: jax.Array, axes: Shape) -> Units:
        centre = masks.mean(output, counted, axes)
        size = masks.deviation(masks.mean((output - centre) ** 2, counted, axes))
        squared = ((y - output) / size) ** 2
        squared = jnp.minimum(squared, _WILD * masks.typical(squared, counted, axes))
        error = size * jnp.sqrt(masks.mean(squared, counted, axes) + _ROUNDING)
        return Units(change=size, error=error, temperature=jnp.ones(()), floor=jnp.zeros(()))

    def variance_floor(self, targets: Any) -> Any:
        # A few targets cannot prove that anywhere is much quieter than the rest.
        steep = 1 / (1 + (targets / _FLOOR_TARGETS) ** _FLOOR_POWER)
        return jnp.maximum(steep, _LAST_FLOOR / (targets + _FLOOR_TARGETS))

    def change(self, output: jax.Array, perturbed: jax.Array) -> jax.Array:
        return perturbed - output

    def distance(self, output: jax.Array, perturbed: jax.Array, units: Units) -> jax.Array:
        return jnp.abs(perturbed - output)

    def linear_distance(self, output: jax.Array, change: jax.Array, units: Units) -> jax.Array:
        return jnp.abs(change)

    def squared_error(self, output: jax.Array, y: jax.Array) -> jax.Array:
        return (y - output) ** 2

    def log_aleatoric(self, output: jax.Array, log_variance: jax.Array, units: Units) -> jax.Array:
        return log_variance

    def aleatoric_loss(
        self, output: jax.Array, y: jax.Array, log_aleatoric: jax.Array, units: Units
    ) -> jax.Array:
        squared = jnp.clip((y - output) / units.error, -_LARGEST_ERROR, _LARGEST_ERROR) ** 2
        log_variance = log_aleatoric - 2 * jnp.log(units.error)
        return losses.robust_aleatoric_loss(squared, log_variance, self.outlier)


def _check_precision(output: np.ndarray, y: np.ndarray) -> None:
    """Refuse targets whose variance, or whose errors, single precision cannot hold."""
    size = np.median(np.abs(y))
    if not _SIZES[0] <= size <= _SIZES[1]:
        raise ValueError(
            f"y is of size {size:.1e}, and single precision holds the variances only of targets "
            f"from {_SIZES[0]:g} to {_SIZES[1]:g}. Put y and the model's output in another unit."
        )
    rounding = np.median(np.abs(y - y.astype(np.float32)))
    if rounding > _OF_ERROR * np.median(np.abs(y - output)) and rounding > _OF_RANGE * np.ptp(y):
        raise ValueError(
            f"y lies near {size:.1e}, where single precision rounds it by {rounding:.2g}, which "
            "hides the model's errors. Subtract a constant from y, and split the model without it."
        )
