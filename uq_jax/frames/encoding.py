"""How a table's columns become finite inputs, once each of its cells is one number.

That number is the amount, in days for all that is a time, and NaN if the cell is empty. For text it
is the place of the cell's level, or else `NO_INPUT` or `UNKNOWN`.
"""

import itertools
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from uq_jax.table import Table

Kind = Literal["number", "date", "time", "duration", "text"]

NOUNS = {"time": "time of day"} | {kind: kind for kind in ("number", "date", "duration", "text")}
NO_INPUT, UNKNOWN = -1, -2
# A date's place in the day, the week and the year is an input too. In days.
PERIODS = {1.0: "day", 7.0: "week", 365.2425: "year"}
_CYCLES = {"date": tuple(PERIODS), "time": (1.0,)}
_TRUTHS = {"false": "0", "true": "1"}


def is_table(x: Any) -> bool:
    """Whether `x` is a data frame of pandas or Polars, or an Arrow table."""
    return hasattr(type(x), "columns")


class Column(NamedTuple):
    """How one column is encoded. A saved model keeps these fields.

    Attributes:
        name: As it was in `fit`.
        kind: How its cells are read.
        levels: Of text, each with an input of 0 or 1. Other text is 0 in all.
        fill: Stands in for an empty cell that is not text.
        other: The share of fitted rows that were empty, or had text of no level.
        cycles: For the date that orders a series, the periods in days in which its place is an
            input. The date itself is then none, as all later ones would be off the data.
        known: Further texts that several rows had, but too few of them to get an input.
        is_open: Whether so many rows had a text of their own that a new one is no surprise.
        blanks: Words and numbers that mean an empty cell.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    fill: float = 0.0
    other: float = 0.0
    cycles: tuple[float, ...] = ()
    known: tuple[str, ...] = ()
    is_open: bool = False
    blanks: tuple[str | float, ...] = ()

    @property
    def is_amount(self) -> bool:
        """Whether the cell's own number is an input. It is then the first."""
        return self.kind != "text" and not self.cycles

    @property
    def width(self) -> int:
        """The number of its inputs."""
        if self.kind == "text":
            return len(self.levels)
        return self.is_amount + 2 * len(self._periods) + bool(self.other)

    def inputs(self, cells: Any, xp: Any = np) -> Any:
        """(N, width) from (N,) cells."""
        if self.kind == "text":
            return (cells[:, None] == np.arange(len(self.levels))[None]).astype(cells.dtype)
        empty = xp.isnan(cells)
        values = xp.where(empty, self.fill, cells)
        parts = [values] if self.is_amount else []
        if self._periods:
            # The remainder comes first, so that dates with no time of day give exact constants.
            periods = np.array([self._periods])
            angle = 2 * np.pi * (values[:, None] % periods) / periods
            parts += [xp.sin(angle), xp.cos(angle)]
        return xp.column_stack([*parts, empty] if self.other else parts)

    def unseen(self, cells: Any, xp: Any = np) -> Any:
        """(N,) the cells with a new level, or that are empty where none was."""
        if self.kind == "text":
            return (cells == UNKNOWN) & (not self.is_open)
        return xp.isnan(cells) & (self.other == 0)

    def from_numbers(self, values: Any, xp: Any) -> Any:
        """(N,) cells from an array's column, which can hold only amounts and numbered levels."""
        if self.kind == "number":
            codes = np.array([blank for blank in self.blanks if not isinstance(blank, str)])
            return xp.where(xp.isin(values, codes), np.nan, values) if len(codes) else values
        # Past this, the array's type gives neighbouring whole numbers one value.
        largest = 2 / float(xp.finfo(values.dtype).eps)
        numbers = np.array([_number(level) for level in self.levels + self.known])
        if self.kind != "text" or np.any(np.abs(numbers) > largest):
            raise TypeError(
                f"Column {self.name!r} was of the kind {NOUNS[self.kind]!r} in fit, which an array "
                "of numbers cannot hold. Pass a data frame, to `predict` and not to `apply`."
            )
        same = values[:, None] == numbers[None]
        place = xp.where(same.any(axis=1), same.argmax(axis=1), UNKNOWN)
        return xp.where(place < len(self.levels), place, NO_INPUT).astype(values.dtype)

    def summary(self, unit: str = "") -> str:
        """How the column is used, in a few words."""
        share = f"{self.other:.1%}" if self.other >= 0.001 else "under 0.1%"
        if self.kind == "text":
            rest = f", {share} of rows rarer or empty" if self.other else ""
            return f"text, {len(self.levels)} level{'s' * (len(self.levels) > 1)}{rest}"
        if self.cycles:
            periods = ", ".join(PERIODS[period] for period in self.cycles)
            return f"order in time, and place in the {periods}"
        what = f"{NOUNS[self.kind]} in {unit}" if unit else NOUNS[self.kind]
        return what + (f", {share} empty" if self.other else "")

    @property
    def _periods(self) -> tuple[float, ...]:
        return self.cycles or _CYCLES.get(self.kind, ())


class Encoding(NamedTuple):
    """Of a whole table.

    Attributes:
        names: Of all its columns, in their order.
        columns: Those that are used, in the order of the inputs. With none, there is one constant
            cell and input, and the model's prediction must do.
        unused: For each of the others, its name and the reason.
    """

    names: tuple[str, ...]
    columns: tuple[Column, ...]
    unused: tuple[tuple[str, str], ...] = ()

    @property
    def width(self) -> int:
        """The number of inputs."""
        return sum(column.width for column in self.columns) or 1

    @property
    def spans(self) -> dict[str, slice]:
        """Where the inputs of each column that is used lie, by name."""
        edges = itertools.accumulate((column.width for column in self.columns), initial=0)
        pairs = zip(self.columns, itertools.pairwise(edges), strict=True)
        return {column.name: slice(*ends) for column, ends in pairs}

    def inputs(self, cells: Any, xp: Any = np) -> Any:
        """(N, width) from the cells of the columns that are used."""
        parts = [column.inputs(cells[:, place], xp) for place, column in enumerate(self.columns)]
        return xp.concatenate(parts, axis=1) if parts else cells

    def from_numbers(self, x: Any, xp: Any = np) -> Any:
        """The cells of an array that has all the table's columns, in their order."""
        x, places = x.astype(float), {name: place for place, name in enumerate(self.names)}
        cells = [column.from_numbers(x[:, places[column.name]], xp) for column in self.columns]
        return xp.stack(cells or [xp.zeros(len(x))], axis=1)

    def summary(self, units: Mapping[str, str] | None = None) -> Table:
        """A row for each column, which says how it is used."""
        rows = [(c.name, c.summary((units or {}).get(c.name, ""))) for c in self.columns]
        rows += [(name, f"not used: {reason}") for name, reason in self.unused]
        printable = [(name if name.isprintable() else repr(name), use) for name, use in rows]
        return Table(["column", "use"], printable)


def _number(level: str) -> float:
    """The number that a level spells: NaN if it is empty, and infinity if it is a word."""
    try:
        return float(_TRUTHS.get(level, level or "nan"))
    except ValueError:
        return np.inf
