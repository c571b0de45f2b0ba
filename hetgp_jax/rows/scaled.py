"""The sample as the GPs see it: scaled, and in an order that only the key decides."""

from typing import NamedTuple, Self

import numpy as np

from hetgp_jax.pure.presets import Preset
from hetgp_jax.rows.scaling import Scaling
from hetgp_jax.rows.sources import Rows

_CHUNK_ROWS = 2048  # Bounds the temporary arrays.
_ROWS_SEARCHED = 32  # For each inducing point: a table that repeats itself has few distinct rows.
_POINT_MULTIPLE = 32  # Round numbers of inducing points let small tables share compiled programs.


class Scaled(NamedTuple):
    """(N, P) inputs, and for each of D outputs (D, N) predictions, residuals and row numbers."""

    x: np.ndarray
    predictions: np.ndarray
    residuals: np.ndarray
    orders: np.ndarray
    scaling: Scaling

    @classmethod
    def of(cls, rows: Rows, scaling: Scaling, seed: int) -> Self:
        x, predictions = (
            np.empty((len(rows.x), part.shape[1]), np.float32)
            for part in scaling.inputs(rows.x[:1], rows.prediction[:1])
        )
        for start in range(0, len(x), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            x[chunk], predictions[chunk] = scaling.inputs(rows.x[chunk], rows.prediction[chunk])
        predictions, residuals = predictions.T, scaling.residuals(rows.y, rows.prediction).T
        # Sorting along a random direction undoes whatever order the rows came in.
        rng = np.random.default_rng(seed)
        direction = rng.normal(size=x.shape[1] + 2)
        position = np.einsum("nc,c->n", x, direction[2:]) + direction[0] * predictions
        orders = np.argsort(position + direction[1] * residuals)[:, rng.permutation(len(x))]
        return cls(x, predictions, residuals, orders, scaling)

    def rows_at(self, output: int, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One output's inputs, with its prediction as the last column, and its residuals."""
        rows = self.orders[output, index]
        inputs = np.column_stack([self.x[rows], self.predictions[output, rows]])
        return inputs, self.residuals[output, rows]

    def seen(self, output: int) -> np.ndarray:
        """(2, P + 1) the range of one output's inputs, with its prediction as the last column."""
        inputs, predictions = self.scaling.seen
        return np.column_stack([inputs, predictions[:, output]])

    def inducing_points(self, preset: Preset) -> list[np.ndarray]:
        """For each output, the same number of distinct rows at which inducing points start."""
        wanted = max(preset.inducing_points or 0, preset.noise_inducing_points)
        candidates = np.arange(min(_ROWS_SEARCHED * wanted, len(self.x)))
        distinct = []
        for output in range(len(self.orders)):
            first: dict[bytes, np.ndarray] = {}
            for row in self.rows_at(output, candidates)[0]:
                first.setdefault(row.tobytes(), row)
                if len(first) == wanted:
                    break
            distinct.append(np.array(list(first.values())))
        count = min(map(len, distinct))
        if _POINT_MULTIPLE < count < wanted:
            count -= count % _POINT_MULTIPLE
        return [rows[:count] for rows in distinct]
