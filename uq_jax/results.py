"""What the results of both methods share: their rows can be picked, and put in a data frame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import numpy as np

from uq_jax import carrying
from uq_jax.rows import alignment

if TYPE_CHECKING:
    import pandas as pd

_Result = TypeVar("_Result")


def take(result: _Result, rows: Any) -> _Result:
    """The `result` for some of its `rows`, by place. One number gives a result of one row."""
    if isinstance(rows, jax.core.Tracer):  # Labels and numbers are not kept under `jit`.
        return _picked(result, rows.reshape(-1))
    if not isinstance(rows, slice):
        alignment.check_against(result, rows=rows)
        rows = _places(rows, len(result))  # type: ignore[arg-type]
    picked = _picked(result, rows)
    vars(picked)["_numbers"] = _numbers(result)[rows]
    labels = tuple(
        each if each.rows is None else each._replace(rows=each.rows[rows])
        for each in alignment.remembered(result)
    )
    return alignment.remembering(labels, picked)


def frame(result: Any, columns: Mapping[str, Any], kept: Any = None) -> pd.DataFrame:
    """A line for each entry of the first of `columns`, where `kept` is true.

    `kept` and the other columns may cover only its leading axes. The rows have the labels of a data
    frame that `result` was predicted for, or else their numbers in that input. Any other axis is a
    further level of the index.
    """
    import pandas as pd

    shape = np.shape(next(iter(columns.values())))

    def flat(values: Any) -> np.ndarray:
        array = np.asarray(values)
        return np.broadcast_to(array[(..., *[None] * (len(shape) - array.ndim))], shape).ravel()

    labels = alignment.remembered(result)
    indexes = (each.rows for each in labels if each.rows is not None)
    rows = next(indexes, pd.Index(_numbers(result), name="row"))
    if axes := [axis for axis, size in enumerate(shape) if axis and size > 1]:
        places = np.indices(shape).reshape(len(shape), -1)
        levels = [rows.get_level_values(level)[places[0]] for level in range(rows.nlevels)]
        others = {f"axis {axis}": places[axis] for axis in axes}
        if len(shape) == 2:
            named = (each.columns for each in labels if len(each.columns) == shape[1])
            others = {"output": np.array(next(named, range(shape[1])))[places[1]]}
        rows = pd.MultiIndex.from_arrays([*levels, *others.values()], names=[*rows.names, *others])
    found = pd.DataFrame({name: flat(values) for name, values in columns.items()}, rows)
    return found if kept is None else found[flat(kept)]


def _picked(result: _Result, rows: Any) -> _Result:
    return jax.tree.map(
        lambda leaf: leaf if carrying.is_whole(leaf) else leaf[rows],
        result,
        is_leaf=carrying.is_whole,
    )


def _numbers(result: Any) -> np.ndarray:
    """Where its rows stood in the input. They are no field, so JAX drops them."""
    return vars(result).get("_numbers", np.arange(len(result)))


def _places(rows: Any, count: int) -> np.ndarray:
    given = np.asarray(rows)
    if isinstance(rows, tuple) or given.ndim > 1 or (given.size and given.dtype.kind not in "biu"):
        raise TypeError(
            f"A result is indexed by rows: a number, a slice, a list or a mask, not {rows!r:.80}. "
            "For a score, use its name, as in u.aleatoric[:, 0]."
        )
    # NumPy refuses a row that is not there, where JAX would give the last one.
    return np.arange(count)[given if given.size else []].reshape(-1)
