"""The commands' output files: whole or not at all, and never in the place of an input."""

import contextlib
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from hetgp_jax.cli.cells.parsing import Parser
from hetgp_jax.cli.files.reading import as_text
from uq_jax.warning import warn

_FORMULA = r"\s*[=+@-]"
_HARMLESS = r"(?i)\s*([+-]([\d\s.,']+(e[+-]?\d+)?%?|inf|infinity|nan)|-+|\++|@)\s*"


def check_destination(option: str, path: Path, table: Path, model: Path) -> None:
    """Refuse, before any work, a file that cannot be written or would replace an input."""
    if path.is_file() and table.exists() and path.samefile(table):
        raise ValueError(f"{option} {path} is the input table. Choose another file.")
    if path.resolve().is_relative_to(model.resolve()):
        raise ValueError(f"{option} {path} lies in the model's folder. Choose a file outside it.")
    if path.is_dir():
        raise ValueError(f"{option} {path} is a folder. Name a file.")
    if not path.exists() and not path.resolve().parent.is_dir():
        raise ValueError(f"{option} {path} is in a folder that does not exist. Make it first.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    if path.exists() and not path.is_file():  # A pipe or a device must stay what it is.
        with path.open("wb") as file:
            yield file
        return
    final = path.resolve()
    draft = final.with_name(f".hetgp-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def extended(
    parser: Parser, numbers: Container[int], results: Mapping[str, np.ndarray]
) -> pa.Table:
    """The sheet's columns as they came, but for decimal commas, and then the results."""
    cells = parser.sheet.cells
    for position, name in enumerate(cells.column_names):
        if (text := parser.with_points(position, position in numbers)) is not None:
            cells = cells.set_column(position, name, pa.array(text))
    for name, values in results.items():
        cells = cells.append_column(name, pa.array(values, from_pandas=True))
    return cells


def write_parquet(file: BinaryIO, cells: pa.Table) -> None:
    if repeated := [name for name, count in Counter(cells.column_names).items() if count > 1]:
        raise ValueError(
            f"Parquet cannot have two columns {repeated[0]!r}. Rename one, or use CSV."
        )
    parquet.write_table(cells, file)


def write_csv(file: BinaryIO, cells: pa.Table, verbatim: bool) -> None:
    """Write UTF-8 with commas. Unless `verbatim`, text that a spreadsheet would run gets a '."""
    marked = 0

    def fields(text: pd.Series) -> pd.Series:
        nonlocal marked
        if not verbatim:
            formula = text.str.match(_FORMULA) & ~text.str.fullmatch(_HARMLESS)
            text, marked = text.mask(formula, "'" + text), marked + formula.sum()
        # The csv module leaves a lone carriage return unquoted, and that would split the row.
        quoted = '"' + text.str.replace('"', '""', regex=False) + '"'
        return text.mask(text.str.contains('[,;"\t\r\n]'), quoted)

    file.write(f"{','.join(fields(pd.Series(cells.column_names, dtype='string')))}\n".encode())
    for start in range(0, len(cells), 16_384):
        columns = [fields(as_text(c)).tolist() for c in cells.slice(start, 16_384).columns]
        file.write("".join(f"{','.join(row)}\n" for row in zip(*columns, strict=True)).encode())
    if marked:
        warn(
            f"A ' was put before {marked:,} cells that a spreadsheet would run as formulas. Pass "
            "--verbatim to leave them as they are."
        )
