"""Whether a fit can answer in 32 bits, as JAX does by default. `predict` scales in 64."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np

from hetgp_jax.rows.scaling import Scaling

_TOLERATED_ROUNDING = 0.02  # Of a column's deviation, or of the residuals'.
# The scales that float32 can multiply by, with room for far values. A variance squares its scale.
_INPUT_SCALES, _RESIDUAL_SCALES = (1e-30, 1e30), (1e-15, 1e15)
_REACH = 5  # Deviations from a column's centre within which its values are to be expected.


class Precision(NamedTuple):
    """The first value, by name, that each of two types cannot hold well enough; or else None.

    It is static, because under `jit` the scales from which it comes are themselves rounded.
    """

    float32: str | None
    int32: str | None

    @classmethod
    def of(cls, scaling: Scaling) -> Self:
        used, spread = scaling.x.weight > 0, scaling.x.spread()
        size = np.abs(scaling.x.centre) + _REACH * spread
        target_size = np.abs(scaling.prediction.centre) + np.abs(scaling.offset)
        float32 = _first_column(used & ~_holds(size, spread, _INPUT_SCALES))
        if not _holds(target_size, scaling.unit, _RESIDUAL_SCALES).all():
            float32 = "the targets"
        if np.any(size > np.finfo(np.float32).max):
            float32 = _first_column(size > np.finfo(np.float32).max)
        return cls(float32, _first_column(used & (size > np.iinfo(np.int32).max)))

    def check(self, x: Any) -> None:
        """Refuse the JAX array `x` if the answer to it would be wrong."""
        whole = np.issubdtype(x.dtype, np.integer)
        lost = self.float32 or (self.int32 if whole else None)
        if lost and not jax.enable_x64.value:
            raise ValueError(
                f"`apply` works in 32 bits, which cannot hold {lost} of this fit precisely enough. "
                "Call `predict`, or enable JAX's 64 bits, or fit on values that are nearer to 1, "
                "such as days since a first date."
            )


def _holds(size: np.ndarray, scale: np.ndarray, scales: tuple[float, float]) -> np.ndarray:
    """Whether float32 tells apart values of about this `size` that differ on this `scale`."""
    rounding = size * float(np.finfo(np.float32).eps) / 2
    return (rounding <= _TOLERATED_ROUNDING * scale) & (scales[0] <= scale) & (scale <= scales[1])


def _first_column(faulty: np.ndarray) -> str | None:
    return f"column {faulty.argmax()}" if faulty.any() else None
