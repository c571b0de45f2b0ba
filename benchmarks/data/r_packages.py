"""Data sets of R packages, read without R."""

import lzma
import re
import warnings
import zlib
from pathlib import Path
from typing import Any

from benchmarks.data import locate

_XZ = 3  # A database's mark for xz. The packages used here have that or zlib.


def read(folder: Path, package: str, name: str) -> Any:
    """A data set as a data frame or an array. `r/PACKAGE/` is a copy of the package's `data/`."""
    import rdata

    home = locate(folder, f"r/{package}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of classes such as Date, which stay plain numbers.
        if (home / "Rdata.rdx").exists():
            parsed = rdata.parser.parse_data(
                _from_database(home, "variables", name), extension=".rds"
            )
        else:
            parsed = rdata.parser.parse_file(next(home.glob(f"{name}.[rR][dD]a*")))
        classes = dict(rdata.conversion.DEFAULT_CLASS_MAP)
        del classes["ts"]  # Its reader refuses a series of several columns.
        found = rdata.conversion.convert(parsed, classes, default_encoding="utf-8")
    return found[name] if isinstance(found, dict) and name in found else found


def task_table(folder: Path, package: str, name: str) -> Any:
    """The data frame of an mlr task, which refers to an environment that is stored apart."""
    import rdata

    home = locate(folder, f"r/{package}")
    reference = re.findall(rb"env::\d+", _from_database(home, "variables", name))[0].decode()
    parsed = rdata.parser.parse_data(
        _from_database(home, "references", reference), extension=".rds"
    )
    return rdata.conversion.convert(parsed, default_encoding="utf-8")["bindings"]["data"]


def _from_database(home: Path, part: str, name: str) -> bytes:
    """One object of a lazy-load database: four bytes of length, then the packed object."""
    import rdata

    index = rdata.read_rds(home / "Rdata.rdx")
    start, length = index[part][name]
    packed = (home / "Rdata.rdb").read_bytes()[start + 4 : start + length]
    if index["compressed"][0] != _XZ:
        return zlib.decompress(packed)
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 9}]
    return lzma.decompress(packed[1:], lzma.FORMAT_RAW, filters=filters)
