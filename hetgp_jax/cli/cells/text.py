"""Patterns on whole columns of text, and the doubt that a cell can raise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_PLAINER = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})


@dataclass
class Doubt(Exception):
    """Cells that cannot be read for certain.

    Attributes:
        cells: (N,) which they are.
        problem: What is said of the first, such as "is not a number".
        mend: What the user can do. If None, the advice is that for any stray cell.
    """

    cells: np.ndarray
    problem: str
    mend: str | None = None


def refuse(cells: np.ndarray | pd.Series, problem: str, mend: str | None = None) -> None:
    """Raise a `Doubt` if any of `cells` is true."""
    if cells.any():
        raise Doubt(np.asarray(cells, bool), problem, mend)


def tidy(text: pd.Series) -> pd.Series:
    """With no spaces at the ends, and plain forms for wide digits, typographic signs and spaces."""
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.replace(r"(\d)([¹²³⁰⁴-⁹])", r"\1^\2", regex=True)  # Else 10² becomes 102.
        text = text.str.normalize("NFKC").str.translate(_PLAINER)
    return text.astype("string[pyarrow]").str.strip()


def matches(text: pd.Series, pattern: str) -> np.ndarray:
    """(N,) whether all of a cell matches. Patterns are RE2's, in which `\\pL` is a letter."""
    found = pc.match_substring_regex(pa.array(text, pa.large_string()), f"^(?:{pattern})$")
    return found.to_numpy(zero_copy_only=False)


def only(text: pd.Series, kept: np.ndarray) -> pd.Series:
    """With "" for the cells that are not `kept`."""
    return text if kept.all() else text.where(kept, "")


def parts(text: pd.Series, pattern: str) -> pd.DataFrame:
    """A column for each named group, with "" in all for a cell that does not match."""
    found = pc.extract_regex(pa.array(text, pa.large_string()), f"^(?:{pattern})$")
    columns = {
        group.name: pd.arrays.ArrowStringArray(values.fill_null(""))
        for group, values in zip(found.type, found.flatten(), strict=True)
    }
    return pd.DataFrame(columns, text.index)


def floats(digits: pd.Series) -> np.ndarray:
    """(N,) the numbers that `digits` spell as Python would, with NaN for "" and for overflow."""
    cells = pc.utf8_ltrim(pa.array(digits, pa.large_string()), "+")
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)
