"""Checks of the rows that users pass, as arrays or as batches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from uq_jax import checks
from uq_jax.rows import batches

MAX_COLUMNS = 4096
MAX_OUTPUTS = 256
_CHUNK_VALUES = 2**19


class Rows(NamedTuple):
    """`x` is (N, C), and `y` and `prediction` are (N, D)."""

    x: np.ndarray
    y: np.ndarray
    prediction: np.ndarray


class Layout(NamedTuple):
    """What all rows of one fit share. `names` are a data frame's, and `output_shape` is y's."""

    columns: int
    output_shape: tuple[int, ...]
    names: tuple[str, ...]

    def shaped(self, x: Any, prediction: Any) -> tuple[Any, Any]:
        """`x` as (N, C) and `prediction` as (N, D)."""
        rows = checks.same_rows(x=x, prediction=prediction)
        if x.shape[1:] != (self.columns,) and not (x.ndim == self.columns == 1):
            raise ValueError(
                f"x has shape {x.shape}, but the fit has {self.columns} columns, so shape "
                f"{(rows, self.columns)} is expected. Pass the same columns in the same order."
            )
        prediction = checks.like("prediction", prediction, (rows, *self.output_shape))
        return x.reshape(rows, -1), prediction.reshape(rows, -1)

    def checked(self, x: Any, prediction: Any) -> tuple[np.ndarray, np.ndarray]:
        """`shaped`, for finite numbers under the right column names."""
        checks.column_names(x, self.names)
        return self.shaped(checks.numeric("x", x), checks.numeric("prediction", prediction))


class Source:
    """Arrays `x`, `y` and `prediction`, or in `x` alone a re-iterable of such batches.

    Iterating gives checked `Rows` in float64, in chunks of a few megabytes whatever the batches'
    sizes. Without a `layout`, the first batch sets it.
    """

    layout: Layout

    def __init__(self, x: Any, y: Any, prediction: Any, layout: Layout | None = None) -> None:
        self.streamed = y is None and prediction is None and not hasattr(x, "shape")
        self._batches = batches.reiterable("x", x) if self.streamed else [(x, y, prediction)]
        if layout is not None:
            self.layout = layout

    def __iter__(self) -> Iterator[Rows]:
        waiting: list[Rows] = []
        held = 0
        for rows in self._checked_batches():
            size = _CHUNK_VALUES // (rows.x.shape[1] + 2 * rows.y.shape[1])
            for start in range(0, len(rows.x), size):
                # A copy, since a loader may refill its buffers.
                waiting.append(Rows(*(a[start : start + size].astype(float) for a in rows)))
                if (held := held + len(waiting[-1].x)) >= size:
                    yield batches.join(waiting)
                    waiting, held = [], 0
        if waiting:
            yield batches.join(waiting)

    def _checked_batches(self) -> Iterator[Rows]:
        empty = True
        for number, batch in enumerate(self._batches):
            if not isinstance(batch, tuple | list) or len(batch) != 3:
                size = f" of {len(batch)}" if isinstance(batch, tuple | list) else ""
                raise TypeError(
                    "Pass arrays x, y and prediction, or batches (x, y, prediction): item "
                    f"{number} is a {type(batch).__name__}{size}."
                )
            if self.streamed and all(getattr(a, "shape", ())[:1] == (0,) for a in batch):
                continue
            try:
                rows = self._checked(*batch)
            except (TypeError, ValueError) as error:
                raise type(error)(f"In batch {number}: " * self.streamed + str(error)) from None
            empty = False
            yield rows
        if empty:
            raise ValueError("The batches hold no rows. Pass a loader that yields some each time.")

    def _checked(self, x: Any, y: Any, prediction: Any) -> Rows:
        y = checks.numeric("y", y)
        if not hasattr(self, "layout"):
            _width("y", y, MAX_OUTPUTS)
            columns = _width("x", checks.array("x", x), MAX_COLUMNS)
            checks.same_rows(x=x, y=y)
            self.layout = Layout(columns, y.shape[1:], checks.column_names(x))
        x, prediction = self.layout.checked(x, prediction)
        y = checks.like("y", y, (len(x), *self.layout.output_shape))
        return Rows(x, y.reshape(prediction.shape), prediction)


def validation_source(validation: Any, layout: Layout) -> Source:
    """The rows of a `validation=` argument, which are all checked now."""
    is_triple = batches.is_one_batch(validation, (3,))
    try:
        arguments = validation if is_triple else (batches.reiterable("it", validation), None, None)
        source = Source(arguments[0], arguments[1], arguments[2], layout)
        for _ in source:
            pass
    except (TypeError, ValueError) as error:
        raise type(error)(f"In validation: {error}") from None
    return source


def _width(name: str, value: np.ndarray, limit: int) -> int:
    """The number of columns of an (N,) or (N, C) array."""
    if value.ndim > 2:
        raise ValueError(
            f"{name} has shape {value.shape}, but one row of numbers per example is expected. "
            f"Flatten it with {name}.reshape(len({name}), -1)."
        )
    if value[0].size > limit:
        raise ValueError(
            f"{name} has {value[0].size:,} columns, and the limit is {limit:,}. "
            "Choose some, or reduce them with PCA."
        )
    return value[0].size
