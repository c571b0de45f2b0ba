"""What the scikit-learn wrappers of both methods do with `X`, and with the estimator inside."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from uq_jax.frames import reading
from uq_jax.frames.encoding import is_table


def table(X: Any) -> Any:
    """A data frame as it is, an Arrow table as one of pandas, and anything else as a matrix."""
    if isinstance(X, pa.Table | pa.RecordBatch):  # Its `columns` are cells, and few take one.
        X = X.to_pandas()
    if hasattr(X, "columns") and 0 not in X.shape:
        return X
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    # NumPy would turn the numbers in a list into text, if there is text among them.
    return np.array(X, object) if array.dtype.kind == "U" else array


def in_order(X: Any, labels: list[Any] | None) -> Any:
    """The columns of a `table` that have these `labels`, if both have any."""
    if labels is None or not hasattr(X, "columns"):
        return X
    if missing := [label for label in labels if label not in X.columns]:
        raise ValueError(f"X lacks the columns {missing}, which fit had. Add them.")
    return X[labels]


def frame(X: Any, labels: list[Any] | None) -> pd.DataFrame:
    """A `table` as a pandas frame, under the `labels` that its columns had in `fit`, if any."""
    names = list(map(str, labels or (f"x{i}" for i in range(X.shape[1]))))
    found = reading.frame(X) if is_table(X) else pd.DataFrame(X)
    return reading.frame(found.set_axis(names, axis=1))


def untrained(estimator: Any) -> Any:
    """A copy to train. `clone` refuses an estimator that copies its settings, as CatBoost does."""
    try:
        return clone(estimator)
    except RuntimeError as error:
        if any(name.endswith("warm_start") and on for name, on in estimator.get_params().items()):
            raise ValueError(
                f"scikit-learn cannot clone {type(estimator).__name__}, and with warm_start a copy "
                "would remember the rows that it is tested on. Turn warm_start off, or fit it on "
                "other rows and pass it in sklearn.frozen.FrozenEstimator."
            ) from error
        return copy.deepcopy(estimator)


def inherit_input_tags(tags: Tags, inner: Tags) -> None:
    """A wrapper takes the cells that its estimator takes."""
    for name in ("allow_nan", "categorical", "string", "positive_only"):
        setattr(tags.input_tags, name, getattr(inner.input_tags, name))


def check_folds(cv: Any) -> None:
    """Refuse `cv="prefit"`, which other wrappers take."""
    if isinstance(cv, str):
        raise ValueError(
            f"cv must be a number of folds or a splitter, not {cv!r}. For an estimator that is "
            "already fitted, pass sklearn.frozen.FrozenEstimator(estimator)."
        )


def first_answers(splits: list[Any], answers: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that some fold holds out, and each one's answer from the first such fold.

    `cross_val_predict` would refuse splitters such as `TimeSeriesSplit`, which skip rows.
    """
    held_out = np.concatenate([np.arange(rows)[test] for _, test in splits])
    found, first = np.unique(held_out, return_index=True)
    return found, np.concatenate(answers)[first]
