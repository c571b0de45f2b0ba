"""Refuses data frames whose labels show that their rows or columns do not line up.

Rows are always paired by place. Reordering them by label would be a guess: labels from 0 in
another order come as readily from a shuffled frame beside fresh predictions, where place is right.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from uq_jax import checks

_Result = TypeVar("_Result")
_MAX_PARTS = 256  # A longer list holds rows, not arrays, and is not worth walking.


class Labels(NamedTuple):
    """Of one argument: pandas' `index` or None, and the column names of targets or their like."""

    name: str
    rows: Any
    columns: tuple[str, ...]


def check(*earlier: Labels, **arrays: Any) -> tuple[Labels, ...]:
    """Raise if the labels of two `arrays`, or of one and an `earlier` one, are at odds.

    Each may be any array, None, or a dict or tuple of them. All have the same rows, and all but `x`
    the same columns. Returns their labels, for a later call.
    """
    found = tuple(each for name, value in arrays.items() for each in _labels(name, value, name))
    known = (*earlier, *found)
    # Mostly all have one index, so that only a few of the many pairs are left to compare.
    distinct = {(id(labels.rows), labels.columns): labels for labels in reversed(known)}
    for one, other in itertools.combinations(reversed(distinct.values()), 2):
        _check_rows(one, other)
        _check_columns(one, other)
    return found


def remembering(labels: tuple[Labels, ...], result: _Result) -> _Result:
    """`result`, now with the `labels` of its rows. They are no field, so JAX drops them."""
    vars(result)["_labels"] = labels
    return result


def check_against(result: Any, **arrays: Any) -> None:
    """`check` for `arrays` that belong to the rows of a `result`, if that remembers labels."""
    check(*remembered(result), **arrays)


def remembered(result: Any) -> tuple[Labels, ...]:
    """The labels that `result` was given by `remembering`, if any."""
    return vars(result).get("_labels", ())


def _labels(name: str, value: Any, argument: str) -> Iterator[Labels]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _labels(f"{name}[{key!r}]", item, argument)
    elif isinstance(value, tuple | list):
        if len(value) <= _MAX_PARTS:
            for place, item in enumerate(value):
                yield from _labels(f"{name}[{place}]", item, argument)
    else:
        rows = value.index if hasattr(type(value), "iloc") else None
        columns = () if argument == "x" else checks.column_names(value)
        if rows is not None or columns:
            yield Labels(name, rows, columns)


def _check_rows(one: Labels, other: Labels) -> None:
    # Unequal lengths get an error of their own.
    if one.rows is None or other.rows is None or len(one.rows) != len(other.rows):
        return
    if one.rows.equals(other.rows) or _kind(one.rows) != _kind(other.rows):
        return
    these, those = one.rows.tolist(), other.rows.tolist()
    if (row := _first_difference(these, those)) is None:
        return
    # pandas numbers new rows from 0, which says nothing unless the other side has those numbers.
    fresh = any(_first_difference(each, range(len(each))) is None for each in (these, those))
    if fresh and set(these) != set(those):
        return
    raise ValueError(
        f"The rows of {one.name} and {other.name} have different labels: row {row} is "
        f"{these[row]!r} in one and {those[row]!r} in the other. To pair them by label, put them "
        "in one order, as with y.loc[x.index]. To pair them by place, pass arrays: y.to_numpy()."
    )


def _first_difference(these: Sequence[Any], those: Sequence[Any]) -> int | None:
    # NaN does not equal itself, and the comparison of pandas' NA is itself NA.
    pairs = enumerate(zip(these, those, strict=True))
    return next((i for i, (a, b) in pairs if (a == b) is not True and repr(a) != repr(b)), None)


def _kind(index: Any) -> tuple[int, str]:
    """Labels of two kinds, such as dates and numbers, say nothing about each other."""
    return index.nlevels, "number" if index.dtype.kind in "iuf" else index.dtype.kind


def _check_columns(one: Labels, other: Labels) -> None:
    shared = set(one.columns) & set(other.columns)
    if len(one.columns) == len(other.columns) and any(
        this != that and shared & {this, that}
        for this, that in zip(one.columns, other.columns, strict=True)
    ):
        raise ValueError(
            f"{one.name} has the columns {list(one.columns)}, but {other.name} has "
            f"{list(other.columns)}. Put them in one order, or pass arrays to pair them by place."
        )
