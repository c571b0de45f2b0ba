"""The levels of a column of text: which cells count as the same, and which levels are kept."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

# Each level is one more input, and rarer levels than these hold too few rows to tell their noise.
MAX_LEVELS = 48
_MAX_KNOWN = 1000  # Names that a model keeps of one column, to tell them from new ones.
# A model keeps nothing that fewer rows than this share: it could be one person's.
MIN_SHARED_ROWS = 5

_SPREADSHEET_ERRORS = (
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
    *("#error!", "#nv", "#wert!", "#zahl!", "#bezug!", "#valeur!", "#n/d", "#¡div/0!", "#¡valor!"),
)
# Among numbers and dates these mean "empty". In text they may be levels: NA is also Namibia.
EMPTY_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "\\n", "?", "."}
    | {"-", "--", "\u2013", "\u2014", *_SPREADSHEET_ERRORS}
)
_TRUTHS = {"true": "1", "false": "0", "1": "true", "0": "false"}


def plain(text: Any) -> str:
    """`text` without what people vary at will: letter case, padding, and how letters are stored."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().replace("\0", " ").split())


def counts(cells: pd.Series) -> Counter[str]:
    """How many cells each level has."""
    codes, names = _factorized(cells)
    found, present = Counter[str](), set(names)
    for name, count in zip(names, np.bincount(codes).tolist(), strict=True):
        found[_without_stop(name) if _without_stop(name) in present else name] += count
    return found


def names(cells: pd.Series) -> np.ndarray:
    """(N,) each cell's level, whether it is kept or not."""
    codes, distinct = _factorized(cells)
    return np.array(distinct, str)[codes]


def commonest(counts: Counter[str]) -> tuple[str, ...]:
    """The levels that a model may keep, commonest first."""
    ranked = sorted(counts, key=lambda level: (-counts[level], level not in EMPTY_WORDS, level))
    return tuple(level for level in ranked[:_MAX_KNOWN] if counts[level] >= MIN_SHARED_ROWS)


def places(cells: pd.Series, levels: Sequence[str]) -> np.ndarray:
    """(N,) each cell's place among `levels`, or -1."""
    known = {level: place for place, level in enumerate(levels)}

    def place(name: str) -> int:
        # A word for empty counts as empty, unless it is a level itself.
        nearest = "" if name in EMPTY_WORDS else _TRUTHS.get(name, _without_stop(name))
        return known.get(name, known.get(nearest, -1))

    codes, names = _factorized(cells)
    return np.array([place(name) for name in names], int)[codes]


def _factorized(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place in a list of names. 7, 7.0 and "007" get one name, and an empty cell ""."""
    if cells.dtype == object:  # It may hold anything, even lists.
        cells = cells.map(str, na_action="ignore")
    codes, distinct = cells.factorize(use_na_sentinel=False)
    names = ["" if pd.isna(value) else plain(value) for value in distinct]
    return codes, [re.sub(r"^0*(\d+?)(\.0*)?$", r"\1", name) for name in names]


def _without_stop(name: str) -> str:
    """A word without the full stop that a typist may put after it."""
    return re.sub(r"(?<=[^\W\d])\.$", "", name)
