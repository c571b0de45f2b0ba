"""CSV, with any usual separator, plain or compressed with gzip."""

import csv
import gzip
import io
import itertools
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa

from hetgp_jax.cli.files import header
from hetgp_jax.cli.files.sheet import CHUNK_ROWS, Cells, Sheet, check_size
from uq_jax.warning import warn

# Far above any real cell, and soon reached after a quote that is never closed.
MAX_CELL_LENGTH = 10_000_000
_BLOCK_BYTES = 2**24
_SEPARATORS = ",;\t|"
_FORMULA = r"\s*[=+@-]"
_HARMLESS = r"(?i)\s*([+-]([\d\s.,']+(e[+-]?\d+)?%?|inf|infinity|nan)|-+|\++|@)\s*"

Rows = Iterator[tuple[int, list[str]]]  # Each with the line on which it starts.


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read(path: Path, expected: Sequence[str], encoding: str) -> Sheet:
    """The table whose header has the `expected` names."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        return _split(path, _content(path), encoding, expected)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Name its encoding, as in --encoding utf-8, "
            "--encoding cp1252 or --encoding utf-16."
        ) from error


def write(file: BinaryIO | gzip.GzipFile, columns: Sequence[Cells], verbatim: bool) -> None:
    """Write UTF-8 with commas. Unless `verbatim`, text that a spreadsheet would run gets a '."""
    texts = [
        pd.concat([pd.Series([column.name], dtype="string[pyarrow]"), column.text()])
        for column in columns
    ]
    marked = 0
    for position, text in enumerate([] if verbatim else texts):
        formula = text.str.match(_FORMULA) & ~text.str.fullmatch(_HARMLESS)
        texts[position], marked = text.mask(formula, "'" + text), marked + formula.sum()
    # These get no quotes of their own, yet some readers would start a new cell or row at them.
    splits = any(text.str.contains("[;\t\r]").any() for text in texts)
    pd.concat(texts, axis=1).to_csv(
        file,
        mode="wb",
        header=False,
        index=False,
        lineterminator="\n",
        quoting=csv.QUOTE_ALL if splits else csv.QUOTE_MINIMAL,
    )
    if marked:
        warn(
            f"A ' was put before {marked:,} cells that a spreadsheet would run as formulas. Pass "
            "--verbatim to leave them as they are."
        )


def _content(path: Path) -> bytes:
    """The file's bytes. Neither a pipe nor a compressed file tells their number beforehand."""
    check_size(path, size=path.stat().st_size)
    content = io.BytesIO()
    try:
        with gzip.open(path) if is_compressed(path) else path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                content.write(block)
                check_size(path, size=content.tell())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be read as gzip: {error}. Fetch it again.") from error
    return content.getvalue()


def _split(path: Path, content: bytes, encoding: str, expected: Sequence[str]) -> Sheet:
    # The csv module, since neither pandas nor pyarrow tells on which line a row is.
    file = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
    head = list(itertools.islice(file, header.MAX_TITLE_LINES + 1))
    head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
    above, separator, names = _find_header(path, head, expected)
    header.check(str(path), names, expected, below=file)
    check_size(path, cells=len(names) * max(content.count(b"\n"), content.count(b"\r")))

    spaced = head[above].count(separator) == head[above].count(separator + " ") > 0
    lines = itertools.chain(head[above:], file)
    rows = _rows(path, lines, above, delimiter=separator, skipinitialspace=spaced, strict=True)
    next(rows)
    schema = pa.schema([(name.strip(), pa.large_string()) for name in names])
    chunks, places, rows = [], [], _aligned(path, rows, names)
    while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
        places += [line for line, _ in chunk]
        chunks.append(pa.record_batch(list(zip(*(row for _, row in chunk), strict=True)), schema))
    table = pa.Table.from_batches(chunks, schema)
    columns = [Cells(*named) for named in zip(schema.names, table.columns, strict=True)]
    return Sheet(str(path), columns, np.array(places), "line", separator in ",|")


def _find_header(
    path: Path, head: list[str], expected: Sequence[str]
) -> tuple[int, str, list[str]]:
    """How many lines lie above the likeliest header, its separator, and its names."""
    candidates = [
        (line - 1, separator, row)
        for separator in _SEPARATORS
        for line, row in _rows(path, iter(head), 0, delimiter=separator, skipinitialspace=True)
    ]
    return max(candidates, key=lambda found: header.merit(found[2], expected), default=(0, "", []))


def _rows(path: Path, lines: Iterator[str], above: int, **dialect: Any) -> Rows:
    """The rows that hold anything."""
    reader, line = csv.reader(lines, **dialect), above + 1
    try:
        for row in reader:
            if "".join(row).strip() not in ("", "```"):  # That ends a table copied from Markdown.
                yield line, row
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f'{path}, line {line}: {error}. Close each quoted cell, and write " inside one as "".'
        ) from error


def _aligned(path: Path, rows: Rows, names: list[str]) -> Rows:
    """`rows` at the header's width. One with a cell too many is shifted, and is refused."""
    width, usual, short = len(names), None, []
    named = max(count for count, name in enumerate(names, 1) if name.strip())
    for line, row in rows:
        usual = usual or len(row)  # Some programs end every row with a separator.
        if len(row) > width and (len(row) != usual or "".join(row[width:]).strip()):
            raise ValueError(
                f"{path}, line {line}: the header has {width} cells, but this row has "
                f"{len(row)}. Quote cells that hold the separator, or delete the line."
            )
        if len(row) < named:
            short.append(line)
        yield line, row if len(row) == width else (row + [""] * width)[:width]
    if short:
        warn(
            f"The cells left off the end of {len(short):,} row{'s' * (len(short) > 1)} count as "
            f"empty. The first is at {path}, line {short[0]}."
        )
