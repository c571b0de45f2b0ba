"""Which of a data frame's columns are used, and how."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from uq_jax.frames import levels, reading
from uq_jax.frames.encoding import PERIODS, Column, Encoding, Kind
from uq_jax.frames.levels import MAX_LEVELS, MIN_SHARED_ROWS

_MAX_INPUTS = 4096  # As many as HetGP takes.
# Past this, float64 gives neighbouring whole numbers one value.
LARGEST_EXACT = 2**53
# If the levels that are kept hold a smaller share of the rows, the column says next to nothing.
_MIN_LEVEL_SHARE = 0.05
# A rare level is not kept, so later it looks new. Columns are watched for new levels only as long
# as that befalls at most this share of the rows.
_FALSELY_NEW = 0.01
# Of a series, the part that is fitted on must have been through a whole cycle.
_LEAST_CYCLES = 1.5
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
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


def encoding(frame: pd.DataFrame, kinds: Mapping[str, Kind] | None = None) -> Encoding:
    """Of a `reading.frame`. Without `kinds`, each column's comes from its type and its name."""
    chosen = {
        name: _choose(cells, kinds[name] if kinds else _kind(cells))
        for name, cells in zip(frame.columns, reading.named(frame, list(frame)), strict=True)
    }
    columns = [column for column in chosen.values() if isinstance(column, Column)]
    unused = [(name, reason) for name, reason in chosen.items() if isinstance(reason, str)]
    found = Encoding(tuple(chosen), _with_open_ones(columns, frame), tuple(unused))
    if found.width > _MAX_INPUTS:
        raise ValueError(
            f"The columns make {found.width:,} inputs, with one for each level of text, and the "
            f"limit is {_MAX_INPUTS:,}. Choose fewer columns."
        )
    return found


def ordered_by(encoding: Encoding, time: pd.Series) -> Encoding:
    """For a series, whose column `time` keeps only the cycles that it has been through."""
    columns, unused = (
        [],
        {**dict(encoding.unused), str(time.name): "it only puts the rows in order"},
    )
    for column in encoding.columns:
        if column.name != time.name:
            columns.append(column)
        elif column.kind == "date":
            days = np.ptp(reading.amounts(time.dropna(), column.kind))
            if cycles := tuple(period for period in PERIODS if _LEAST_CYCLES * period <= days):
                columns.append(column._replace(cycles=cycles))
                del unused[column.name]
    return encoding._replace(columns=tuple(columns), unused=tuple(unused.items()))


def _with_open_ones(columns: list[Column], frame: pd.DataFrame) -> tuple[Column, ...]:
    """Columns of text are watched for new levels, from that with the fewest rare ones on."""
    rare = {
        column.name: levels.places(frame[column.name], column.levels + column.known) < 0
        for column in columns
        if column.kind == "text" and column.other
    }
    marked, are_open = np.zeros(len(frame), bool), set()
    for name in sorted(rare, key=lambda name: (rare[name].sum(), name)):
        if np.mean(marked | rare[name]) <= _FALSELY_NEW:
            marked |= rare[name]
        else:
            are_open.add(name)
    return tuple(column._replace(is_open=column.name in are_open) for column in columns)


def _choose(cells: pd.Series, kind: Kind) -> Column | str:
    """The encoding of a column, or the reason why it gets none."""
    if kind == "text":
        return _choose_levels(cells)
    name, values = str(cells.name), reading.amounts(cells, kind)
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
    shared = levels.commonest(counts)
    kept, known = shared[:MAX_LEVELS], shared[MAX_LEVELS:]
    share = sum(counts[level] for level in kept) / len(cells)
    if share < _MIN_LEVEL_SHARE:
        return f"an identifier or free text, as few values are in {MIN_SHARED_ROWS} rows or more"
    return Column(str(cells.name), "text", kept, other=1 - share, known=known)


def _typical(ordered: np.ndarray) -> float:
    """The median if enough rows share it, or else the mean of the middle tenth of the rows."""
    median = ordered[len(ordered) // 2]
    if np.count_nonzero(ordered == median) >= MIN_SHARED_ROWS:
        return float(median)
    outer = (len(ordered) - max(MIN_SHARED_ROWS, len(ordered) // 10)) // 2
    return float(ordered[outer : len(ordered) - outer].mean())


def _kind(cells: pd.Series) -> Kind:
    """What a column holds, but dates for ISO text, and text for whole numbers that are labels."""
    if (kind := reading.held(cells)) != "number":
        return "date" if kind == "text" and _are_iso_dates(cells.dropna()) else kind
    values = reading.amounts(cells, kind)
    filled = values[~np.isnan(values)]
    if named_as_code(str(cells.name)) and np.all(filled % 1 == 0):
        return "text"
    # Time stamps in nanoseconds are as long as such codes, but do not repeat.
    long = pd.api.types.infer_dtype(cells) == "integer" and np.any(abs(filled) > LARGEST_EXACT)
    return "text" if long and cells.nunique() * MIN_SHARED_ROWS <= len(filled) else kind


def _are_iso_dates(filled: pd.Series) -> bool:
    """They can be read in only one way, and `read_csv` leaves them as text."""
    if filled.empty or not all(isinstance(cell, str) and _ISO_DATE.match(cell) for cell in filled):
        return False
    dates = pd.to_datetime(filled.astype(object), format="ISO8601", utc=True, errors="coerce")
    return bool(dates.notna().all())
