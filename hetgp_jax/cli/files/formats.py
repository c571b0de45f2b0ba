"""Reads and writes a table in the format that its file's name says."""

import dataclasses
import gzip
import sys
from collections.abc import Container, Sequence
from pathlib import Path

from hetgp_jax.cli.files import delimited, destination, parquet, workbook
from hetgp_jax.cli.files.sheet import Cells, Sheet

_PARQUET, _WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm")
# Taken for CSV, these would get a puzzling message about their encoding.
_FOREIGN = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst", ".feather")


def read(path: Path, expected: Sequence[str], encoding: str, title: str | None) -> Sheet:
    """The table with the `expected` columns. `encoding` is for CSV, `title` for a workbook."""
    suffix = _suffix(path, _FOREIGN)
    if suffix in _PARQUET:
        sheet = parquet.read(path)
    elif suffix in _WORKBOOK:
        sheet = workbook.read(path, expected, title)
    else:
        sheet = delimited.read(path, expected, encoding)
    sheet.require(expected)
    if len(sheet) == 0:
        raise ValueError(f"{sheet.source} has a header but no rows.")
    columns = [column for column in sheet.columns if column.name or column.text().ne("").any()]
    return dataclasses.replace(sheet, columns=columns)


def check_fits(path: Path, columns: Sequence[Cells], more_columns: int) -> None:
    """Refuse, before any work, a table that the format of `path` cannot hold."""
    if _suffix(path, (*_FOREIGN, ".xlsm")) in _WORKBOOK:
        workbook.check_fits(columns, more_columns)


def write(
    path: Path | None, columns: Sequence[Cells], labels: Container[int], verbatim: bool
) -> None:
    """Write to `path`, or CSV to standard output. `labels` are positions of columns of text."""
    if path is None:
        delimited.write(sys.stdout.buffer, columns, verbatim)
        return
    with destination.replacing(path) as file:
        if path.suffix.lower() in _PARQUET:
            parquet.write(file, columns)
        elif path.suffix.lower() in _WORKBOOK:
            workbook.write(file, columns, labels)
        elif delimited.is_compressed(path):
            with gzip.GzipFile(path.name, "wb", fileobj=file) as packed:
                delimited.write(packed, columns, verbatim)
        else:
            delimited.write(file, columns, verbatim)


def _suffix(path: Path, refused: Container[str]) -> str:
    if (suffix := path.suffix.lower()) in refused:
        raise ValueError(
            f"{path}: {suffix} files are not supported. Use .csv, .csv.gz, .xlsx or .parquet."
        )
    return suffix
