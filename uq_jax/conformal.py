"""Finite-sample guarantees from held-out scores.

Each holds when held-out and new rows are exchangeable, whatever the quality of the model.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from uq_jax import checks
from uq_jax.warning import warn

# The name of a smaller stratum, such as one person's, is not kept. It could vouch for 80% at best.
MIN_STRATUM_ROWS = 5
_ROUNDING = 1e-9  # So that 20 * 0.95 counts as 19, and is not rounded up to 20.
_SHARE_ROUNDING = 1e-6  # Likewise for a sum of shares, which are kept in single precision.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Scores:
    """Nonconformity scores of held-out rows: larger means a worse miss.

    Attributes:
        values: (n, ...) scores. Each position after the first axis is calibrated on its own.
            NaN stands for a score that is masked.
        codes: (n,) each row's index in `names`.
        names: The strata, as text; empty when there are none. None stands for all the rare ones.
        block: The most scores that one row gave, as its pixels or tokens do; None for one.
        shares: (n,) each score's part of its row. With them, the level also holds on average row by
            row, where a row with few scores counts as much as one with many.
    """

    values: Any
    codes: Any
    names: tuple[str | None, ...] = dataclasses.field(default=(), metadata={"static": True})
    block: Any = None
    shares: Any = None

    @classmethod
    def of(cls, values: Any, strata: Any = None, rows: np.ndarray | None = None) -> Self:
        """Scores from (n, ...) `values`, with an optional label of any type for each.

        `rows` are the (n,) numbers of the rows that they came from, if a row can give several.
        """
        values = np.asarray(values)
        block = None if rows is None else np.int32(np.bincount(rows).max(initial=1))
        if strata is None:
            return cls(values, np.zeros(len(values), np.int32), (), block)
        given = labels("strata", strata, len(values))
        found, codes = np.unique(given, return_inverse=True)
        each_row = codes if rows is None else codes[np.unique(rows, return_index=True)[1]]
        named = np.bincount(each_row) >= MIN_STRATUM_ROWS
        codes = np.where(named, np.cumsum(named) - 1, named.sum())[codes]
        names = found[named].tolist() + ([] if named.all() else [None])
        return cls(values, codes.astype(np.int32), tuple(names), block)

    def quantile(self, level: float, strata: Any = None) -> Any:
        """The score that a new row stays within with probability at least `level`.

        The result has shape `values.shape[1:]` or, given (N,) `strata`, one row for each new
        row. It is infinite, with a warning, where there are too few held-out rows.
        """
        if strata is None:
            found = quantile(self.values, level, self.block)
            return found if self.shares is None else self._row_by_row(found, level, [None])[0]
        groups, numbers = self._groups(strata)
        found = quantile_by_group(self.values, groups, level, numbers)
        if self.shares is None:
            return found
        distinct, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
        return self._row_by_row(found[first], level, distinct)[inverse]

    def nearest(self, level: float, strata: Any = None) -> tuple[Any, Any]:
        """`quantile`, and where the rows are too few for it: there, their largest score or 0.

        It gives no warning, and passes over `shares`.
        """
        if strata is None:
            found, too_few, _ = _of_all(self.values, level, self.block)
            return found[0], too_few[0]
        groups, numbers = self._groups(strata)
        return _of_groups(self.values, groups, level, numbers)[:2]

    def _groups(self, strata: Any) -> tuple["Groups", np.ndarray]:
        """The scores by stratum, and the number of each of `strata`."""
        if not self.names:
            raise ValueError("strata was given here, but not to `calibrate`. Pass it to both.")
        asked = labels("strata", strata, np.size(strata)).tolist()
        # A stratum that `calibrate` saw rarely or never is one more group, with no rows.
        codes = {name: code for code, name in enumerate(dict.fromkeys([*self.names, *asked]))}
        groups = Groups(self.codes, list(codes), "stratum", self.block)
        return groups, np.array([codes[name] for name in asked])

    def _row_by_row(self, least: Any, level: float, codes: Any) -> Any:
        """For each stratum in `codes`, or None for all, `least` raised to the limit by `shares`.

        That is conformal risk control of the share of a row's scores which exceed the limit.
        """
        xp = self.values.__array_namespace__()
        order = xp.argsort(self.values)
        values, found = xp.append(self.values[order], np.inf), []
        for code in codes:
            shares = self.shares if code is None else self.shares * (self.codes == code)
            within = xp.cumsum(shares[order], dtype=float)
            wanted = (within[-1:].sum() + 1) * level * (1 - _SHARE_ROUNDING)
            found.append(values[xp.searchsorted(within, wanted)])
        return xp.maximum(least, xp.stack(found))


def labels(name: str, value: Any, rows: int) -> np.ndarray:
    """(rows,) labels of any type as text, with 1 and 1.0 the same label."""
    # As objects, or NumPy would turn a NaN among text into the label "nan".
    array = np.array(value, object) if isinstance(value, list | tuple) else np.asarray(value)
    found = checks.like(name, array, (rows,)).tolist()
    found = [label.item() if isinstance(label, np.generic) else label for label in found]
    # NaN and NaT do not equal themselves, and the comparison of pandas' NA is itself NA.
    missing = [label is None or (label == label) is not True for label in found]
    if any(missing):
        raise ValueError(f"{name} has no value in row {missing.index(True)}. Label every row.")
    whole = (int(v) if isinstance(v, float | bool) and float(v).is_integer() else v for v in found)
    return np.array([str(label) for label in whole])


def rank(scores: Any, level: float) -> Any:
    """ceil((n + 1) level): the place of the split conformal quantile among n rising scores."""
    return np.maximum(np.ceil((np.asarray(scores) + 1) * level - _ROUNDING), 1).astype(int)


def quantile(values: Any, level: float, block: Any = None) -> Any:
    """The split conformal quantile of (n, ...) `values`. They and `block` are as in `Scores`."""
    level, xp = checks.level(level), values.__array_namespace__()
    if rank(len(values), level) > len(values):  # Known even where the values are traced.
        _warn_of_too_few(level, "", len(values), block if xp is np else None)
        return xp.full(values.shape[1:], np.inf)
    found, too_few, counts = _of_all(values, level, block)
    if xp is np and too_few.any():
        _warn_of_too_few(level, "", counts.min(), block)
    return xp.where(too_few, np.inf, found)[0]


class Groups(NamedTuple):
    """Scores by group.

    Attributes:
        codes: (n,) the number of each score's group.
        names, noun: The name of every group and what to call one, for a warning.
        blocks: As `Scores.block`: None, one number, or one for each group.
    """

    codes: Any
    names: Sequence[Any]
    noun: str
    blocks: Any = None


def quantile_by_group(values: Any, groups: Groups, level: float, asked: np.ndarray) -> Any:
    """`quantile` within each of the groups with the numbers `asked`: (len(asked), ...)."""
    level, xp = checks.level(level), values.__array_namespace__()
    found, too_few, counts, blocks = _of_groups(values, groups, level, asked)
    if xp is np and too_few.any():
        first = checks.first_row(too_few)
        short = len(np.unique(asked[too_few.reshape(len(asked), -1).any(axis=1)]))
        where = f" in {groups.noun} {groups.names[asked[first]]!r}"
        where += f" (one of {short:,} with too few)" if short > 1 else ""
        _warn_of_too_few(level, where, counts[first].min(), blocks[first])
    return xp.where(too_few, np.inf, found)


def _of_all(values: Any, level: float, block: Any) -> tuple[Any, Any, Any]:
    """`_at_rank` of all `values`, and how many are not masked. Each has a first axis of 1."""
    level, xp = checks.level(level), values.__array_namespace__()
    counts = xp.sum(~xp.isnan(values), axis=0, keepdims=True)
    return *_at_rank(xp.sort(values, axis=0), 0, counts, block, level), counts


def _of_groups(
    values: Any, groups: Groups, level: float, asked: np.ndarray
) -> tuple[Any, Any, Any, Any]:
    """`_at_rank` in each of the groups that are `asked` for, with its counts and its block."""
    level, xp = checks.level(level), values.__array_namespace__()
    column = (-1,) + (1,) * (values.ndim - 1)
    keys = xp.broadcast_to(groups.codes.reshape(column), values.shape)
    ordered = xp.take_along_axis(values, xp.lexsort((values, keys), axis=0), axis=0)
    codes = xp.sort(groups.codes)
    start, stop = (xp.searchsorted(codes, asked, side=side) for side in ("left", "right"))
    present = xp.cumsum(xp.concatenate([xp.zeros_like(keys[:1]), ~xp.isnan(ordered)]), axis=0)
    counts = present[stop] - present[start]
    blocks = 1 if groups.blocks is None else groups.blocks
    blocks = xp.broadcast_to(blocks, len(groups.names))[asked]
    found, too_few = _at_rank(ordered, start.reshape(column), counts, blocks.reshape(column), level)
    return found, too_few, counts, blocks


def _at_rank(ordered: Any, start: Any, counts: Any, block: Any, level: float) -> tuple[Any, Any]:
    """The quantile of the `counts` rising scores from `start` on, and where they are too few.

    Where they are, it is the largest of them, or 0 if there is none.
    A new row may bring a whole `block` of misses, so the rank is ceil((n + block) level). That is
    conformal risk control (Angelopoulos et al. 2022) of a row's misses less those allowed it.
    """
    xp, block = ordered.__array_namespace__(), 1 if block is None else block
    # Looked up, since a traced rank would be worked out in single precision.
    place = xp.asarray(rank(np.arange(2 * len(ordered) + 1), level))[counts + block - 1]
    found = xp.take_along_axis(ordered, (start + xp.minimum(place, counts) - 1).clip(0), axis=0)
    return xp.where(counts > 0, found, 0), place > counts


def _warn_of_too_few(level: float, where: str, scores: int, block: Any) -> None:
    needed = math.ceil(level / (1 - level) - _ROUNDING)
    found = f"there are {scores or f'under {MIN_STRATUM_ROWS}'}"
    if block is not None and block > 1:
        found = (
            f"these count as {scores // block}: pixels and tokens of one example err together, so "
            "only examples count, each by its share of the fullest one's positions"
        )
    warn(
        f"A level of {level:g} needs at least {needed} calibration rows{where}, and {found}. "
        "Nothing can be ruled out: calibrate on more, or lower the level."
    )


def p_value(sorted_scores: Any, score: Any) -> Any:
    """The share of held-out scores, counting the new one, at least as large as `score`."""
    rows, xp = len(sorted_scores), score.__array_namespace__()
    return (1 + rows - xp.searchsorted(sorted_scores, score, side="left")) / (1 + rows)
