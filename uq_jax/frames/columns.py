"""From a data frame of numbers, dates, times and text to finite numbers."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from uq_jax.frames import levels
from uq_jax.frames.levels import MIN_SHARED_ROWS, plain
from uq_jax.table import Table
from uq_jax.warning import warn

Kind = Literal["number", "date", "time", "duration", "text"]

NOUNS = {"time": "time of day"} | {kind: kind for kind in ("number", "date", "duration", "text")}
_MAX_INPUTS = 4096  # As many as HetGP takes.
# Past this, float64 gives neighbouring whole numbers one value.
LARGEST_EXACT = 2**53
# If the levels that are kept hold a smaller share of the rows, the column says next to nothing.
_MIN_LEVEL_SHARE = 0.05
# Unknown levels surprise at this many times their share in the fit, which chance rarely gives.
_SURPRISE = 2
# A date's place in the day, the week and the year is an input too. In days.
_PERIODS = {1.0: "day", 7.0: "week", 365.2425: "year"}
_CYCLES = {"date": tuple(_PERIODS), "time": (1.0,)}
# Of a series, the part that is fitted on must have been through a whole cycle.
_LEAST_CYCLES = 1.5
_KINDS: dict[str, Kind] = {  # By the answers of pandas' `infer_dtype`.
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date", "period"), "date"),
    **dict.fromkeys(("timedelta64", "timedelta"), "duration"),
    "time": "time",
}
_CODE_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|code|zip)|index|row|rownames|unnamed: \d+)|.*[a-z]I[dD]"
)
_SERIAL_NAME = re.compile(
    r"(?i:(.*[\W_])?(no|nr|serial|seq)\.?|.*#|(serial|order|invoice|row|record)[\W_]?num(ber)?)"
    r"|.*[a-z]N[or]"
)


def named_as_code(name: str) -> bool:
    """Whether whole numbers under this name, such as `store_id`, are labels and not amounts."""
    return _CODE_NAME.fullmatch(name) is not None


class Column(NamedTuple):
    """How one column is encoded. A saved model keeps these fields.

    Attributes:
        name: As it was in `fit`.
        kind: How its cells are read.
        levels: Of text, each with an input of 0 or 1. Other text is 0 in all.
        fill: Stands in for an empty cell that is not text. All that is a time is in days.
        other: The share of fitted rows that were empty, or had text of no level.
        cycles: For the date that orders a series, the periods in days in which its place is an
            input. The date itself is then none, as all later ones would be off the data.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    fill: float = 0.0
    other: float = 0.0
    cycles: tuple[float, ...] = ()

    def inputs(self, cells: pd.Series) -> np.ndarray:
        """(N, K) finite numbers."""
        if self.kind == "text":
            return levels.places(cells, self.levels)[:, None] == np.arange(len(self.levels))
        values = _amounts(cells, self.kind)
        empty = np.isnan(values)
        parts = [np.where(empty, self.fill, values)]
        if (cycles := self.cycles or _CYCLES.get(self.kind)) is not None:
            # The remainder comes first, so that dates with no time of day give exact constants.
            angle = 2 * np.pi * (parts[0][:, None] % cycles) / cycles
            parts = [*([] if self.cycles else parts), np.sin(angle), np.cos(angle)]
        return np.column_stack([*parts, empty] if self.other else parts)

    def surprises(self, cells: pd.Series) -> np.ndarray:
        """(N,) the cells that are empty or of no level, if the fit had far fewer of them."""
        if self.kind != "text":
            return np.isnan(_amounts(cells, self.kind)) & (self.other == 0)
        unknown = levels.places(cells, self.levels) < 0
        return unknown & (unknown.mean() > _SURPRISE * self.other)

    def summary(self, unit: str = "") -> str:
        """How the column is used, in a few words."""
        share = f"{self.other:.1%}" if self.other >= 0.001 else "under 0.1%"
        if self.kind == "text":
            rest = f", {share} of rows rarer or empty" if self.other else ""
            return f"text, {len(self.levels)} level{'s' * (len(self.levels) > 1)}{rest}"
        if self.cycles:
            periods = ", ".join(_PERIODS[period] for period in self.cycles)
            return f"order in time, and place in the {periods}"
        what = f"{NOUNS[self.kind]} in {unit}" if unit else NOUNS[self.kind]
        return what + (f", {share} empty" if self.other else "")


