"""What all rows of one fit share, and the way from a user's `x` to the GP's inputs."""

from typing import Any, NamedTuple

import numpy as np

from uq_jax import checks
from uq_jax.frames.encoding import Column, Encoding, is_table
from uq_jax.rows import alignment


class Layout(NamedTuple):
    """`read` turns `x` into cells, one number each, and `inputs` turns those into the GP's inputs.

    Attributes:
        columns: The number of those inputs.
        output_shape: `y.shape[1:]`.
        names, output_names: Of the columns of data frames.
        encoding: Of a table. Without one, the numbers of `x` are both the cells and the inputs.
    """

    columns: int
    output_shape: tuple[int, ...]
    names: tuple[str, ...]
    output_names: tuple[str, ...] = ()
    encoding: Encoding | None = None

    @property
    def table(self) -> Encoding:
        """The `encoding`, or else one of plain numbers, whose columns may be named by place."""
        names = self.names or tuple(map(str, range(self.columns)))
        return self.encoding or Encoding(names, tuple(Column(name, "number") for name in names))

    @property
    def spans(self) -> list[slice]:
        """Where the inputs of each column of `x` lie. One that is not used has none."""
        table = self.table
        used = table.spans
        return [used.get(name, slice(0)) for name in table.names]

    def read(
        self, x: Any, prediction: Any, offset: int = 0, warning: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The checked cells and (N, D) predictions. With `warning` it tells of unseen levels."""
        self.check_outputs(prediction=prediction)
        if not (self.encoding and is_table(x)):
            checks.column_names(x, self.names)
            x = checks.numeric("x", x, offset=offset)
            return self.shaped(x, checks.numeric("prediction", prediction, offset=offset), np)

        from uq_jax.frames import reading  # It loads pandas.

        frame = reading.frame(x)
        cells = reading.cells(self.encoding, frame)
        prediction = self._outputs(frame, checks.numeric("prediction", prediction, offset=offset))
        if warning:
            reading.warn_of_surprises(self.encoding, frame, cells)
        return cells, prediction

    def shaped(self, x: Any, prediction: Any, xp: Any) -> tuple[Any, Any]:
        """`read` for arrays, of which it checks only the shapes."""
        rows = checks.same_rows(x=x, prediction=prediction)
        count = len(self.names) or self.columns
        if x.shape[1:] != (count,) and not (x.ndim == count == 1):
            raise ValueError(
                f"x has shape {x.shape}, but the fit has {count} columns, so shape "
                f"{(rows, count)} is expected. Pass the same columns in the same order."
            )
        x, prediction = x.reshape(rows, -1), self._outputs(x, prediction)
        return self.encoding.from_numbers(x, xp) if self.encoding else x, prediction

    def inputs(self, cells: Any, xp: Any = np) -> Any:
        """(N, columns) finite numbers."""
        return self.encoding.inputs(cells, xp) if self.encoding else cells

    def checked(self, x: Any, prediction: Any) -> tuple[np.ndarray, np.ndarray]:
        """Both steps: the GP's inputs, and the (N, D) predictions."""
        cells, prediction = self.read(x, prediction)
        return self.inputs(cells), prediction

    def check_outputs(self, **arrays: Any) -> None:
        """Refuse data frames that have the fit's outputs in another order."""
        alignment.check(alignment.Labels("The fit", None, self.output_names), **arrays)

    def _outputs(self, x: Any, prediction: Any) -> Any:
        rows = checks.same_rows(x=x, prediction=prediction)
        return checks.like("prediction", prediction, (rows, *self.output_shape)).reshape(rows, -1)
