"""Parquet, whose columns keep their types."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hetgp_jax.cli.files.sheet import Cells, Sheet, check_size


def read(path: Path) -> Sheet:
    check_size(path, size=path.stat().st_size)
    try:
        with path.open("rb") as file, pq.ParquetFile(file) as source:
            check_size(path, cells=source.metadata.num_rows * source.metadata.num_columns)
            table = source.read()
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error
    columns = [
        Cells(name, values)
        for name, values in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")  # Where pandas keeps an index that has no name.
    ]
    return Sheet(str(path), columns, np.arange(len(table)), "row", has_decimal_points=True)


def write(file: BinaryIO, columns: Sequence[Cells]) -> None:
    names = [column.name for column in columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"Parquet cannot have two columns {repeated[0]!r}. Rename one, or use CSV."
        )
    pq.write_table(pa.table(list(map(_of_one_type, columns)), names), file)


def _of_one_type(column: Cells) -> pa.ChunkedArray | pa.Array:
    """A workbook's column may mix types, and then becomes text."""
    if not isinstance(column.values, list):
        return column.values
    types = {type(value) for value in column.values if value is not None}
    return pa.array(column.values if len(types) < 2 or types == {int, float} else column.text())
