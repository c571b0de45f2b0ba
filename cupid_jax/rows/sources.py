"""Users' rows, as arrays or as batches: checked once, then read by row number."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from cupid_jax import masks
from cupid_jax.outputs.protocol import Output
from cupid_jax.rows.checks import Rows, Shapes, check_mask, check_x, check_y, shapes_of
from cupid_jax.splitting import Split
from cupid_jax.splitting.parts import check_precision, with_answers
from uq_jax import checks, conformal
from uq_jax.rows import batches, digests, seen
from uq_jax.rows.loaders import Form, Reader

FORM = Form(("x", "y"), optional=("mask",))
_LEADING_ROWS = 64  # Enough to tell the range of each channel, for the fingerprint.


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
    """Arrays `x` and `y`, or with `y` None a loader of batches, checked and read by row number.

    Args:
        parts, kind: The model, whose shapes the rows must suit.
        arguments: `x`, `y` and `mask`, as `fit` takes them.
        prefix: What to put before their names in an error.
        columns: The names that a data frame's columns must have, if any.

    Attributes:
        name: What to call the inputs in an error.
        shapes: For one of the batches.
        count: The number of rows.
        usable: The numbers of the rows in which the mask leaves something.
        positions, scored: The number of targets that count, and of those that calibrate.
        first: The first row.
        hashes: Of the usable rows, by which `calibrate` knows them again.
        leading: The inputs of some of the first usable rows.
        columns: The names of a data frame's columns: those given, or else its own.
    """

    shapes: Shapes
    first: Rows

    def __init__(
        self,
        parts: Split,
        kind: Output,
        arguments: tuple[Any, ...],
        prefix: str = "",
        columns: tuple[str, ...] = (),
    ) -> None:
        self._parts, self._kind, self._prefix = parts, kind, prefix
        self.name, self.columns = f"{prefix}x", columns
        self._row_shapes: Any = None
        self.reader = Reader(self.name, arguments, FORM, self._check)
        self._survey()

    @property
    def whole(self) -> Rows:
        """All the rows at once."""
        return batches.join(self._read())

    @property
    def digest(self) -> int:
        """A hash of the rows. The order of arrays counts, since it changes the fit."""
        return self.reader.digest if self.reader.streamed else digests.of(*self.reader)

    def labels(self, name: str, value: Any) -> np.ndarray | None:
        """(N,) the labels that a user gave to the rows, such as `groups`, as text."""
        if value is None:
            return None
        if self.reader.streamed:
            raise TypeError(f"{name} needs arrays x and y: a loader may change their order.")
        self.reader.check_aligned(**{name: value})
        return conformal.labels(name, value, self.count)

    def chunks(self, numbers: np.ndarray, size: int) -> Iterator[Rows]:
        """The rows with these rising `numbers`, `size` at a time."""
        return batches.rechunked(self._chosen(numbers, size), size)

    def _chosen(self, numbers: np.ndarray, size: int) -> Iterator[Rows]:
        start = 0
        for rows in self._read():
            low, high = np.searchsorted(numbers, [start, start + len(rows.y)])
            for first in range(low, high, size):
                yield batches.take(rows, numbers[first : min(first + size, high)] - start)
            start += len(rows.y)
        if start != self.count:
            raise ValueError(
                f"{self.name} gave {self.count} rows, and {start} when read again. Pass a list of "
                "batches, or a loader that gives as many rows each time it is iterated."
            )

    def _survey(self) -> None:
        """One pass, which finds every fault before any training and counts the rows."""
        usable: list[np.ndarray] = []
        leading: list[Any] = []
        hashes: list[np.ndarray] = []
        self.positions = self.scored = 0
        for rows in self._read():
            if not usable:
                self.first = batches.take(rows, slice(1))
            counted = masks.counted(rows.mask, rows.y.shape)
            self.positions += int(counted.sum())
            self.scored += int(np.sum(counted & self._kind.scored(rows.y)))
            usable.append(_usable(rows))
            hashes.append(seen.hashes((rows.x, rows.y))[usable[-1]])
            wanted = _LEADING_ROWS - sum(map(batches.count, leading))
            if wanted and usable[-1].any():
                leading.append(batches.take(rows.x, np.flatnonzero(usable[-1])[:wanted]))
        if not leading:
            raise ValueError("mask is false everywhere. It must be true where a position counts.")
        self.count = sum(map(len, usable))
        self.usable = np.flatnonzero(np.concatenate(usable))
        self.leading, self.hashes = batches.join(leading), np.concatenate(hashes)

    def _read(self) -> Iterator[Rows]:
        for rows in self.reader:
            # A shuffle moves a loader's masked rows, so they can have no number.
            if not self.reader.streamed or rows.mask is None:
                yield rows
            elif (usable := _usable(rows)).any():
                yield batches.take(rows, usable)

    def _check(self, batch: tuple[Any, ...], offset: int) -> Rows:
        (x, y, mask), y_name = batch, f"{self._prefix}y"
        self.columns = checks.column_names(x, self.columns)
        given, x, y = x, check_x(self.name, x, offset), checks.array(y_name, y)
        x = with_answers(self._parts, x, given, self.name, offset)
        self.shapes = shapes_of(self._parts, self._kind, x)
        check_precision(self._parts, self.name, x, offset)
        checks.same_rows(**{self.name: jax.tree.leaves(x)[0], y_name: y})
        mask = check_mask(f"{self._prefix}mask", mask, self.shapes)
        rows = Rows(x, check_y(y_name, y, mask, self.shapes, offset), mask)
        found = jax.tree.map(lambda leaf: str(leaf.shape[1:]), rows)
        self._row_shapes = self._row_shapes or found
        if found != self._row_shapes:
            raise ValueError(
                f"Its rows have shapes {found}, and those of the first have {self._row_shapes}. "
                "Pad them to one shape, and mark the padding with a mask."
            )
        return rows


def _usable(rows: Rows) -> np.ndarray:
    """(N,) true for the rows in which the mask leaves something."""
    if rows.mask is None:
        return np.ones(len(rows.y), bool)
    return rows.mask.reshape(len(rows.y), -1).any(axis=1)


def validation_source(
    parts: Split, kind: Output, validation: Any, columns: tuple[str, ...]
) -> Source | None:
    """The rows of a `validation=` argument."""
    if validation is None:
        return None
    return Source(parts, kind, FORM.arguments("validation", validation), "validation ", columns)
