"""Between users' units and the GPs'. On the host it works in float64, so time stamps survive."""

from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.hiding import summaries
from hetgp_jax.hiding.stand_ins import SEVERAL
from hetgp_jax.pure.presets import Preset
from hetgp_jax.rows.sources import Rows

# Inputs are left nearly as they are up to this many deviations, and grow as a logarithm beyond.
_KNEE = 3.0
_FARTHEST = 1e5  # In deviations: no kernel tells rows beyond it apart.
_WILDEST_RESIDUAL = 1e3  # In deviations: past it one residual is as wild as another.
_OUTER_SHARE = 50  # One row in so many, on each side, may be wild without setting the scale.
_LARGEST_UNIT = 1e140  # Of the residuals, so that float64 holds the variance of the widest noise.
_EVERYWHERE = np.array([-np.inf, np.inf], np.float32)
_ROUNDING = 1e-7  # Of float32, as a share of the largest target.
# Zero columns change no kernel, and let tables of similar width share one compiled program.
_COLUMN_MULTIPLE = 16


class Affine(NamedTuple):
    """`(value - centre) * weight` for each of C columns. A constant column has weight 0."""

    centre: Any
    weight: Any

    @classmethod
    def of(cls, values: np.ndarray, robust: bool) -> Self:
        measure = _centre_and_deviation if robust else _least_and_range
        centre, spread = np.array([measure(_present(column)) for column in values.T]).T
        return cls(centre, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0))

    def __call__(self, values: Any) -> Any:
        return (values - self.centre[None]) * self.weight[None]

    def unscaled(self, ends: np.ndarray) -> np.ndarray:
        """The values that `Scaling.inputs` takes to the (2, C) `ends`; infinite if constant."""
        used = self.weight > 0
        deviations = _KNEE * np.sinh(np.where(used, ends, 0).astype(float) / _KNEE)
        return np.where(used, self.centre + deviations * self.spread(), _EVERYWHERE[:, None])

    def spread(self) -> np.ndarray:
        """(C,) one over each weight, and 0 for a constant column."""
        return np.divide(1, self.weight, out=np.zeros_like(self.weight), where=self.weight > 0)


def _present(column: np.ndarray) -> np.ndarray:
    return column[~np.isnan(column)].astype(float)


def _least_and_range(column: np.ndarray) -> tuple[float, float]:
    return column.min(), np.ptp(column)


def _centre_and_deviation(column: np.ndarray) -> tuple[float, float]:
    """The deviation is taken with the outer 2% on each side, and at least one row, pulled in."""
    ordered = np.sort(column)
    centre, usual = summaries.centre(ordered), ordered[len(ordered) // 2]
    if np.count_nonzero(ordered != usual) < min(SEVERAL, len(ordered) // 2):
        return usual, 0.0  # Any scale would be the value of the few rows that differ.
    if np.isin(ordered, ordered[[0, -1]]).all():
        # Two values are a category. By its deviation a rare one would be far from everything.
        return centre, np.ptp(ordered) / 2
    ordered -= centre
    outer = max(1, len(ordered) // _OUTER_SHARE)
    return centre, _pulled_in_deviation(ordered, outer) or _pulled_in_deviation(ordered, 1)


def _pulled_in_deviation(ordered: np.ndarray, outer: int) -> float:
    return _deviation(ordered.clip(ordered[outer], ordered[-1 - outer]))


def _deviation(values: np.ndarray) -> float:
    """The standard deviation, without the squares that would overflow in extreme units."""
    size = np.abs(values).max()
    return size * np.std(values / size) if size else 0.0


class Scaling(NamedTuple):
    """What is kept of the scales of C inputs and D outputs.

    Attributes:
        x: For the inputs.
        prediction: For the black box's outputs, as inputs.
        offset: (D,) the residual that the GPs see as 0.
        unit: (D,) the change of residual that they see as 1.
        inflation: (D,) the factor on both variances.
        checked: (2, D) the least and greatest prediction that the residuals vouch for.
        seen: The range of the scaled inputs, (2, P), and of the scaled predictions, (2, D).
    """

    x: Affine
    prediction: Affine
    offset: Any
    unit: Any
    inflation: Any
    checked: Any
    seen: Any

    @classmethod
    def of(cls, rows: Rows, weights: np.ndarray, preset: Preset) -> Self:
        """From `rows` with these (N, D) `weights`."""
        x, y, prediction = rows
        robust, outputs = preset.robust_scaling, y.shape[1]
        as_input = Affine.of(prediction, robust)
        if not preset.prediction_as_input:
            as_input = as_input._replace(weight=np.zeros(outputs))
        residual = Affine.of(y - prediction if robust else y, robust)
        scaling = cls(
            x=Affine.of(x, robust),
            prediction=as_input,
            offset=residual.centre if robust else np.zeros(outputs),
            unit=_unit(residual, y, prediction),
            inflation=1 + preset.widening / weights.sum(0),
            checked=np.outer(_EVERYWHERE, np.ones(outputs)),
            seen=None,
        )
        extremes = scaling.inputs(summaries.extremes(x), summaries.extremes(prediction))
        seen = tuple(map(summaries.ends, extremes))
        if preset.prediction_as_input:
            # One deviation beyond the range of the predictions, back in their own units.
            deviations = _KNEE * np.sinh(seen[1] / _KNEE) + np.array([[-1], [1]])
            scaling = scaling._replace(checked=as_input.centre + deviations * as_input.spread())
        if not preset.column_kernel:  # The paper's GPs return to their priors by themselves.
            seen = tuple(ends + _EVERYWHERE[:, None] for ends in seen)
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

    def nearest_checked(self, prediction: Any, xp: Any = np) -> Any:
        """The (N, D) `prediction`, clipped to the range that was checked against targets."""
        return xp.clip(prediction, self.checked[:1], self.checked[1:])


def _unit(residual: Affine, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """(D,) the scale of the residuals, unless their variance would be past what floats can hold."""
    # Residuals that are nearly all alike have no scale of their own. They get the power of two
    # nearest to the few that differ, or to the targets' rounding.
    largest = np.nanmax(np.abs(y), axis=0)
    rounding = _ROUNDING * np.where(largest > 0, largest, 1)
    rough = np.maximum([_deviation(_present(column)) for column in (y - prediction).T], rounding)
    unit = np.where(residual.weight > 0, residual.spread(), 2 ** np.round(np.log2(rough)))
    if (extreme := (unit < 1 / _LARGEST_UNIT) | (unit > _LARGEST_UNIT)).any():
        raise ValueError(
            f"y - prediction is of the order of {unit[extreme][0]:.0e}, so its variance is beyond "
            "64-bit floats. Pass both in another unit."
        )
    return unit
