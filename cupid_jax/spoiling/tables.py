"""Spoiled copies of a table with cells of any type, for a classifier that takes nothing else."""

from typing import Any

import numpy as np
import pandas as pd

from cupid_jax.spoiling import cells


def spoiled(table: Any, frame: pd.DataFrame, numbers: np.ndarray, rng: np.random.Generator) -> Any:
    """Copies of the rows of `table` with these `numbers`. `frame` is the same table in pandas.

    Each changed cell is taken from the row whose value is nearest to the fault's, so no encoder
    meets a level or a type that is new to it.
    """
    values = np.column_stack([_values(frame[name]) for name in frame])
    wanted = cells.spoiled(values[numbers, None], cells.Columns(values), rng)[:, 0]
    donors = np.empty(wanted.shape, int)
    for place, (column, sought) in enumerate(zip(values.T, wanted.T, strict=True)):
        order = np.argsort(column)
        nearest = order[np.searchsorted((column[order][1:] + column[order][:-1]) / 2, sought)]
        donors[:, place] = np.where(column[nearest] == column[numbers], numbers, nearest)
    if isinstance(table, np.ndarray):
        return np.take_along_axis(table, donors, axis=0)
    columns = zip(table.columns, donors.T, strict=True)
    if isinstance(table, pd.DataFrame):
        return pd.DataFrame({c: table[c].iloc[rows].reset_index(drop=True) for c, rows in columns})
    return type(table)({name: table[name][rows] for name, rows in columns})


def _values(column: pd.Series) -> np.ndarray:
    """Numbers as they are, with the median for an empty cell; and else a code for each level."""
    if not pd.api.types.is_any_real_numeric_dtype(column):
        return pd.factorize(column.astype(str))[0].astype(float)
    values = column.to_numpy(float, na_value=np.nan)
    finite = np.isfinite(values)
    return np.where(finite, values, np.median(values[finite]) if finite.any() else 0)
