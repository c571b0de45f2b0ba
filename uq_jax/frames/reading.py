"""From a data frame's cells to one number each, as `encoding` describes them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from uq_jax import checks
from uq_jax.frames import levels
from uq_jax.frames.encoding import NO_INPUT, UNKNOWN, Column, Encoding, Kind
from uq_jax.warning import warn

# Unknown levels surprise at this many times their share in the fit, which chance rarely gives.
_SURPRISE = 2
_KINDS: dict[str, Kind] = {  # By the answers of pandas' `infer_dtype`.
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date", "period"), "date"),
    **dict.fromkeys(("timedelta64", "timedelta"), "duration"),
    "time": "time",
}


def frame(table: Any) -> pd.DataFrame:
    """A pandas, Polars or Arrow table as one of pandas, whose names are distinct texts."""
    if hasattr(type(table), "to_pandas"):
        table = table.to_pandas(integer_object_nulls=True)  # Floats would round long codes.
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            f"x is a {type(table).__name__}, but a table of pandas, Polars or Arrow is expected. "
            "Convert it, or collect it if it is lazy."
        )
    if len(table) == 0:
        raise ValueError(f"x has no rows: its shape is {table.shape}.")
    names = list(checks.column_names(table))
    if repeated := sorted(name for name, count in Counter(names).items() if count > 1):
        raise ValueError(f"x has more than one column called {repeated}. Rename them.")
    return table if list(table.columns) == names else table.set_axis(names, axis=1)


def cells(encoding: Encoding, table: pd.DataFrame) -> np.ndarray:
    """(N, K) of the K columns that are used, which are found by name."""
    found = map(_read, encoding.columns, named(table, [c.name for c in encoding.columns]))
    return np.stack([*found] or [np.zeros(len(table))], axis=1, dtype=float)


def named(table: pd.DataFrame, names: Sequence[str]) -> list[pd.Series]:
    """The columns with these names, in any letter case if none is exactly so."""
    found = list(names)
    if absent := set(names) - set(table.columns):
        spare = {levels.plain(name): name for name in table.columns if name not in names}
        found = [spare.get(levels.plain(name), name) if name in absent else name for name in names]
    if missing := [name for name in found if name not in table.columns]:
        raise ValueError(f"x lacks the columns {missing}, which fit had. Add them.")
    return [table[name] for name in found]


def warn_of_surprises(encoding: Encoding, table: pd.DataFrame, cells: np.ndarray) -> None:
    """Warn, once for all columns, of empty cells and levels of which the fit had far fewer."""
    rows, found = np.zeros(len(cells), bool), []
    for column, own in zip(encoding.columns, cells.T, strict=False):
        odd = own < 0 if column.kind == "text" else column.unseen(own)
        if odd.mean() > _SURPRISE * column.other:
            rows, cell = rows | odd, named(table, [column.name])[0].iloc[odd.argmax()]
            empty = column.kind != "text" or pd.isna(cell) is True or str(cell) == ""
            example = "an empty cell" if empty else repr(str(cell)[:40])
            found.append((-odd.sum(), f"{example} in column {column.name!r}"))
    if found:
        examples = ", ".join(example for _, example in sorted(found)[:3])
        warn(
            f"{rows.sum():,} of {len(rows):,} rows hold what the fit saw rarely or never, such "
            f"as {examples}. Their uncertainty is less reliable."
        )


def held(column: pd.Series) -> Kind:
    """What a column holds, by its type."""
    return _KINDS.get(pd.api.types.infer_dtype(column.dropna()), "text")


def amounts(column: pd.Series, kind: Kind) -> np.ndarray:
    """Numbers, with all that is a time in days, and NaN for empty cells."""
    if kind == "number" and isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        values = column.to_numpy(float)
    elif column.isna().all():
        values = np.full(len(column), np.nan)
    else:
        try:
            values = _converted(column, kind).to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            cause = str(error).partition(". ")[0]
            raise ValueError(
                f"Column {column.name!r} held {kind}s in fit, and now does not ({cause}). "
                "Convert it."
            ) from error
    if (infinite := np.isinf(values)).any():
        raise ValueError(
            f"Column {column.name!r} has infinity in row {infinite.argmax()}. Put NaN there."
        )
    return values


def _read(column: Column, given: pd.Series) -> np.ndarray:
    if words := [blank for blank in column.blanks if isinstance(blank, str)]:
        blank = given.astype(str).str.strip().str.lower().isin(words)
        given = given.astype(object).mask(blank, None) if blank.any() else given
    if column.kind == "text":
        place = levels.places(given, column.levels + column.known)
        return np.select([place < 0, place >= len(column.levels)], [UNKNOWN, NO_INPUT], place)
    values = amounts(given, column.kind)
    return column.from_numbers(values, np) if column.kind == "number" else values


def _converted(column: pd.Series, kind: Kind) -> pd.Series:
    # Text may spell numbers or ISO dates, and a time of day is the duration since midnight.
    found = held(column)
    others = {"number": "text", "date": "text", "time": "duration"}
    if found not in (kind, others.get(kind)):
        raise TypeError(f"its type is {column.dtype}")
    if kind == "number":
        return pd.to_numeric(column.astype(object) if found == "text" else column)
    if kind == "date":
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.start_time
        if found == "text":
            column = pd.to_datetime(column.astype(object), format="ISO8601", utc=True)
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    elif found == "time":
        column = column.astype(object).map(
            lambda time: time.replace(tzinfo=None).isoformat(), na_action="ignore"
        )
    return pd.to_timedelta(column).dt.total_seconds() / 86_400
