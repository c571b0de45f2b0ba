"""Digits with marks for decimals and thousands, and which of `.` and `,` is which."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from hetgp_jax.cli.cells.text import floats, matches, only, refuse

# For each decimal mark, the marks that may stand between thousands. India also groups by two.
_THOUSANDS = {".": "[ ',]", ",": "[ '.]"}
_DIGITS = {
    mark: rf"([1-9]\d{{0,2}}({gap}\d{{2,3}})*{gap}\d{{3}}([{mark}]\d*)?"
    rf"|(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?)"
    for mark, gap in _THOUSANDS.items()
}
_EXAMPLES = {".": "1,234.5 or 12.5", ",": "1.234,5 or 12,5"}
DIGITS = f"(?:{_DIGITS['.']}|{_DIGITS[',']})"
NUMBER = f"[+-]?{DIGITS}"


def fits(text: pd.Series, mark: str) -> np.ndarray:
    """(N,) whether a cell is a number with this decimal mark."""
    return matches(text, f"[+-]?{_DIGITS[mark]}")


def allow_one(digits: pd.Series) -> np.ndarray:
    """(N,) the cells that show their decimal mark, such as 0.25 or 1,234,567."""
    return fits(digits, ".") != fits(digits, ",")


def allow_both(digits: pd.Series) -> np.ndarray:
    """(N,) the cells that are two different numbers, such as 1,234."""
    return matches(digits, r".*[.,].*") & fits(digits, ".") & fits(digits, ",")


def shown_mark(digits: pd.Series) -> str | None:
    """The decimal mark of most of the cells that allow only one."""
    points, commas = fits(digits, "."), fits(digits, ",")
    if np.array_equal(points, commas):
        return None
    return "." if points.sum() >= commas.sum() else ","


def settled_mark(doubtful: np.ndarray, hints: Collection[str]) -> str | None:
    """The decimal mark that all `hints` give. Without one, `doubtful` cells are refused."""
    if len(hints) == 1:
        return next(iter(hints))
    refuse(
        doubtful,
        "has a mark that could stand for decimals or thousands",
        f"Pass {_option(',')}, or {_option('.')}.",
    )
    return None


def values(digits: pd.Series, mark: str) -> np.ndarray:
    """(N,) with NaN for each cell that is no number with this decimal mark."""
    return floats(with_point(only(digits, fits(digits, mark)), mark))


def refuse_other_mark(digits: pd.Series, mark: str, told: bool) -> None:
    """Refuse numbers that are written with the other decimal mark."""
    other = "," if mark == "." else "."
    refuse(
        fits(digits, other) & ~fits(digits, mark),
        f"does not fit --decimal {mark}" if told else "has another decimal mark than most there",
        f"Pass {_option(other)}, or correct the cell." if told else "Correct the cell.",
    )


def with_point(text: pd.Series, mark: str) -> pd.Series:
    """Numbers with a decimal point, and nothing between thousands."""
    return text.str.replace(_THOUSANDS[mark], "", regex=True).str.replace(",", ".", regex=False)


def _option(mark: str) -> str:
    return f"--decimal {mark} if numbers are written like {_EXAMPLES[mark]}"
