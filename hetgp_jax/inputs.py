"""Checks of the rows that users pass, made once, before any work."""

from typing import Any

import numpy as np

from uq_jax import checks

MIN_ROWS = 4
MAX_COLUMNS = 4096
MAX_OUTPUTS = 256


def matrix(name: str, value: Any, limit: int) -> Any:
    """An (N,) or (N, C) array as (N, C)."""
    if value.ndim > 2:
        raise ValueError(
            f"{name} has shape {value.shape}, but one row of numbers per example is expected. "
            f"Flatten it with {name}.reshape(len({name}), -1)."
        )
    value = value.reshape(len(value), -1)
    if value.shape[1] > limit:
        raise ValueError(
            f"{name} has {value.shape[1]:,} columns, and the limit is {limit:,}. "
            "Choose some, or reduce them with PCA."
        )
    return value


def column_names(x: Any) -> tuple[str, ...]:
    """A data frame's column names; none for an array."""
    return tuple(map(str, getattr(x, "columns", ())))


def training_rows(x: Any, y: Any, prediction: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`x` as (N, C), and `y` and `prediction` as (N, D) in float64."""
    x, y = checks.numeric("x", x), checks.numeric("y", y)
    prediction = checks.numeric("prediction", prediction)
    rows = checks.same_rows(x=x, y=y, prediction=prediction)
    if rows < MIN_ROWS:
        raise ValueError(f"x has {rows} rows, and a fit needs at least {MIN_ROWS}.")
    prediction = checks.like("prediction", prediction, y.shape)
    x, y = matrix("x", x, MAX_COLUMNS), matrix("y", y, MAX_OUTPUTS)
    return x, y.astype(float), prediction.reshape(y.shape).astype(float)


def new_rows(x: Any, prediction: Any, columns: int, outputs: tuple[int, ...]) -> tuple[Any, Any]:
    """`x` as (N, C) and `prediction` as (N, D), if their shapes are those of the fit."""
    rows = checks.same_rows(x=x, prediction=prediction)
    if x.shape[1:] != (columns,) and not (x.ndim == columns == 1):
        raise ValueError(
            f"x has shape {x.shape}, but the fit had {columns} columns, so shape "
            f"{(rows, columns)} is expected. Pass the same columns in the same order."
        )
    prediction = checks.like("prediction", prediction, (rows, *outputs))
    return x.reshape(rows, -1), prediction.reshape(rows, -1)


def same_names(x: Any, expected: tuple[str, ...]) -> None:
    """Refuse a data frame whose columns are not those of the frame that was fitted."""
    found = column_names(x)
    if found and expected and found != expected:
        raise ValueError(
            f"x has the columns {list(found)}, but the fit had {list(expected)}. "
            "Pass the same columns in the same order."
        )
