"""Reads users' rows, whether they come as arrays or from a loader of batches."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np

from uq_jax.rows import alignment, batches, digests

_Rows = TypeVar("_Rows")


class Form(NamedTuple):
    """The names of the arrays in one batch. Those that are `optional` follow the others."""

    needed: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def lengths(self) -> range:
        """How many arrays a batch may have."""
        return range(len(self.needed), len(self.needed + self.optional) + 1)

    def is_batch(self, value: Any) -> bool:
        """Whether `value` has the length of a batch."""
        return isinstance(value, tuple | list) and len(value) in self.lengths

    def filled(self, arrays: Iterable[Any]) -> tuple[Any, ...]:
        """`arrays`, with None for each that is left off."""
        given = tuple(arrays)
        return given + (None,) * (self.lengths[-1] - len(given))

    def arguments(self, name: str, value: Any) -> tuple[Any, ...]:
        """What a `Reader` takes, from one argument that is either a batch or a loader of them."""
        if hasattr(value, "shape"):
            raise TypeError(f"{name} must be arrays {self}, or batches of them.")
        # The second item is the targets, or else a batch, whose own second item is an array.
        if self.is_batch(value) and not (self.is_batch(value[1]) and np.ndim(value[1][1])):
            if value[1] is None:
                raise TypeError(f"{name} {self.needed[1]} is missing. Pass arrays {self}.")
            return self.filled(value)
        return self.filled([value])

    def __str__(self) -> str:
        names = self.needed + self.optional
        return " or ".join(f"({', '.join(names[:length])})" for length in self.lengths)


class Reader(Generic[_Rows]):
    """Iterating gives checked rows, batch by batch. Arrays are one batch, and are checked once.

    Args:
        name: What to call the first argument in an error.
        arguments: An array or None for each name of `form`; or a loader, and then only None.
        form: Of one batch.
        check: From a batch's arrays, and the number of rows before it, to a pytree of host arrays.

    Attributes:
        streamed: Whether the rows come from a loader.
        varies: Whether a later pass has given other rows than the first, as augmentation does.
    """

    def __init__(
        self,
        name: str,
        arguments: tuple[Any, ...],
        form: Form,
        check: Callable[[tuple[Any, ...], int], _Rows],
    ) -> None:
        self._name, self._form, self._check_arrays = name, form, check
        self._first_pass: int | None = None
        self.varies = False
        first, *others = arguments
        self.streamed = all(other is None for other in others[: len(form.needed) - 1])
        if not self.streamed:
            self._arrays = self._check(arguments, 0)
            return
        if hasattr(first, "shape") or isinstance(first, dict):
            raise TypeError(f"{form.needed[1]} is missing. Pass arrays {form}, or batches of them.")
        if any(other is not None for other in others):
            raise TypeError(f"With batches, put each {form.optional[0]} in its batch: {form}.")
        self._loader = _reiterable(name, first)

    def __iter__(self) -> Iterator[_Rows]:
        return self._one_pass() if self.streamed else iter([self._arrays])

    @functools.cached_property
    def digest(self) -> int:
        """A hash of the rows, in any order. For a loader it is of the first whole pass."""
        if self._first_pass is None:
            return digests.added(*map(digests.of_rows, self))
        return self._first_pass

    def check_aligned(self, **arrays: Any) -> None:
        """Refuse further `arrays`, such as strata, whose labels are at odds with the arrays'."""
        if not self.streamed:
            alignment.check(*self._labels, **arrays)

    def _check(self, batch: tuple[Any, ...], offset: int) -> _Rows:
        names = self._form.needed + self._form.optional
        self._labels = alignment.check(**dict(zip(names, batch, strict=True)))
        return self._check_arrays(batch, offset)

    def _one_pass(self) -> Iterator[_Rows]:
        count = digest = 0
        for number, batch in enumerate(self._loader):
            if not self._form.is_batch(batch):
                size = f" of {len(batch)}" if isinstance(batch, tuple | list) else ""
                raise TypeError(
                    f"Alone, {self._name} must yield batches {self._form}, but item {number} is a "
                    f"{type(batch).__name__}{size}. Pass such batches, or those arrays."
                )
            if all(getattr(a, "shape", ())[:1] == (0,) for a in jax.tree.leaves(batch)):
                continue
            try:
                rows = self._check(self._form.filled(batch), count)
            except (TypeError, ValueError) as error:
                note = f" This batch starts at row {count}." if count else ""
                raise type(error)(f"In batch {number}: {error}{note}") from None
            count += batches.count(rows)
            digest = digests.added(digest, digests.of_rows(rows))
            yield rows
        if not count:
            raise ValueError(
                f"{self._name} yields no batches, or they hold no rows. Pass a loader that yields "
                "some each time."
            )
        self._first_pass = digest if self._first_pass is None else self._first_pass
        self.varies |= digest != self._first_pass


def _reiterable(name: str, loader: Any) -> Iterable[Any]:
    if isinstance(loader, Iterator):
        raise TypeError(
            f"{name} is a {type(loader).__name__}, which can be read only once. Pass arrays, "
            "a list of batches, or a loader that starts again each time it is iterated."
        )
    if not isinstance(loader, Iterable):
        raise TypeError(f"{name} must be arrays or batches, not {type(loader).__name__}.")
    return loader
