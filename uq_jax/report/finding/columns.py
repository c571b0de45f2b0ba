"""The columns of any table, cut into levels or ranges that have names."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from uq_jax import checks

if TYPE_CHECKING:
    import pandas as pd

EMPTY, OTHER = "(empty)", "(other)"
# Where a search may cut a column of numbers, and where `by=` does.
_SEARCH_CUTS = (0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98)
_BY_CUTS = (0.2, 0.4, 0.6, 0.8)
_MOST_LEVELS = 100  # Rarer ones are pooled. Whole numbers with more values are no labels.
_MOST_FRACTIONS = 12  # Likewise for other numbers, and for dates.
_MOST_COLUMNS = 1000  # A wider array is an embedding or an image, whose columns say nothing.


class Column(NamedTuple):
    """The `codes` of each row's level. Levels in order have `edges`, and then one for empty cells.

    Attributes:
        levels: Their names, as typed.
        edges: As text, the least value of each level but the first.
    """

    name: str
    codes: np.ndarray
    levels: list[str]
    edges: list[str] | None = None

    def runs(self) -> np.ndarray:
        """(2, R) the first and one past the last level of each run that can be a segment."""
        single = np.arange(len(self.levels))
        if self.edges is None:
            return np.stack([single, single + 1])
        ordered = len(self.edges) + 1
        return np.c_[np.triu_indices(ordered + 1, 1), [ordered, ordered + 1]]

    def named(self, start: int, stop: int) -> str:
        """The condition that picks a run."""
        if self.edges is None or start > len(self.edges):
            return f"{self.name} = {self.levels[start]}"
        return _range(self.name, self.edges, start, stop)


def to_search(x: Any, rows: int) -> Iterator[Column]:
    """The columns of a data frame or a table of numbers; none for other input, such as images."""
    frame = _frame(x)
    if frame is not None and len(frame) != rows:
        raise ValueError(
            f"x has {len(frame)} rows, but {rows} are reported on. Pass the same rows."
        )
    for name, values in () if frame is None else frame.items():
        yield searched(str(name), values)


def searched(name: str, values: Any) -> Column:
    """Numbers and dates in ranges, and anything else by its levels."""
    series = _series(values)
    return _ranges(name, series, _SEARCH_CUTS) if _is_ordered(series) else _levels(name, series)


def given(by: Any, x: Any, shape: tuple[int, ...]) -> tuple[Column, tuple[int, ...]]:
    """The segments of `by`, and the leading part of `shape` that they are for."""
    if isinstance(by, str):
        frame = _frame(x)
        if frame is None:
            raise ValueError(
                f"by={by!r} names a column, but x has none. Pass a label for each row."
            )
        names = [str(name) for name in frame.columns]
        by = frame.iloc[:, names.index(checks.choice("by", by, names))]
    name = getattr(by, "name", None)
    name, found = str(name) if name else "segment", np.shape(by)
    if found not in (shape, shape[:1], (shape[0], 1)):
        raise ValueError(
            f"by has shape {found}. Pass a label for each of the {shape[0]} rows, or the name of a "
            "column of x."
        )
    series = _series(by if len(found) == 1 else np.asarray(by).ravel())
    part = shape if found == shape else shape[:1]
    if _is_ordered(series):
        whole = series.dtype.kind in "iuf" and (series.dropna() % 1 == 0).all()
        if series.nunique() > (_MOST_LEVELS if whole else _MOST_FRACTIONS):
            return _ranges(name, series, _BY_CUTS), part
    return _levels(name, series), part


def _frame(x: Any) -> pd.DataFrame | None:
    import pandas as pd

    if hasattr(x, "to_pandas"):
        return x.to_pandas()
    if isinstance(x, pd.DataFrame):
        return x
    if not (isinstance(x, list) or hasattr(x, "__array__")):
        return None
    array = np.asarray(x)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or array.shape[1] > _MOST_COLUMNS:
        return None
    array = array.astype(float) if array.dtype.kind in "fV" else array  # pandas lacks bfloat16.
    return pd.DataFrame(array, columns=[f"x[{column}]" for column in range(array.shape[1])])


def _series(values: Any) -> pd.Series:
    import pandas as pd

    values = values.to_pandas() if hasattr(values, "to_pandas") else values
    series = pd.Series(values if isinstance(values, list | pd.Series) else np.asarray(values))
    return series.reset_index(drop=True).infer_objects()


def _is_ordered(series: pd.Series) -> bool:
    return series.dtype.kind in "iufM" and series.nunique() > 2


def _levels(name: str, series: pd.Series) -> Column:
    import pandas as pd

    try:
        codes, found = pd.factorize(series, sort=True)
    except TypeError:  # Labels of several types, or cells that are lists.
        codes, found = pd.factorize(series.astype(str).where(series.notna()), sort=True)
    counts = np.bincount(codes[codes >= 0], minlength=len(found))
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    numbers = np.full(len(found) + 1, len(kept))  # The last is for the code -1, of an empty cell.
    numbers[kept], numbers[-1] = np.arange(len(kept)), len(kept) + 1
    return Column(name, numbers[codes], [*(_label(found[level]) for level in kept), OTHER, EMPTY])


def _ranges(name: str, series: pd.Series, cuts: Sequence[float]) -> Column:
    """Cut at round values, so that a range's name is exactly what picks its rows."""
    import pandas as pd

    if series.dtype.kind == "M":
        series = pd.to_datetime(series).dt.tz_localize(None)
        values, present = series.to_numpy("datetime64[s]"), series.notna().to_numpy()
        edges = np.quantile(values[present].astype(np.int64), cuts).astype("datetime64[s]")
        days = np.ptp(values[present]) > np.timedelta64(len(cuts), "D")
        edges = np.unique(edges.astype("datetime64[D]") if days else edges)
    else:
        values = series.to_numpy(float, na_value=np.nan)
        present, finite = ~np.isnan(values), values[np.isfinite(values)]
        edges = np.quantile(finite, cuts, method="higher")
        gaps = np.diff(np.unique(np.r_[finite.min(), edges, finite.max()]))
        digits = 1 - math.floor(math.log10(np.median(gaps))) if gaps.size else 0
        edges = np.unique(edges.round(digits))  # To about a tenth of the usual gap between them.
    edges = edges[edges > values[present].min()]
    texts = [_label(edge, ",") for edge in edges]
    levels = [_range(name, texts, level, level + 1) for level in range(len(texts) + 1)]
    codes = np.where(present, np.searchsorted(edges, values, side="right"), len(levels))
    return Column(name, codes, [*levels, EMPTY], texts)


def _range(name: str, edges: list[str], start: int, stop: int) -> str:
    if stop > len(edges):
        return f"{name} >= {edges[start - 1]}" if start else f"{name} is not empty"
    return (
        f"{edges[start - 1]} <= {name} < {edges[stop - 1]}"
        if start
        else f"{name} < {edges[stop - 1]}"
    )


def _label(value: Any, thousands: str = "") -> str:
    if isinstance(value, np.float32):
        value = float(str(value))  # 0.1, and not 0.10000000149.
    if not isinstance(value, float):
        return str(value)
    return format(value + 0.0, f"{thousands if abs(value) >= 1e4 else ''}.12g")  # A year has none.
