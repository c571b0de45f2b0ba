"""The sample as the GPs see it: scaled, and in an order that only the key decides."""

from typing import Any, NamedTuple

import numpy as np

from hetgp_jax.pure.presets import Preset
from hetgp_jax.rows.cutting import Cutting
from hetgp_jax.rows.sampling import Sample
from hetgp_jax.rows.scaling import Scaling

_CHUNK_ROWS = 2048  # Bounds the temporary arrays.
_ROWS_SEARCHED = 32  # For each inducing point: a table that repeats itself has few distinct rows.
_POINT_MULTIPLE = 32  # Round numbers of inducing points let small tables share compiled programs.


class Output(NamedTuple):
    """What one output is trained on. The arrays have all N rows of the sample.

    Attributes:
        x, as_input, residual: The scaled (N, P) inputs, which outputs share, and (N,) predictions
            and residuals.
        y, prediction: (N,) in the user's units.
        weight: (N,) how many rows each counts as.
        order: The numbers of the rows that have a target, shuffled.
        seen: (2, P + 1) the range of the inputs, with the prediction as the last column.
        offset: The scaled residual of a target that equals its prediction.
    """

    x: np.ndarray
    as_input: np.ndarray
    residual: np.ndarray
    y: np.ndarray
    prediction: np.ndarray
    weight: np.ndarray
    order: np.ndarray
    seen: np.ndarray
    offset: float
    cutting: Cutting

    def inputs_at(self, index: Any) -> np.ndarray:
        """Those at these places in the order, with the prediction as the last column."""
        rows = self.order[index]
        return np.column_stack([self.x[rows], self.as_input[rows]])

    def rows_at(self, index: Any) -> tuple[np.ndarray, Any, np.ndarray]:
        """The inputs, the residuals or else the `Cells` that a warp takes, and the weights."""
        rows = self.order[index]
        residual: Any = self.residual[rows]
        if self.cutting.first is not None:
            residual = self.cutting.cells(self.y[rows], self.prediction[rows])
        return self.inputs_at(index), residual, self.weight[rows]


def outputs(sample: Sample, scaling: Scaling, seed: int) -> list[Output]:
    rows = sample.rows
    x, as_input = (
        np.empty((len(rows.x), part.shape[1]), np.float32)
        for part in scaling.inputs(rows.x[:1], rows.prediction[:1])
    )
    for start in range(0, len(x), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        x[chunk], as_input[chunk] = scaling.inputs(rows.x[chunk], rows.prediction[chunk])
    residuals = scaling.residuals(rows.y, rows.prediction)

    def one(output: int) -> Output:
        y, prediction, unit = rows.y[:, output], rows.prediction[:, output], scaling.unit[output]
        order = _order(x, as_input[:, output], residuals[:, output], seed)
        return Output(
            x=x,
            as_input=as_input[:, output],
            residual=residuals[:, output],
            y=y,
            prediction=prediction,
            weight=sample.weights[:, output].astype(np.float32),
            order=order,
            seen=np.column_stack([scaling.seen[0], scaling.seen[1][:, output]]),
            offset=-scaling.offset[output] / unit,
            cutting=Cutting.of(sample.supports[output], y[order], prediction[order], unit),
        )

    return [one(output) for output in range(rows.y.shape[1])]


def _order(x: np.ndarray, as_input: np.ndarray, residual: np.ndarray, seed: int) -> np.ndarray:
    # Sorting along a random direction undoes whatever order the rows came in. NaN goes last.
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=x.shape[1] + 2)
    position = np.einsum("nc,c->n", x, direction[2:]) + direction[0] * as_input
    present = np.count_nonzero(~np.isnan(residual))
    return np.argsort(position + direction[1] * residual)[rng.permutation(present)]


def inducing_points(outputs: list[Output], preset: Preset) -> list[np.ndarray]:
    """For each output, the same number of rows at which inducing points start."""
    wanted = max(preset.inducing_points or 0, preset.noise_inducing_points)
    distinct = []
    for output in outputs:
        first: dict[bytes, np.ndarray] = {}
        for row in output.inputs_at(slice(_ROWS_SEARCHED * wanted)):
            first.setdefault(row.tobytes(), row)
            if len(first) == wanted:
                break
        distinct.append(np.array(list(first.values())))
    count = max(map(len, distinct))
    if _POINT_MULTIPLE < count < wanted:
        count -= count % _POINT_MULTIPLE
    # An output with too few rows of its own, being mostly empty, borrows those of the fullest.
    fullest = max(distinct, key=len)
    return [rows[:count] if len(rows) >= count else fullest[:count] for rows in distinct]
