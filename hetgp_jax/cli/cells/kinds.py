"""Which kind a column is, by how most of its cells look. Reading then refuses those that differ."""

import numpy as np
import pandas as pd

from hetgp_jax.cli.cells import clocks, numbers, units
from hetgp_jax.cli.cells.dates import Dates
from hetgp_jax.cli.cells.text import matches
from uq_jax.frames.choosing import LARGEST_EXACT, named_as_code
from uq_jax.frames.encoding import Kind
from uq_jax.frames.levels import MAX_LEVELS, MIN_SHARED_ROWS

# So many cells tell a column's kind.
_SAMPLE = 5_000
# Zeros before so large a share of whole numbers are a code's, not a typist's.
_PADDED_SHARE = 0.05
# Amounts in so many units are refused. With more, as in 12A or 5 High St, they are text.
_MIXED_UNITS = 3


def kind_of(text: pd.Series) -> Kind:
    """Of a tidied column, in which "" is empty."""
    filled = text[text != ""]
    if not matches(filled, r".*\d.*").any():
        return "text"
    counts = filled.sample(min(len(filled), _SAMPLE), random_state=0).value_counts()
    distinct = pd.Series(counts.index, dtype=text.dtype)

    def most(fits: np.ndarray | pd.Series) -> bool:
        return max(np.mean(fits), np.average(fits, weights=counts.to_numpy(int))) > 0.5

    # As levels, such a column would lose its amounts.
    too_many = filled.nunique() > min(MAX_LEVELS, len(filled) / MIN_SHARED_ROWS)
    are_numbers = most(matches(distinct, numbers.NUMBER))
    if not are_numbers and most(Dates(distinct).could_be()):
        return "date"
    if _are_codes(filled, too_many):
        return "text"
    if are_numbers:
        return "number"
    times, durations = clocks.times(distinct), clocks.durations(distinct, clocks.HOURS_AND_MINUTES)
    if most(times.notna()) and not (times.isna() & durations.notna()).any():
        return "time"
    amounts = units.split(distinct, units.is_abbreviated(distinct))
    by_unit = pd.Series(amounts.unit[amounts.found]).value_counts()
    if amounts.found.all() and len(set(by_unit.index) - {""}) <= 1:
        return "number"
    if durations.notna().all() or (too_many and most(durations.notna()) and len(by_unit) != 1):
        return "duration"
    mostly_amounts = most(amounts.found & np.isin(amounts.unit, by_unit.index[:_MIXED_UNITS]))
    return "number" if too_many and mostly_amounts else "text"


def _are_codes(filled: pd.Series, too_many: bool) -> bool:
    """Whether a column holds labels, however like numbers they look."""
    if named_as_code(str(filled.name)):
        whole = matches(filled, r"[+-]?\d+(\.0*)?").all()
        return bool(whole) or not matches(filled, numbers.NUMBER).all()
    if not matches(filled, r"\d+").all():
        return False
    padded, lengths = matches(filled, r"0\d+"), filled.str.len()
    if padded.sum() > 1 and (padded.mean() > _PADDED_SHARE or lengths.nunique() == 1):
        return True
    return lengths.max() >= len(str(LARGEST_EXACT)) and not too_many
