"""Users' rows, as arrays or as batches: checked once, then read by row number."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from cupid_jax.rows import checks as inputs
from cupid_jax.rows.checks import Rows, Shapes
from cupid_jax.splitting import Split
from uq_jax import checks
from uq_jax.rows import batches
from uq_jax.storage import resuming


def hold_back(
    rows: np.ndarray, groups: np.ndarray | None, share: float, room: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Part row numbers into most, and a `share` of at most `room`. Each is in random order."""
    names, codes = np.unique(rows if groups is None else groups[rows], return_inverse=True)
    if len(names) < 2:
        raise ValueError(
            f"At least two {'rows' if groups is None else 'groups'} are needed, so that one can "
            "be held back. Pass more, or pass validation=."
        )
    order, sizes = rng.permutation(len(names)), np.bincount(codes)
    wanted = min(math.ceil(share * len(rows)), room)
    # Groups too large to hold back go last, or one of them could take most of the rows.
    order = order[np.argsort(sizes[order] > 2 * wanted, kind="stable")]
    count = np.searchsorted(np.cumsum(sizes[order]), wanted, side="right")
    held = np.isin(codes, order[: np.clip(count, 1, len(names) - 1)])
    return rng.permutation(rows[~held]), rng.permutation(rows[held])[:room]


