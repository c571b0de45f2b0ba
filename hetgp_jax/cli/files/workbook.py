"""Excel's .xlsx. Formulas are read as their last results, and none is ever written."""

import contextlib
import datetime
import decimal
import itertools
import math
import re
import warnings
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree.ElementTree import ParseError

import numpy as np
import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

from hetgp_jax.cli.files import header
from hetgp_jax.cli.files.sheet import Cells, Sheet, check_size

# About five million cells, which openpyxl takes a minute or two to read.
MAX_UNPACKED_BYTES = 250 * 10**6
# Excel's own limits. It keeps 15 digits of a number, and has no dates before 1900.
MAX_ROWS, MAX_COLUMNS, MAX_CELL_LENGTH = 1_048_576, 16_384, 32_767
_DIGITS, _FIRST_YEAR = 15, 1900
# A number that Excel can show just as it was typed.
_PLAIN_NUMBER = rf"|-?(0|[1-9]\d{{0,{_DIGITS - 1}}})(\.\d+)?"


def read(path: Path, expected: Sequence[str], title: str | None) -> Sheet:
    """The worksheet called `title`, or else the one whose header has the `expected` names."""
    with _opened(path) as book:
        worksheet = _choose(path, book.worksheets, expected, title)
        source = f"{path}, sheet {worksheet.title!r}"
        above, names = _find_header(worksheet, expected)
        below = itertools.islice(_texts(worksheet), header.MAX_TITLE_LINES + 1, None)
        header.check(source, names, expected, map(" ".join, below))
        rows, places, width = [], [], len(names)
        formats: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for place, row in enumerate(worksheet.iter_rows(min_row=above + 2), above + 2):
            # A lone cell far to the right pads its row to that length.
            width = max(width, len(row))
            check_size(path, cells=width * (place - above))
            if any(str(cell.value).strip() for cell in row if cell.value is not None):
                rows.append([cell.value for cell in row])
                places.append(place)
            for position, cell in enumerate(row):
                if not isinstance(cell.value, str | None):
                    formats[position][cell.number_format] += 1
    columns = [
        Cells(name or "", values, max(formats[i], key=formats[i].__getitem__, default="General"))
        for i, (name, *values) in enumerate(itertools.zip_longest(names, *rows))
    ]
    return Sheet(source, columns, np.array(places), "row", has_decimal_points=False)


def check_fits(columns: Sequence[Cells], more_columns: int) -> None:
    """Refuse a table that a worksheet cannot hold."""
    instead = "Write CSV or Parquet."
    if len(columns[0].values) >= MAX_ROWS or len(columns) + more_columns > MAX_COLUMNS:
        raise ValueError(
            f"A worksheet holds at most {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. {instead}"
        )
    for column in columns:
        for text in [column.name, *column.text().unique()]:
            if len(text) > MAX_CELL_LENGTH or ILLEGAL_CHARACTERS_RE.search(text):
                raise ValueError(
                    f"Column {column.name!r} has a cell with a control character or more than "
                    f"{MAX_CELL_LENGTH:,} characters, which a worksheet cannot hold. {instead}"
                )


def write(file: BinaryIO, columns: Sequence[Cells], labels: Container[int]) -> None:
    """Write one worksheet. Columns that spell plain numbers become numbers, unless `labels`."""
    book = openpyxl.Workbook(write_only=True)
    worksheet = book.create_sheet("results")
    worksheet.append([_cell(worksheet, column.name) for column in columns])
    cells = [_cells(worksheet, column, i in labels) for i, column in enumerate(columns)]
    for row in zip(*cells, strict=True):
        worksheet.append(row)
    book.save(file)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            # Its warnings are of styles and extensions that it would not write back.
            warnings.filterwarnings("ignore", module="openpyxl")
            if sum(part.file_size for part in zipfile.ZipFile(file).filelist) > MAX_UNPACKED_BYTES:
                raise ValueError(
                    f"{path} is past the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB unpacked. Save "
                    "the table as CSV."
                )
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for worksheet in book.worksheets:
                worksheet.reset_dimensions()  # Some programs state too few rows.
            yield book
    except (zipfile.BadZipFile, zlib.error, KeyError, ParseError) as error:
        raise ValueError(
            f"{path} cannot be read as a workbook: {error}. Save it again as .xlsx, with no "
            "password."
        ) from error


def _choose(path: Path, worksheets: list[Any], expected: Sequence[str], title: str | None) -> Any:
    titled = {worksheet.title: worksheet for worksheet in worksheets}
    if title is not None:
        if title not in titled:
            raise ValueError(f"{path} has no sheet {title!r}. Its sheets are {list(titled)}.")
        return titled[title]
    headers = {title: _find_header(sheet, expected)[1] for title, sheet in titled.items()}
    complete = [title for title, names in headers.items() if header.is_complete(names, expected)]
    if len(complete) > 1:
        raise ValueError(
            f"{path} has such a table on each of the sheets {complete}. Choose one with --sheet."
        )
    return titled[max(headers, key=lambda title: header.merit(headers[title], expected))]


def _find_header(worksheet: Any, expected: Sequence[str]) -> tuple[int, list[str]]:
    """How many rows lie above the likeliest header, and its names."""
    head = enumerate(itertools.islice(_texts(worksheet), header.MAX_TITLE_LINES + 1))
    return max(head, key=lambda found: header.merit(found[1], expected), default=(0, []))


def _texts(worksheet: Any) -> Iterator[list[str]]:
    for row in worksheet.iter_rows(values_only=True):
        yield ["" if value is None else str(value).strip() for value in row]


def _cells(worksheet: Any, column: Cells, is_label: bool) -> Iterator[Any]:
    from_text = not isinstance(column.values, list) and "string" in str(column.values.type)
    if from_text and not is_label and column.text().str.fullmatch(f"({_PLAIN_NUMBER})").all():
        return (_typed_number(worksheet, text) for text in column.text())
    return (_cell(worksheet, value, column.number_format) for value in column.objects())


def _typed_number(worksheet: Any, text: str) -> Any:
    """A number in a format that keeps the zeros at its end."""
    padded = re.search(r"\.(\d*0)$", text)
    shown = "0." + "0" * len(padded[1]) if padded else "General"
    return _cell(worksheet, float(text) if text else None, shown)


def _cell(worksheet: Any, value: Any, number_format: str = "General") -> Any:
    """A cell with `value`, as text if Excel has no such value."""
    if value is None or value == "":
        return None
    cell = WriteOnlyCell(worksheet, value if _excel_has(value) else str(value))
    if isinstance(cell.value, str):
        cell.data_type = "s"  # Else openpyxl takes =A1 for a formula, and #N/A for an error.
    elif number_format != "General":
        cell.number_format = number_format
    return cell


def _excel_has(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < 10**_DIGITS
    if isinstance(value, float | decimal.Decimal):
        return math.isfinite(value)
    if isinstance(value, datetime.date | datetime.time):
        zoned = getattr(value, "tzinfo", None) is not None
        return not zoned and getattr(value, "year", _FIRST_YEAR) >= _FIRST_YEAR
    return isinstance(value, str | datetime.timedelta)
