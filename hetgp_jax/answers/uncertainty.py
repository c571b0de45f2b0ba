"""What `predict` and `apply` return."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hetgp_jax.answers import predictive
from hetgp_jax.likelihoods import Components
from uq_jax import checks, conformal
from uq_jax.carrying import Carried
from uq_jax.hardware.compiling import quick_jit
from uq_jax.rows import alignment, batches

# Conformal scores count distance from the median in units of the reach to these quantiles.
_REFERENCE_TAIL = 0.05
# Each target takes a grid of about a thousand numbers, so few are on the device at once.
_CHUNK_ROWS, _CHUNK_TARGETS = 512, 8192


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Uncertainty:
    """The predictive distribution of each target. The arrays have the targets' shape.

    Attributes:
        prediction: The black box's output plus the residual mean (Eq. 7).
        aleatoric: The variance of the noise, in squared target units.
        epistemic: The variance of the residual mean, in squared target units.
        centre: The distribution's mean. It is `prediction`, unless `fit` held some correction back.
    """

    prediction: Any
    aleatoric: Any
    epistemic: Any
    centre: Any = dataclasses.field(repr=False)
    # The variance of g, and the noise's shape with one more axis over its Gaussians.
    _log_noise_variance: Any = dataclasses.field(repr=False)
    _components: Components = dataclasses.field(repr=False)
    _calibration: Carried[conformal.Scores] | None = dataclasses.field(default=None, repr=False)

    @property
    def variance(self) -> Any:
        """`aleatoric + epistemic`, the variance of the predictive."""
        return self.aleatoric + self.epistemic

    def interval(self, level: float = 0.95, *, strata: Any = None) -> tuple[Any, Any]:
        """The low and high ends of the central interval, which is lopsided if the noise is skewed.

        After `calibrate` it is conformal. If that was given `strata`, pass the new rows' (N,)
        labels here for the guarantee to hold within each stratum.
        """
        level = checks.level(level)
        if self._calibration is None:
            if strata is not None:
                raise ValueError("strata needs conformal intervals: call calibrate(..., strata=).")
            return self._quantile((1 - level) / 2, -1), self._quantile((1 - level) / 2, 1)
        alignment.check_against(self, strata=strata)
        checks.same_rows(prediction=self.prediction, strata=strata)
        stretch = self._calibration.value().quantile(level, strata)
        stretch = stretch[None] if strata is None else stretch
        median, below, above = self._reaches()
        return median - stretch * below, median + stretch * above

    def log_prob(self, y: Any) -> Any:
        """The log density of each target in `y`. `calibrate` does not change it."""
        alignment.check_against(self, y=y)
        y = y if _traced(y) else checks.numeric("y", y)
        y = checks.like("y", y, self.prediction.shape)
        deviation = self.variance**0.5
        standard = self._each(predictive.log_prob, (y - self.centre) / deviation)
        return standard - deviation.__array_namespace__().log(deviation)

    def _nonconformity(self, y: np.ndarray) -> np.ndarray:
        """How far each target lies from the median, where 1 is the end of the 90% interval."""
        median, below, above = self._reaches()
        return np.maximum((median - y) / below, (y - median) / above)

    def _reaches(self) -> tuple[Any, Any, Any]:
        median = self._quantile(0.5, -1)
        low, high = self._quantile(_REFERENCE_TAIL, -1), self._quantile(_REFERENCE_TAIL, 1)
        return median, median - low, high - median

    def _quantile(self, tail: float, side: int) -> Any:
        """The value beyond which a share `tail` lies: below it for side -1, above it for 1."""
        # An upper quantile is a lower one of the mirror image, which keeps small tails accurate.
        standard = self._each(predictive.lower_quantile, tail, -side)
        return self.centre - side * self.variance**0.5 * standard

    def _each(self, function: Callable[..., jax.Array], argument: Any, mirror: int = 1) -> Any:
        """`function` for each target, in units of its own deviation so that float32 is enough."""
        xp = jnp if _traced((self, argument)) else np
        shape = self.prediction.shape
        shares = self.aleatoric / self.variance, self.epistemic / self.variance
        values = *shares, self._log_noise_variance, xp.asarray(mirror, xp.float32), argument
        arrays = *self._components, *(xp.broadcast_to(value, shape) for value in values)
        if xp is jnp:
            return _vectorised(function, *arrays)
        size = min(_CHUNK_ROWS, _CHUNK_TARGETS // math.prod(shape[1:]))
        return batches.map_rows(lambda chunk: _on_device(function, *chunk), arrays, size)


def _vectorised(function: Callable[..., jax.Array], *arrays: Any) -> jax.Array:
    def one(*values: jax.Array) -> jax.Array:
        log_weight, location, variance, *moments, mirror, argument = values
        components = Components(log_weight, mirror * location, variance)
        return function(components, predictive.spread(components, *moments), argument)

    return jnp.vectorize(one, signature="(k),(k),(k),(),(),(),(),()->()")(*arrays)


_on_device = quick_jit(_vectorised, static_argnums=0)


def _traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