class Source:
    """Arrays `x` and `y`, or with `y` None a re-iterable of `(x, y)` or `(x, y, mask)` batches.

    Attributes:
        name: What to call the inputs in an error.
        shapes: For one of the batches.
        count: The number of rows.
        usable: The numbers of the rows in which the mask leaves something.
        positions: The number of targets that count.
        first: The first row.
        leading: The inputs of up to 64 of the first usable rows.
        columns: The names of a data frame's columns: those given, or else its own.
        varies: Whether a later pass has given other rows than the first, as augmentation does.
    """

    shapes: Shapes
    count: int
    usable: np.ndarray
    positions: int
    first: Rows

    def __init__(
        self,
        parts: Split,
        task: str,
        x: Any,
        y: Any,
        mask: Any,
        prefix: str = "",
        columns: tuple[str, ...] = (),
    ) -> None:
        self._parts, self._task, self._prefix, self.name = parts, task, prefix, f"{prefix}x"
        self._arrays: Rows | None = None
        self._known: dict[Any, Shapes] = {}
        self._sums: int | None = None
        self.varies, self.columns = False, columns
        if y is not None:
            self._arrays = self._check(x, y, mask, 0)
        elif hasattr(x, "shape") or isinstance(x, dict):
            raise TypeError(f"{prefix}y is missing. Pass arrays x and y, or batches of (x, y).")
        elif mask is not None:
            raise TypeError("With batches, put each mask in its batch: (x, y, mask).")
        else:
            self._stream: Iterable[Any] = batches.reiterable(self.name, x)
        usable: list[np.ndarray] = []
        leading: list[Any] = []
        self.positions = 0
        for rows in self._read():
            self.positions += int(inputs.counted(rows.mask, rows.y.shape).sum())
            if not usable:
                self.first = batches.take(rows, slice(1))
            mask = np.ones(len(rows.y), bool) if rows.mask is None else rows.mask
            usable.append(mask.reshape(len(mask), -1).any(axis=1))
            if (wanted := 64 - sum(map(batches.count, leading))) and usable[-1].any():
                leading.append(batches.take(rows.x, np.flatnonzero(usable[-1])[:wanted]))
        if not usable:
            raise ValueError(f"{self.name} yields no batches, or only rows that are masked.")
        self.count = sum(map(len, usable))
        self.usable = np.flatnonzero(np.concatenate(usable))
        if not len(self.usable):
            raise ValueError("mask is false everywhere. It must be true where a position counts.")
        self.leading = batches.join(leading)

    @property
    def whole(self) -> Rows:
        """All the rows at once."""
        return batches.join(self._read())

    def digest(self) -> int:
        """A hash of the rows; for batches, of those in the first pass and in any order."""
        return resuming.digest(self._arrays, self._sums)

    def chunks(self, numbers: np.ndarray, size: int) -> Iterator[Rows]:
        """The rows with these rising `numbers`, `size` at a time."""
        waiting: list[Rows] = []
        start = 0
        for rows in self._read():
            low, high = np.searchsorted(numbers, [start, start + len(rows.y)])
            for first in range(low, high, size):
                waiting.append(batches.take(rows, numbers[first : min(first + size, high)] - start))
                if sum(len(piece.y) for piece in waiting) >= size:
                    joined = batches.join(waiting)
                    yield batches.take(joined, slice(size))
                    waiting = [batches.take(joined, slice(size, None))]
            start += len(rows.y)
        if start != self.count:
            raise ValueError(
                f"{self.name} gave {self.count} rows, and {start} when read again. Pass a list of "
                "batches, or a loader that gives as many rows each time it is iterated."
            )
        if sum(len(piece.y) for piece in waiting):
            yield batches.join(waiting)

    def _read(self) -> Iterator[Rows]:
        if self._arrays is not None:
            yield self._arrays
            return
        offset, expected, sums = 0, None, np.zeros((), np.uint64)
        for number, batch in enumerate(self._stream):
            if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
                raise TypeError(
                    f"Without y, {self.name} must yield batches (x, y) or (x, y, mask), but item "
                    f"{number} is a {type(batch).__name__}."
                )
            rows = self._check(batch[0], batch[1], batch[2] if len(batch) == 3 else None, offset)
            found = jax.tree.map(lambda leaf: str(leaf.shape[1:]), rows)
            if found != (expected := expected or found):
                raise ValueError(
                    f"Batch {number} has rows of shapes {found}, and the first has {expected}. "
                    "Pad them to one shape, and mark the padding with a mask."
                )
            offset, sums = offset + len(rows.y), sums + _byte_sums(rows)
            if rows.mask is not None:  # A shuffle moves them, so masked rows can have no number.
                rows = batches.take(rows, rows.mask.reshape(len(rows.y), -1).any(axis=1))
            if len(rows.y):
                yield rows
        self._sums = resuming.digest(sums) if self._sums is None else self._sums
        self.varies |= self._sums != resuming.digest(sums)

    def _check(self, x: Any, y: Any, mask: Any, offset: int) -> Rows:
        self.columns = checks.column_names(x, self.columns)
        x, y = inputs.check_x(self.name, x, offset), checks.array(f"{self._prefix}y", y)
        leaves, structure = jax.tree.flatten(x)
        if (form := (structure, *((a.shape, a.dtype) for a in leaves))) not in self._known:
            self._known[form] = inputs.shapes_of(self._parts, self._task, x)
        shapes = self.shapes = self._known[form]
        checks.same_rows(**{self.name: jax.tree.leaves(x)[0], f"{self._prefix}y": y})
        mask = inputs.check_mask(f"{self._prefix}mask", mask, shapes)
        return Rows(x, inputs.check_y(f"{self._prefix}y", y, mask, shapes, offset), mask)


def _byte_sums(rows: Rows) -> np.ndarray:
    """The sum over the rows of each of their bytes, which no shuffle changes."""
    flat = (np.ascontiguousarray(a).reshape(len(a), -1) for a in jax.tree.leaves(rows))
    return np.concatenate([a.view(np.uint8).sum(axis=0, dtype=np.uint64) for a in flat])


def validation_source(
    parts: Split, task: str, validation: Any, columns: tuple[str, ...]
) -> Source | None:
    """The rows of a `validation=` argument."""
    if validation is None:
        return None
    if not batches.is_one_batch(validation, (2, 3)):
        if hasattr(validation, "shape"):
            raise TypeError("validation must be arrays (x, y) or (x, y, mask), or such batches.")
        return Source(parts, task, validation, None, None, "validation ", columns)
    x, y, mask = (*validation, None)[:3]
    return Source(parts, task, x, checks.array("validation y", y), mask, "validation ", columns)
