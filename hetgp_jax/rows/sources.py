"""Checks of the rows that users pass, as arrays or as batches."""

import copy
import itertools
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.rows.layout import Layout
from hetgp_jax.supports import support
from hetgp_jax.supports.support import Support
from uq_jax import checks, conformal
from uq_jax.frames.encoding import Encoding
from uq_jax.rows import batches
from uq_jax.rows.loaders import Form, Reader

MAX_COLUMNS = 4096
MAX_OUTPUTS = 256
_CHUNK_VALUES = 2**19  # Four megabytes in float64.
_FORM = Form(("x", "y", "prediction"))
_TRAINING_FORM = _FORM._replace(optional=("weights", "groups"))


class Rows(NamedTuple):
    """`x` is (N, C), and `y` and `prediction` are (N, D)."""

    x: np.ndarray
    y: np.ndarray
    prediction: np.ndarray


class Weighted(NamedTuple):
    """Rows to fit on. In them `y` may be NaN, and (N, 1) `group` is a number for each label."""

    x: np.ndarray
    y: np.ndarray
    prediction: np.ndarray
    weight: np.ndarray
    group: np.ndarray


class Source:
    """Arrays `x`, `y` and `prediction`, or in `x` alone a re-iterable of such batches.

    Iterating gives checked `Rows` in float64, in chunks of a few megabytes whatever the batches'
    sizes. Without a `layout`, the first batch sets it. The rows of `reader` hold a table's cells,
    which become the GP's inputs only chunk by chunk, as those can be far more.
    """

    layout: Layout
    _encoding: Encoding | None = None

    def __init__(self, x: Any, y: Any, prediction: Any, layout: Layout | None = None) -> None:
        if layout is not None:
            self.layout = layout
        self.reader = Reader("x", (x, y, prediction), _FORM, self._checked)

    def __iter__(self) -> Iterator[Any]:
        pieces = iter(self.reader)
        first = next(pieces)
        size = _CHUNK_VALUES // (self.layout.columns + sum(a.shape[1] for a in first[1:]))
        for rows in batches.rechunked(itertools.chain([first], pieces), size):
            floats = rows._make(array.astype(float) for array in rows)
            yield floats._replace(x=self.layout.inputs(floats.x))

    def _checked(self, batch: tuple[Any, ...], offset: int) -> Any:
        x, given, prediction = batch
        y = self._targets(given, offset)
        if not hasattr(self, "layout"):
            _width("y", y, MAX_OUTPUTS)
            encoding = self._encoding
            columns = encoding.width if encoding else _width("x", checks.array("x", x), MAX_COLUMNS)
            checks.same_rows(x=x, y=y)
            names = checks.column_names(x), _output_names(given, prediction)
            self.layout = Layout(columns, y.shape[1:], *names, encoding)
        self.layout.check_outputs(y=given)
        x, prediction = self.layout.read(x, prediction, offset)
        y = checks.like("y", y, (len(x), *self.layout.output_shape))
        return Rows(x, y.reshape(prediction.shape), prediction)

    def _targets(self, y: Any, offset: int) -> np.ndarray:
        return checks.numeric("y", y, offset=offset)


class TrainingSource(Source):
    """The rows of `fit`, as `Weighted`. Those of weight 0 are left out.

    Attributes:
        supports: For each output the one that `fit` was given, or None.
    """

    supports: tuple[Support | None, ...]

    def __init__(
        self,
        arrays: tuple[Any, ...],
        given_support: Any,
        layout: Layout | None = None,
        encoding: Encoding | None = None,
    ) -> None:
        if layout is not None:
            self.layout = layout
        self._given_support, self._encoding = given_support, encoding
        self.reader = Reader("x", arrays, _TRAINING_FORM, self._checked)

    def __iter__(self) -> Iterator[Weighted]:
        chunks = (batches.take(rows, rows.weight[:, 0] > 0) for rows in super().__iter__())
        counted = (rows for rows in chunks if len(rows.x))
        if (first := next(counted, None)) is None:
            raise ValueError("All weights are zero. Give the rows that are to count more.")
        return itertools.chain([first], counted)

    def of_rows(self, rows: Weighted, supports: tuple[Support, ...]) -> Self:
        """The source of some `rows` that `reader` gave."""
        source = copy.copy(self)
        source.reader = Reader("x", rows, _TRAINING_FORM, lambda batch, _: Weighted(*batch))
        source.supports = supports
        return source

    def _checked(self, batch: tuple[Any, ...], offset: int) -> Weighted:
        *arrays, weights, groups = batch
        x, y, prediction = super()._checked(tuple(arrays), offset)
        weight, group = checked_weights(weights, len(x), offset), np.zeros(len(x))
        if groups is not None:  # A hash is the same in every batch and process.
            labels = conformal.labels("groups", groups, len(x))
            group = np.array([zlib.crc32(label.encode()) for label in labels], float)
        self.supports = support.for_outputs(self._given_support, y.shape[1])
        support.check(self.supports, np.where(weight[:, None] > 0, y, np.nan), offset)
        return Weighted(x, y, prediction, weight[:, None], group[:, None])

    def _targets(self, y: Any, offset: int) -> np.ndarray:
        """Of several outputs, some may be empty."""
        y = checks.array("y", y)
        empty = np.isnan(y).reshape(len(y), -1)
        partly = empty & ~empty.all(1, keepdims=True)
        checks.numeric("y", np.where(partly.reshape(y.shape), 0, y), offset=offset)
        return y


def checked_weights(weights: Any, rows: int, offset: int = 0, name: str = "weights") -> np.ndarray:
    """(rows,) numbers of at least 0; or ones, for None."""
    if weights is None:
        return np.ones(rows)
    weights = checks.like(name, checks.numeric(name, weights, offset=offset), (rows,))
    if (weights < 0).any():
        row = checks.first_row(weights < 0)
        raise ValueError(
            f"{name} has {weights[row]:g} in row {row + offset}. None may be negative."
        )
    return weights


def validation_source(validation: Any, layout: Layout) -> Source:
    """The rows of a `validation=` argument, which are all checked now."""
    x, y, prediction = _FORM.arguments("validation", validation)
    try:
        source = Source(x, y, prediction, layout)
        for _ in source.reader:
            pass
    except (TypeError, ValueError) as error:
        raise type(error)(f"In validation: {error}") from None
    return source


def _output_names(y: Any, prediction: Any) -> tuple[str, ...]:
    """Those of `prediction`, which is all that `predict` gets, unless it only numbers them."""
    names = checks.column_names(prediction)
    return checks.column_names(y) if all(name.isdigit() for name in names) else names


def _width(name: str, value: np.ndarray, limit: int) -> int:
    """The number of columns of an (N,) or (N, C) array."""
    if value.ndim > 2:
        raise ValueError(
            f"{name} has shape {value.shape}, but one row of numbers per example is expected. "
            f"Flatten it with {name}.reshape(len({name}), -1)."
        )
    if value[0].size > limit:
        raise ValueError(
            f"{name} has {value[0].size:,} columns, and the limit is {limit:,}. "
            "Choose some, or reduce them with PCA."
        )
    return value[0].size
