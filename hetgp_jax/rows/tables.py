"""The encoding of the table that `fit` is given. Importing this loads pandas."""

import sys
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hetgp_jax.rows import sources
from uq_jax.frames import choosing, reading
from uq_jax.frames.encoding import Encoding

# For `cache_bytes` where users cannot raise it. The sample is bounded by the number of steps too.
UNBOUNDED_BYTES = 2**40


class Chosen(NamedTuple):
    """A table for `fit` whose encoding is settled: the command reads kinds that no type shows."""

    frame: pd.DataFrame
    encoding: Encoding

    @property
    def columns(self) -> pd.Index:
        return self.frame.columns


def chosen(table: Any, weights: Any = None, time: Any = None, telling: bool = False) -> Chosen:
    """By the rows that count. If `telling`, it says which columns are not used."""
    if isinstance(table, Chosen):
        return table
    frame = reading.frame(table)
    counted = sources.checked_weights(weights, len(frame)) > 0
    encoding = choosing.encoding(frame[counted] if 0 < counted.sum() < len(frame) else frame)
    for name in _holding(frame, time):
        encoding = choosing.ordered_by(encoding, frame[name][counted])
    if telling and encoding.unused:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in encoding.unused)
        print(f"HetGP leaves out some columns. {reasons}.", file=sys.stderr)
    return Chosen(frame, encoding)


def _holding(frame: pd.DataFrame, time: Any) -> list[str]:
    """The columns that are a series' `time`."""
    if time is None or np.size(times := np.asarray(time)) != len(frame):
        return []
    moments = pd.Series(times.ravel(), name="time")
    if (kind := reading.held(moments)) == "text":  # `Timeline` refuses it.
        return []
    amounts = reading.amounts(moments, kind)
    alike = (name for name in frame.columns if reading.held(frame[name]) == kind)
    return [name for name in alike if np.array_equal(reading.amounts(frame[name], kind), amounts)]
