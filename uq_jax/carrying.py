"""How a result carries its fit's calibration.

Every leaf of a result has a row for each example, so that users can slice it with `jax.tree.map`
and map over it with `vmap`. A calibration has no such rows, and must come through both whole.
"""

import functools
from typing import Any, Generic, Self, TypeVar

import jax
import numpy as np

from uq_jax.rows import digests

_Tree = TypeVar("_Tree")


@jax.tree_util.register_pytree_node_class
class Carried(Generic[_Tree]):
    """A pytree that no mapping over rows reaches.

    Arrays with values are static, and so are no leaves at all. Traced ones have to be leaves, or a
    jitted function could not return them. Each is then a single row, of which slicing or `vmap`
    can only make copies.
    """

    def __init__(self, rows: tuple[Any, ...], outline: tuple[Any, ...]) -> None:
        self._rows, self._outline = rows, outline

    @classmethod
    def of(cls, tree: _Tree) -> Self:
        """`tree`, ready to be a field of a result."""
        leaves, structure = jax.tree.flatten(tree)
        shapes = tuple(leaf.shape for leaf in leaves)
        return cls(tuple(leaf[None] for leaf in leaves), (structure, shapes))

    def value(self) -> _Tree:
        """The pytree, in NumPy arrays unless it is traced."""
        structure, shapes = self._outline
        rows = self._on_host if self._has_values() else self._rows
        return structure.unflatten(map(_first_copy, rows, shapes))

    def tree_flatten(self) -> tuple[tuple[Any, ...], Any]:
        return ((), self) if self._has_values() else (self._rows, self._outline)

    @classmethod
    def tree_unflatten(cls, static: Any, rows: Any) -> "Carried[Any]":
        return static if isinstance(static, Carried) else cls(tuple(rows), static)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Carried) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    def _has_values(self) -> bool:
        return all(
            isinstance(row, np.ndarray | jax.Array) and not isinstance(row, jax.core.Tracer)
            for row in self._rows
        )

    @functools.cached_property
    def _on_host(self) -> tuple[np.ndarray, ...]:
        return tuple(map(np.asarray, self._rows))

    @functools.cached_property
    def _content(self) -> tuple[Any, int]:
        return self._outline, digests.of(self._on_host)


def _first_copy(copies: Any, shape: tuple[int, ...]) -> Any:
    leading = copies.shape[: copies.ndim - len(shape)]
    if 0 in leading or leading + shape != copies.shape:
        raise ValueError(
            "This result lost its calibration when it was sliced under `jit`. Slice the inputs "
            "instead, or slice the result outside `jit`."
        )
    return copies[(0,) * len(leading)]
