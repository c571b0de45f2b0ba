"""What every command does with a table: open it, and find the rows that hold data."""

from argparse import Namespace
from collections.abc import Container, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hetgp_jax.cli.cells import numbers, units
from hetgp_jax.cli.cells.dates import Dates
from hetgp_jax.cli.cells.parsing import Parser, Told
from hetgp_jax.cli.cells.text import matches, tidy
from hetgp_jax.cli.files import formats
from hetgp_jax.cli.files.sheet import Sheet
from uq_jax.frames.levels import EMPTY_WORDS, plain
from uq_jax.warning import warn

_TOTALS = {"total", "totals", "grand total", "sum"}
# Fewer numbers than this could add up to the next by chance. The tolerance allows for rounding.
_MIN_SUMMED_ROWS, _SUM_TOLERANCE = 10, 1e-6


def open_sheet(options: Namespace, expected: Sequence[str], remembered: str | None = None) -> Sheet:
    """The table with the `expected` columns. `remembered` is the --encoding of the fit."""
    encoding = options.encoding or remembered or "utf-8"
    return formats.read(options.table, expected, encoding, options.sheet)


def told(options: Namespace, remembered: Sequence[str] = ()) -> Told:
    """The options on how cells are written. `remembered` is the --missing of the fit."""
    missing = (*remembered, *options.missing)
    return Told(options.decimal, options.dates, missing, tuple(options.not_missing))


class Body(NamedTuple):
    """The rows of a sheet that are data, and what a row of units above them states by position."""

    sheet: Sheet
    rows: np.ndarray
    units: dict[int, str]

    @classmethod
    def of(cls, sheet: Sheet, prediction: int, told: Told, levels: Container[str] = ()) -> Self:
        """Without a first row of units or a last of totals. None of `levels` labels a total."""
        rows, stated = np.arange(len(sheet)), _stated_units(sheet, prediction)
        if stated:
            warn(f"{sheet.where(0)} looks like a row of units, and is passed over.")
            rows = rows[1:]
        text = Parser(sheet, rows, told, in_fit=False).tidied(prediction)
        last = rows[text != ""][-1] if text.ne("").sum() > 2 else None
        if last is not None and (_says_total(sheet, last, levels) or _adds_up(text[text != ""])):
            warn(f"{sheet.where(last)} looks like a row of totals, and is passed over.")
            rows = rows[rows != last]
        return cls(sheet, rows, stated)

    def rows_with(self, positions: Sequence[int], told: Told) -> np.ndarray:
        """Those with something in each of these columns. The others' cells need not be read."""
        parser = Parser(self.sheet, self.rows, told, in_fit=False)
        return self.rows[np.all([parser.tidied(position) != "" for position in positions], axis=0)]

    def warn_of_others(self, kept: np.ndarray, fate: str) -> None:
        """Say how many rows are not among those `kept`."""
        if len(others := np.setdiff1d(self.rows, kept)):
            count = f"{len(others):,} of {len(self.rows):,}"
            warn(f"{count} rows have {fate}. The first is at {self.sheet.where(others[0])}.")


def as_numbers(values: pd.Series) -> pd.Series:
    """Targets, predictions or times, with durations in seconds and dates in seconds since 1970."""
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, unit="s")
    return values.dt.total_seconds() if values.dtype.kind == "m" else values


def _stated_units(sheet: Sheet, prediction: int) -> dict[int, str]:
    """The units in the first row, if it has no number or date and no amount for a prediction."""
    cells = tidy(pd.Series(sheet.row(0), dtype="string[pyarrow]"))
    if len(sheet) < 2 or matches(cells, numbers.NUMBER).any() or Dates(cells).could_be().any():
        return {}
    if matches(cells, r"(.*[^\pL^\d])?\d.*|.*\d\d.*")[prediction]:  # Any digit but that of m2.
        return {}
    cells = cells.str.strip("[]() ")
    are_units = matches(cells, units.UNIT) & ~cells.str.lower().isin(EMPTY_WORDS)
    are_units &= cells.str.len() <= units.MAX_UNIT_LENGTH
    return {position: units.named(cell) for position, cell in cells[are_units].items()}


def _says_total(sheet: Sheet, row: int, levels: Container[str]) -> bool:
    """Whether a cell of the row says "Total", where no other in its column does."""
    return any(
        plain(cell).rstrip(":") in _TOTALS
        and plain(cell) not in levels
        and column.text().eq(cell).sum() == 1
        for column, cell in zip(sheet.columns, sheet.row(row), strict=True)
    )


def _adds_up(text: pd.Series) -> bool:
    """Whether the last number is the sum of those above it."""
    amounts = units.split(text, abbreviated=False)
    values = numbers.values(amounts.digits, numbers.shown_mark(amounts.digits) or ",")
    *above, last = np.nan_to_num(values * amounts.factor)
    if np.count_nonzero(above) < _MIN_SUMMED_ROWS or abs(last) <= np.abs(above).max():
        return False
    return bool(np.isclose(np.sum(above), last, rtol=_SUM_TOLERANCE, atol=0))