class Encoding(NamedTuple):
    """The columns that are used, and for each of the others the reason why not."""

    columns: tuple[Column, ...]
    unused: Mapping[str, str]

    @classmethod
    def of(cls, frame: pd.DataFrame, kinds: Mapping[str, Kind] | None = None) -> Self:
        """From a frame whose columns have distinct names. Their order does not matter.

        Without `kinds`, each column's is worked out from its type and its name.
        """
        chosen = {
            name: _choose(frame[name], kinds[name] if kinds else _kind(frame[name]))
            for name in sorted(frame, key=lambda name: (plain(name), name))
        }
        encoding = cls(
            tuple(column for column in chosen.values() if isinstance(column, Column)),
            {name: reason for name, reason in chosen.items() if isinstance(reason, str)},
        )
        if (width := encoding.inputs(frame.iloc[:1]).shape[1]) > _MAX_INPUTS:
            raise ValueError(
                f"The columns make {width:,} inputs, with one for each level of text, and the "
                f"limit is {_MAX_INPUTS:,}. Choose fewer columns."
            )
        return encoding

    def ordered_by(self, time: pd.Series) -> Self:
        """For a series, whose column `time` keeps only the cycles that it has been through."""
        columns, unused = [], {**self.unused, str(time.name): "it only puts the rows in order"}
        for column in self.columns:
            if column.name != time.name:
                columns.append(column)
            elif column.kind == "date":
                days = np.ptp(_amounts(time, column.kind))
                if cycles := tuple(period for period in _PERIODS if _LEAST_CYCLES * period <= days):
                    columns.append(column._replace(cycles=cycles))
                    del unused[column.name]
        return type(self)(tuple(columns), unused)

    def inputs(self, frame: pd.DataFrame) -> np.ndarray:
        """(N, C) finite numbers. With no columns they are constant, and the prediction must do."""
        parts = [column.inputs(frame[column.name]) for column in self.columns]
        return np.concatenate(parts or [np.zeros((len(frame), 1))], axis=1, dtype=float)

    def warn_of_surprises(self, frame: pd.DataFrame) -> None:
        """Warn, once for all columns, of unseen levels and unexpected empty cells."""
        rows, found = np.zeros(len(frame), bool), []
        for column in self.columns:
            cells = frame[column.name]
            if (odd := column.surprises(cells)).any():
                rows, cell = rows | odd, cells.iloc[odd.argmax()]
                example = "an empty cell" if pd.isna(cell) or cell == "" else repr(str(cell)[:40])
                found.append((-odd.sum(), f"{example} in column {column.name!r}"))
        if found:
            examples = ", ".join(example for _, example in sorted(found)[:3])
            warn(
                f"{rows.sum():,} of {len(rows):,} rows hold what the fit saw rarely or never, such "
                f"as {examples}. Their uncertainty is less reliable."
            )

    def summary(self, units: Mapping[str, str] | None = None) -> Table:
        """A row for each column, which says how it is used."""
        rows = [(c.name, c.summary((units or {}).get(c.name, ""))) for c in self.columns]
        rows += [(name, f"not used: {reason}") for name, reason in self.unused.items()]
        printable = [(name if name.isprintable() else repr(name), use) for name, use in rows]
        return Table(["column", "use"], printable)


def _choose(cells: pd.Series, kind: Kind) -> Column | str:
    """The encoding of a column, or the reason why it gets none."""
    if kind == "text":
        return _choose_levels(cells)
    name, values = str(cells.name), _amounts(cells, kind)
    filled = np.sort(values[~np.isnan(values)])
    if len(filled) == 0 or np.ptp(values) == 0:
        return "the same in every row"
    if len(filled) < MIN_SHARED_ROWS:
        return f"fewer than {MIN_SHARED_ROWS} rows have a value"
    if _SERIAL_NAME.fullmatch(name) and np.all(filled % 1 == 0) and np.all(np.diff(filled) > 0):
        return "a serial number"
    return Column(name, kind, (), _typical(filled), 1 - len(filled) / len(values))


def _choose_levels(cells: pd.Series) -> Column | str:
    counts = levels.counts(cells)
    if len(counts) == 1:
        return "the same in every row"
    kept = levels.commonest(counts)
    share = sum(counts[level] for level in kept) / len(cells)
    if share < _MIN_LEVEL_SHARE:
        return f"an identifier or free text, as few values are in {MIN_SHARED_ROWS} rows or more"
    return Column(str(cells.name), "text", kept, other=1 - share)


def _typical(ordered: np.ndarray) -> float:
    """The median if enough rows share it, or else the mean of the middle tenth of the rows."""
    median = ordered[len(ordered) // 2]
    if np.count_nonzero(ordered == median) >= MIN_SHARED_ROWS:
        return float(median)
    outer = (len(ordered) - max(MIN_SHARED_ROWS, len(ordered) // 10)) // 2
    return float(ordered[outer : len(ordered) - outer].mean())


def _kind(cells: pd.Series) -> Kind:
    """What a column holds, but text for whole numbers that are labels."""
    if (kind := _held(cells)) != "number":
        return kind
    values = _amounts(cells, kind)
    filled = values[~np.isnan(values)]
    if named_as_code(str(cells.name)) and np.all(filled % 1 == 0):
        return "text"
    # Time stamps in nanoseconds are as long as such codes, but do not repeat.
    long = pd.api.types.infer_dtype(cells) == "integer" and np.any(abs(filled) > LARGEST_EXACT)
    return "text" if long and cells.nunique() * MIN_SHARED_ROWS <= len(filled) else kind


def _held(cells: pd.Series) -> Kind:
    return _KINDS.get(pd.api.types.infer_dtype(cells.dropna()), "text")


def _amounts(cells: pd.Series, kind: Kind) -> np.ndarray:
    """Numbers, with all that is a time in days, and NaN for empty cells."""
    if cells.isna().all():
        return np.full(len(cells), np.nan)
    try:
        values = _converted(cells, kind).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {cells.name!r} held {kind}s in fit, and now does not ({error}). Convert it."
        ) from error
    if (infinite := np.isinf(values)).any():
        raise ValueError(
            f"Column {cells.name!r} has infinity in row {infinite.argmax()}. Put NaN there."
        )
    return values


def _converted(cells: pd.Series, kind: Kind) -> pd.Series:
    # Text may spell numbers, and a time of day is the duration since midnight.
    held = _held(cells)
    if held != kind and (kind, held) not in (("number", "text"), ("time", "duration")):
        raise TypeError(f"its type is {cells.dtype}")
    if held == "date":
        if isinstance(cells.dtype, pd.PeriodDtype):
            cells = cells.dt.start_time
        cells = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    elif held == "time":
        cells = cells.astype(object).map(
            lambda time: time.replace(tzinfo=None).isoformat(), na_action="ignore"
        )
    if kind == "number":
        return pd.to_numeric(cells)
    return pd.to_timedelta(cells).dt.total_seconds() / 86_400
