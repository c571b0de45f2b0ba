"""From a data frame of numbers, dates and text to the GP's inputs."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from hetgp_jax.rows.sources import MAX_COLUMNS
from uq_jax.table import Table
from uq_jax.warning import warn

Kind = Literal["number", "date", "text"]

MAX_LEVELS, MIN_LEVEL_ROWS = 48, 3
# Among numbers and dates these mean "empty". In text they may be levels: NA is also Namibia.
EMPTY_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "?", "."}
)
_CYCLES = np.array([1, 7, 365.2425])  # In days.
_CODE_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|code|zip)|index|row|rownames|unnamed: \d+)|.*[a-z]I[dD]"
)


def plain(text: Any) -> str:
    """`text` without what people vary at will: letter case, spacing, and how letters are stored."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def named_as_code(name: str) -> bool:
    """Whether whole numbers under this name, such as `store_id`, are labels and not amounts."""
    return _CODE_NAME.fullmatch(name) is not None


class Column(NamedTuple):
    """How one column is encoded. A saved model keeps these fields.

    Attributes:
        name: As it was in `fit`.
        kind: How its cells are read.
        levels: Of text, each with an input of 0 or 1. Other text is 0 in all.
        fill: The median number or date, which stands in for an empty cell.
        other: The share of fitted rows with an empty number or date, or with text of no level.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    fill: float = 0.0
    other: float = 0.0

    def inputs(self, cells: pd.Series) -> np.ndarray:
        """(N, K) finite numbers."""
        if self.kind == "text":
            return self._codes(cells)[:, None] == np.arange(len(self.levels))
        values = _amounts(cells, self.kind)
        empty = np.isnan(values)
        parts = [np.where(empty, self.fill, values)]
        if self.kind == "date":
            # The remainder comes first, so that dates with no time of day give exact constants.
            angle = 2 * np.pi * (parts[0][:, None] % _CYCLES) / _CYCLES
            parts += [np.sin(angle), np.cos(angle)]
        return np.column_stack([*parts, empty] if self.other else parts)

    def surprises(self, cells: pd.Series) -> np.ndarray:
        """(N,) the cells that are empty or of no level, if the fit had far fewer of them."""
        if self.kind != "text":
            return np.isnan(_amounts(cells, self.kind)) & (self.other == 0)
        unknown = self._codes(cells) < 0
        return unknown & (unknown.mean() > 2 * self.other)

    def summary(self) -> str:
        """How the column is used, in a few words."""
        share = f"{self.other:.1%}" if self.other >= 0.001 else "under 0.1%"
        if self.kind == "text":
            rest = f", {share} of rows rarer or empty" if self.other else ""
            return f"text, {len(self.levels)} level{'s' * (len(self.levels) > 1)}{rest}"
        return self.kind + (f", {share} empty" if self.other else "")

    def _codes(self, cells: pd.Series) -> np.ndarray:
        codes, levels = _levels(cells)
        known = {level: code for code, level in enumerate(self.levels)}
        empty = known.get("", -1)  # A word for empty counts as empty, unless it is a level itself.
        found = [known.get(level, empty if level in EMPTY_WORDS else -1) for level in levels]
        return np.array(found, int)[codes]


class Encoding(NamedTuple):
    """The columns that the GP sees, and for each of the others the reason why not."""

    columns: tuple[Column, ...]
    unused: Mapping[str, str]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """From a frame whose columns have distinct names. Their order does not matter."""
        chosen = {name: _choose(frame[name]) for name in sorted(frame, key=lambda n: (plain(n), n))}
        encoding = cls(
            tuple(column for column in chosen.values() if isinstance(column, Column)),
            {name: reason for name, reason in chosen.items() if isinstance(reason, str)},
        )
        if (width := encoding.inputs(frame.iloc[:1]).shape[1]) > MAX_COLUMNS:
            raise ValueError(
                f"The columns make {width:,} inputs, with one for each level of text, and the "
                f"limit is {MAX_COLUMNS:,}. Choose fewer columns."
            )
        return encoding

    def inputs(self, frame: pd.DataFrame) -> np.ndarray:
        """(N, C) `x` for the GP. With no columns it is constant, and the prediction must do."""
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
                f"as {examples}. Their intervals are less reliable."
            )

    def summary(self) -> Table:
        """A row for each column, which says how it is used."""
        rows = [(column.name, column.summary()) for column in self.columns]
        rows += [(name, f"not used: {reason}") for name, reason in self.unused.items()]
        printable = [(name if name.isprintable() else repr(name), use) for name, use in rows]
        return Table(["column", "use"], printable)


def _choose(cells: pd.Series) -> Column | str:
    """The encoding of a column, or the reason why it gets none."""
    name, kind = str(cells.name), _kind(cells)
    if kind == "text":
        return _choose_levels(cells)
    values = _amounts(cells, kind)
    filled = values[~np.isnan(values)]
    if len(filled) == 0 or np.ptp(values) == 0:
        return "the same in every row"
    if kind == "number" and named_as_code(name) and np.all(filled % 1 == 0):
        return _choose_levels(cells)
    return Column(name, kind, (), float(np.median(filled)), 1 - len(filled) / len(values))


def _choose_levels(cells: pd.Series) -> Column | str:
    codes, levels = _levels(cells)
    counts = pd.Series(np.bincount(codes), levels).groupby(level=0).sum().to_dict()
    if len(counts) == 1:
        return "the same in every row"
    ranked = sorted(counts, key=lambda level: (-counts[level], level not in EMPTY_WORDS, level))
    kept = tuple(level for level in ranked[:MAX_LEVELS] if counts[level] >= MIN_LEVEL_ROWS)
    share = sum(counts[level] for level in kept) / len(cells)
    if share < 0.05:
        return "an identifier or free text, as few values repeat"
    return Column(str(cells.name), "text", kept, other=1 - share)


def _kind(cells: pd.Series) -> Kind:
    held = pd.api.types.infer_dtype(cells.dropna())
    if held in ("datetime64", "datetime", "date", "period"):
        return "date"
    amounts = ("floating", "integer", "mixed-integer-float", "decimal", "timedelta64", "timedelta")
    return "number" if held in amounts else "text"


def _amounts(cells: pd.Series, kind: Kind) -> np.ndarray:
    """Numbers, with dates and durations in days, and NaN for empty cells."""
    try:
        if isinstance(cells.dtype, pd.PeriodDtype):
            cells = cells.dt.start_time
        if kind == "date":
            if _kind(cells) != "date" and cells.notna().any():
                raise TypeError(f"its type is {cells.dtype}")
            cells = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
        if pd.api.types.infer_dtype(cells).startswith("timedelta"):
            cells = pd.to_timedelta(cells).dt.total_seconds() / 86_400
        values = pd.to_numeric(cells).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {cells.name!r} held {kind}s in fit, and now does not ({error}). Convert it."
        ) from error
    if (infinite := np.isinf(values)).any():
        raise ValueError(
            f"Column {cells.name!r} has infinity in row {infinite.argmax()}. Put NaN there."
        )
    return values


def _levels(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place in a list of levels. 7, 7.0 and "007" are one; an empty cell is ""."""
    if cells.dtype == object:  # It may hold anything, even lists.
        cells = cells.map(str, na_action="ignore")
    codes, distinct = cells.factorize(use_na_sentinel=False)
    texts = ["" if pd.isna(value) else plain(value) for value in distinct]
    return codes, [re.sub(r"^0*(\d+?)(\.0*)?$", r"\1", text) for text in texts]
