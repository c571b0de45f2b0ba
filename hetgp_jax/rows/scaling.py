"""Between users' units and the GPs'. On the host it works in float64, so time stamps survive."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np

from hetgp_jax.pure.presets import Preset

# Inputs are left nearly as they are up to this many deviations, and grow as a logarithm beyond.
_KNEE = 3.0
_FARTHEST = 1e5  # In deviations: no kernel tells rows beyond it apart.
_WILDEST_RESIDUAL = 1e3  # In deviations: past it one residual is as wild as another.
_OUTER_SHARE = 50  # One row in so many, on each side, may be wild without setting the scale.
_ROUNDING = 1e-7  # Of float32, as a share of the largest target.
# Zero columns change no kernel, and let tables of similar width share one compiled program.
_COLUMN_MULTIPLE = 16


class Affine(NamedTuple):
    """`(value - centre) * weight` for each of C columns. A constant column has weight 0."""

    centre: Any
    weight: Any

    @classmethod
    def of(cls, values: np.ndarray, robust: bool) -> Self:
        measure = _median_and_deviation if robust else _least_and_range
        centre, spread = np.array([measure(column.astype(float)) for column in values.T]).T
        return cls(centre, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0))

    def __call__(self, values: Any) -> Any:
        return (values - self.centre[None]) * self.weight[None]


def _least_and_range(column: np.ndarray) -> tuple[float, float]:
    return column.min(), np.ptp(column)


def _median_and_deviation(column: np.ndarray) -> tuple[float, float]:
    """The deviation is taken with the outer 2% on each side, and at least one row, pulled in."""
    ordered = np.sort(column)
    median = ordered[len(ordered) // 2]
    ordered -= median
    if np.isin(ordered, ordered[[0, -1]]).all():
        # Two values are a category. By its deviation a rare one would be far from everything.
        return median, np.ptp(ordered) / 2
    outer = max(1, len(ordered) // _OUTER_SHARE)
    return median, ordered.clip(ordered[outer], ordered[-1 - outer]).std() or ordered.std()


class Scaling(NamedTuple):
    """What is kept of the scales of C inputs and D outputs.

    Attributes:
        x: For the inputs.
        prediction: For the black box's outputs, as inputs.
        offset: (D,) the residual that the GPs see as 0.
        unit: (D,) the change of residual that they see as 1.
        inflation: The factor on both variances.
        checked: (2, D) the least and greatest prediction that the residuals vouch for.
        seen: The least and greatest scaled inputs, (2, P), and predictions, (2, D).
    """

    x: Affine
    prediction: Affine
    offset: Any
    unit: Any
    inflation: Any
    checked: Any
    seen: Any

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, prediction: np.ndarray, preset: Preset) -> Self:
        """From (N, C) `x`, and (N, D) `y` and `prediction`."""
        robust = preset.robust_scaling
        as_input = Affine.of(prediction, robust)
        margin = _spread(as_input)
        checked = np.stack([prediction.min(0) - margin, prediction.max(0) + margin])
        if not preset.prediction_as_input:
            as_input = as_input._replace(weight=np.zeros_like(margin))
            checked = np.outer([-np.inf, np.inf], np.ones_like(margin))
        residual = Affine.of(y - prediction if robust else y, robust)
        offset = residual.centre if robust else np.zeros_like(margin)
        # Residuals that are all alike have no scale of their own: borrow a tiny one.
        tiny = _ROUNDING * np.where(y.any(0), np.abs(y).max(0), 1)
        unit = np.where(residual.weight > 0, _spread(residual), tiny)
        inflation = np.array(1 + preset.widening / len(x))
        scaling = cls(Affine.of(x, robust), as_input, offset, unit, inflation, checked, None)
        seen = scaling.inputs(*(np.stack([a.min(0), a.max(0)]) for a in (x, prediction)))
        if not preset.column_kernel:  # The paper's noise returns to its level by itself.
            seen = jax.tree.map(lambda ends: ends + np.array([[-np.inf], [np.inf]], "f"), seen)
        return scaling._replace(seen=seen)

    def inputs(self, x: Any, prediction: Any, xp: Any = np) -> tuple[Any, Any]:
        """The scaled inputs, padded to one column short of a round number, and predictions."""
        x, prediction = (
            (_KNEE * xp.arcsinh(xp.clip(scaled, -_FARTHEST, _FARTHEST) / _KNEE)).astype(xp.float32)
            for scaled in (self.x(x), self.prediction(prediction))
        )
        return xp.pad(x, ((0, 0), (0, -(x.shape[1] + 1) % _COLUMN_MULTIPLE))), prediction

    def residuals(self, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """The scaled (N, D) residuals (Eq. 2)."""
        scaled = (y - prediction - self.offset) / self.unit
        return np.clip(scaled, -_WILDEST_RESIDUAL, _WILDEST_RESIDUAL).astype(np.float32)

    def unchecked_variance(self, prediction: Any, xp: Any = np) -> Any:
        """Epistemic variance for a prediction far outside all that were checked against targets.

        Such a prediction may be right, or may belong back among the others. The GPs cannot express
        that, since they see it on a logarithmic scale.
        """
        beyond = xp.maximum(self.checked[:1] - prediction, prediction - self.checked[1:])
        return (xp.maximum(beyond, 0) / 2) ** 2  # Two deviations reach back to those.


def _spread(affine: Affine) -> np.ndarray:
    return np.divide(1, affine.weight, out=np.zeros_like(affine.weight), where=affine.weight > 0)
