"""What a method reads from its rows, and hands to a monitor."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np

LEVEL = 0.9  # Of the intervals whose coverage is shown. All levels are tested at once.
_TINY = 1e-300
PART = "\x1f"  # In a signal's name, it stands between a column and a part of it.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Signals:
    """(N, S) `values` of the signals with these `names`."""

    values: Any
    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, named: Mapping[str, Any]) -> Self:
        """From at least one (N,) array."""
        return cls(np.column_stack(list(named.values())).astype(float), tuple(named))

    def __add__(self, other: Self) -> Self:
        return type(self)(np.hstack([self.values, other.values]), self.names + other.names)


class Readings(NamedTuple):
    """Of N rows, without their labels.

    Attributes:
        scores: The method's own, free of units: in deviations, or as logarithms.
        columns, answers: The rows' cells, and what the model predicted for them, in any units.
        expected: (N,) the chance of an error, or a multiple of the expected squared error.
    """

    scores: Signals
    columns: Signals
    answers: Signals
    expected: Any


class Outcomes(NamedTuple):
    """Of n rows with labels.

    Attributes:
        losses: Free of units, and larger is worse.
        errors: (n,) the share of wrong answers, or the mean squared error.
        covered: (n,) the share of targets within their intervals of `LEVEL`; None for classes, and
            for calibration rows.
    """

    losses: Signals
    errors: Any
    covered: Any = None


def of_classes(wrong: np.ndarray, counted: np.ndarray) -> Outcomes:
    """From (n, ...) flags for the answers that were `wrong`, and for those that are `counted`."""
    errors = row_means(wrong, counted)
    return Outcomes(Signals.of({"wrong answers": errors}), errors)


def of_values(residuals: np.ndarray, misses: np.ndarray, counted: np.ndarray) -> Outcomes:
    """From (n, ...) targets less predictions, and their sizes in their own deviations."""
    errors = row_means(np.square(residuals, dtype=float), counted)
    above = row_means(np.sign(residuals) * misses, counted)
    losses = {
        "squared error": logarithm(errors),
        "standardised error": logarithm(row_means(misses, counted)),
        "targets above the prediction": above,
        "targets below the prediction": -above,
    }
    return Outcomes(Signals.of(losses), errors)


def part_of(column: str, part: str) -> str:
    """The name of one of several signals of a column, such as the share of one level."""
    return f"{column}{PART}{part}"


def row_means(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """(N,) the mean of each row's `counted` values, or 0 if it has none."""
    axes = tuple(range(1, values.ndim))
    total = np.where(counted, values, 0).sum(axis=axes, dtype=float)
    return total / np.maximum(counted.sum(axis=axes), 1)


def logarithm(values: np.ndarray) -> np.ndarray:
    """The logarithm, finite at 0 too."""
    return np.log(np.maximum(values, _TINY, dtype=float))
