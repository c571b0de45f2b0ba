"""A file's table as named columns of cells, and the limits of its size."""

import datetime
import difflib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from uq_jax.frames.levels import plain

# A table is held in memory, where one of this size takes several gigabytes.
MAX_BYTES, MAX_CELLS = 2 * 10**9, 200_000_000
# Rows become Python objects only so many at a time.
CHUNK_ROWS = 16_384
# A message shows this much of a name or a cell, and so many of the nearest names.
SHOWN_LENGTH, _SHOWN_NAMES = 40, 12


class Cells(NamedTuple):
    """One column.

    Attributes:
        name: It may be empty, or that of another column.
        values: Text for CSV, the file's own type for Parquet, and a list of any for a workbook.
        number_format: How a workbook shows most of the numbers and dates.
    """

    name: str
    values: pa.ChunkedArray | list[Any]
    number_format: str = "General"

    def text(self) -> pd.Series:
        """The cells as text, with "" for an empty one."""
        column = self.values
        try:
            if isinstance(column, list) or pa.types.is_duration(column.type):
                column = self._spelled()
            column = column.cast(pa.large_string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Parquet's lists, maps and bytes.
            column = self._spelled()
        return pd.Series(pd.arrays.ArrowStringArray(column.fill_null("")), name=self.name.strip())

    def held_as_numbers(self) -> np.ndarray:
        """(N,) where the file holds a number, so that `text` has a decimal point in any locale."""
        if isinstance(self.values, list):
            return np.array([type(value) in (int, float) for value in self.values])
        held = self.values.type
        return np.full(len(self.values), pa.types.is_floating(held) or pa.types.is_decimal(held))

    def objects(self) -> list[Any]:
        """The cells as Python's values, with None for one that the file holds as empty."""
        return self.values if isinstance(self.values, list) else self.values.to_pylist()

    def _spelled(self) -> pa.ChunkedArray:
        return pa.chunked_array([list(map(self._spell, self.objects()))], pa.large_string())

    def _spell(self, value: Any) -> str | None:
        if isinstance(value, datetime.timedelta):
            return str(pd.Timedelta(value))
        if isinstance(value, datetime.datetime):
            return str(value).removesuffix(" 00:00:00")
        # A format that quotes or escapes the sign shows it without multiplying by 100.
        if type(value) in (int, float) and self.number_format.endswith(("0%", "0 %", "0\\ %")):
            return f"{value * 100:.15g}%"
        return None if value is None else str(value)


@dataclass(frozen=True)
class Sheet:
    """A file's table.

    Attributes:
        source: The file, as a message names it.
        columns: All of one length.
        places: Where each row is in the file.
        counted_in: What `places` count: "line" or "row".
        has_decimal_points: Whether such files seldom come from where 1.234 is over a thousand.
    """

    source: str
    columns: list[Cells]
    places: np.ndarray
    counted_in: str
    has_decimal_points: bool

    def __len__(self) -> int:
        return len(self.places)

    @functools.cached_property
    def names(self) -> list[str]:
        return [column.name.strip() for column in self.columns]

    @functools.cached_property
    def _plain_names(self) -> list[str]:
        return list(map(plain, self.names))

    def matches(self, name: str) -> list[int]:
        """The positions of the columns called `name`, in any letter case if none is exactly so."""
        exact, wanted = [i for i, found in enumerate(self.names) if found == name], plain(name)
        return exact or [i for i, found in enumerate(self._plain_names) if found == wanted]

    def require(self, names: Sequence[str]) -> None:
        """Refuse, naming them all, if some of the columns are not there."""
        require(self.source, self.names, names)

    def find(self, names: Sequence[str]) -> list[int]:
        """A position of its own for each of `names`."""
        self.require(names)
        taken: dict[int, str] = {}
        for name in names:
            position, *others = self.matches(name)
            if others:
                raise ValueError(
                    f"{self.source} has {len(others) + 1} columns called {name!r}. Rename all but "
                    "one, or leave them out of the fit with --drop."
                )
            if position in taken:
                raise ValueError(
                    f"{taken[position]!r} and {name!r} are the same column of {self.source}, but "
                    "each needs its own."
                )
            taken[position] = name
        return list(taken)

    def row(self, row: int) -> list[str]:
        """One row's cells as text."""
        return [c._replace(values=c.values[row : row + 1]).text()[0] for c in self.columns]

    def where(self, row: int) -> str:
        """A row's place in the file, for a message."""
        return f"{self.source}, {self.counted_in} {self.places[row]}"


def require(source: str, header: Sequence[str], names: Sequence[str]) -> None:
    """Refuse a `header` that lacks some of `names`."""
    present = set(map(plain, header))
    if missing := [name for name in names if plain(name) not in present]:
        near = difflib.get_close_matches(missing[0], header, n=_SHOWN_NAMES, cutoff=0)
        raise ValueError(
            f"{source} has no column {', '.join(map(repr, missing))}. The nearest names in its "
            f"header are {', '.join(repr(name[:SHOWN_LENGTH]) for name in near)}."
        )


def check_size(path: Path, *, size: int = 0, cells: int = 0) -> None:
    """Refuse a file of this `size` in bytes, or this many `cells`, if that is past the limit."""
    if size > MAX_BYTES or cells > MAX_CELLS:
        limit = f"{MAX_BYTES / 1e9:g} GB" if size > MAX_BYTES else f"{MAX_CELLS:,} cells"
        raise ValueError(
            f"{path} is past the limit of {limit}. Fit on a sample of its rows, and predict in "
            "parts."
        )
