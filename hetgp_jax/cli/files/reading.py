"""From a CSV or Parquet file to named columns of cells, with nothing yet interpreted."""

import csv
import difflib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from hetgp_jax.rows.columns import plain

MAX_BYTES, MAX_CELLS, MAX_CELL_LENGTH = 2 * 10**9, 200_000_000, 10_000_000
MAX_TITLE_LINES = 100
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Sheet:
    """A file's table.

    Attributes:
        path: Of the file.
        cells: Text for CSV, and the file's own types for Parquet. Names may repeat or be empty.
        places: Each row's line of a CSV file, from 1, or its row of a Parquet file, from 0.
        separator: Of a CSV file's cells.
    """

    path: Path
    cells: pa.Table
    places: np.ndarray
    separator: str | None = None

    @functools.cached_property
    def names(self) -> list[str]:
        return [name.strip() for name in self.cells.column_names]

    def matches(self, name: str) -> list[int]:
        """The positions of the columns called `name`, in any letter case if none is exactly so."""
        exact = [i for i, found in enumerate(self.names) if found == name]
        return exact or [i for i, found in enumerate(self.names) if plain(found) == plain(name)]

    def require(self, names: Sequence[str]) -> None:
        """Refuse, naming them all, if some of the columns are not there."""
        if missing := [name for name in names if not self.matches(name)]:
            near = difflib.get_close_matches(missing[0], self.names, n=12, cutoff=0)
            raise ValueError(
                f"{self.path} has no column {', '.join(map(repr, missing))}. The nearest names "
                f"in its header are {', '.join(repr(name[:40]) for name in near)}."
            )

    def find(self, names: Sequence[str]) -> list[int]:
        """A position of its own for each of `names`."""
        self.require(names)
        taken: dict[int, str] = {}
        for name in names:
            position, *others = self.matches(name)
            if others:
                raise ValueError(
                    f"{self.path} has {len(others) + 1} columns called {name!r}. Rename all but "
                    "one, or leave them out of the fit with --drop."
                )
            if position in taken:
                raise ValueError(
                    f"{taken[position]!r} and {name!r} are the same column of {self.path}, but "
                    "each needs its own."
                )
            taken[position] = name
        return list(taken)

    def text(self, position: int) -> pd.Series:
        return as_text(self.cells.column(position)).rename(self.names[position])

    def where(self, row: int) -> str:
        """A row's place in the file, for a message."""
        return f"{self.path}, {'line' if self.separator else 'row'} {self.places[row]}"


def as_text(column: pa.ChunkedArray) -> pd.Series:
    """A column of any type as text, with "" for an empty cell."""
    try:
        column = column.cast(pa.large_string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Parquet's lists, maps and bytes.
        shown = [None if value is None else str(value) for value in column.to_pylist()]
        column = pa.chunked_array([shown], pa.large_string())
    return pd.Series(pd.arrays.ArrowStringArray(column.fill_null("")))


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def read(path: Path, expected: Sequence[str], encoding: str) -> Sheet:
    """The table in `path`. A CSV file's header is the line with most of the `expected` names."""
    if path.stat().st_size > MAX_BYTES:
        raise _too_large(path)
    sheet = _read_parquet(path) if is_parquet(path) else _read_csv(path, expected, encoding)
    sheet.require(expected)
    if len(sheet.places) == 0:
        raise ValueError(f"{path} has a header but no rows.")
    return sheet


def _read_parquet(path: Path) -> Sheet:
    try:
        with path.open("rb") as file, parquet.ParquetFile(file) as source:
            if source.metadata.num_rows * source.metadata.num_columns > MAX_CELLS:
                raise _too_large(path)
            cells = source.read()
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error
    # Where pandas keeps an index that has no name.
    kept = [i for i, name in enumerate(cells.column_names) if not name.startswith("__index_level_")]
    return Sheet(path, cells.select(kept).replace_schema_metadata(), np.arange(len(cells)))


def _read_csv(path: Path, expected: Sequence[str], encoding: str) -> Sheet:
    csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        with path.open(encoding=encoding, newline="") as file:
            return _split(path, file, expected)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16."
        ) from error


def _split(path: Path, file: TextIO, expected: Sequence[str]) -> Sheet:
    # pandas.read_csv would pad a short row in silence, and cannot tell on which line a row is.
    head = [line.removeprefix("\ufeff") for line in itertools.islice(file, MAX_TITLE_LINES + 1)]
    start, separator = _find_header(path, head, expected)
    spaced = head[start].count(separator) == head[start].count(separator + " ") > 0
    lines = itertools.chain(head[start:], file)
    rows = _rows(path, lines, start, delimiter=separator, skipinitialspace=spaced, strict=True)
    _, header = next(rows)
    schema = pa.schema([(name.strip(), pa.large_string()) for name in header])
    Sheet(path, schema.empty_table(), np.zeros(0)).require(expected)

    chunks, places, rows = [], [], _aligned(path, rows, header)
    while chunk := list(itertools.islice(rows, 16_384)):
        places += [line for line, _ in chunk]
        if len(places) * len(header) > MAX_CELLS:
            raise _too_large(path)
        columns = list(zip(*(row for _, row in chunk), strict=True))
        chunks.append(pa.record_batch(columns, schema=schema))
    sheet = Sheet(path, pa.Table.from_batches(chunks, schema), np.array(places), separator)
    kept = [i for i, name in enumerate(sheet.names) if name or sheet.text(i).ne("").any()]
    return Sheet(path, sheet.cells.select(kept), sheet.places, separator)


def _find_header(path: Path, head: list[str], expected: Sequence[str]) -> tuple[int, str]:
    """How many lines lie above the header, and the separator that splits it into its names."""
    wanted = set(map(plain, expected))
    merits = {
        (line - 1, separator): (len(wanted.intersection(map(plain, row))), sum(map(bool, row)))
        for separator in _SEPARATORS
        for line, row in _rows(path, iter(head), 0, delimiter=separator, skipinitialspace=True)
    }
    if not any(line.strip().strip(_SEPARATORS + '" ') for line in head):
        raise ValueError(f"{path} is empty.")
    return max(merits, key=merits.__getitem__)


def _rows(
    path: Path, lines: Iterator[str], above: int, **dialect: Any
) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, each with the line on which it starts."""
    reader, line = csv.reader(lines, **dialect), above + 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f'{path}, line {line}: {error}. Close each quoted cell, and write " inside one as "".'
        ) from error


def _aligned(
    path: Path, rows: Iterator[tuple[int, list[str]]], header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """`rows` at the header's width. One with a cell too few or too many may be shifted."""
    width, usual = len(header), None
    named = max(i for i, name in enumerate(header, 1) if name.strip())
    for line, row in rows:
        usual = usual or len(row)  # Some programs end every row with a separator.
        extra = len(row) > width and (len(row) != usual or "".join(row[width:]).strip())
        if extra or len(row) < named:
            mend = "Quote cells that hold the separator" if extra else "Add the empty cells"
            raise ValueError(
                f"{path}, line {line}: the header has {width} cells, but this row has "
                f"{len(row)}. {mend}, or delete the line."
            )
        yield line, row if len(row) == width else (row + [""] * width)[:width]


def _too_large(path: Path) -> ValueError:
    return ValueError(
        f"{path} is past the limit of {MAX_BYTES / 1e9:g} GB or {MAX_CELLS:,} cells. Fit on a "
        "sample of its rows, and predict in parts."
    )
