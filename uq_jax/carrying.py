"""How a result carries its fit's calibration.

Every leaf of a result has a row for each example, so that users can slice it with `jax.tree.map`
and map over it with `vmap`. A calibration has no such rows, and must come through both whole.
"""

import dataclasses
import functools
import weakref
from typing import Any, Protocol, Self, TypeVar

import jax
import numpy as np

from uq_jax.rows import digests

_Tree = TypeVar("_Tree", covariant=True)


def carried(tree: Any) -> "Carried[Any]":
    """`tree`, ready to be a field of a result."""
    leaves, structure = jax.tree.flatten(tree)
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return _Static(tree)
    return _OneRow([leaf[None] for leaf in leaves], structure, tuple(a.shape for a in leaves))


def is_whole(node: Any) -> bool:
    """Whether this part of a result has leaves, but no row in them for each example."""
    return isinstance(node, _OneRow) and node.has_rows(1)


class Carried(Protocol[_Tree]):
    """A pytree that mapping over rows leaves whole."""

    def value(self) -> _Tree:
        """The pytree, in NumPy arrays unless it is traced."""


@jax.tree_util.register_static
class _Static:
    """Arrays with values are no leaves at all, and are compared by content."""

    def __init__(self, tree: Any) -> None:
        self._tree = jax.tree.map(np.asarray, tree)

    def value(self) -> Any:
        return self._tree

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    @functools.cached_property
    def _content(self) -> tuple[Any, int]:
        return jax.tree.structure(self._tree), digests.of(self._tree)


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, eq=False)
class _OneRow:
    """Traced arrays have to be leaves, or a jitted function could not return them.

    Each is a single row, which slicing and `vmap` can copy or drop but never cut into. If a slice
    drops it, it is taken from the result that was sliced. It must stay a leaf once it has a value:
    JAX flattens a jitted function's first result again, and crashes if it finds fewer.
    """

    rows: list[Any]
    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    def value(self) -> Any:
        rows = [row if isinstance(row, jax.core.Tracer) else np.asarray(row) for row in self.rows]
        return self.structure.unflatten(map(_first_copy, rows, self.shapes))

    def has_rows(self, count: int) -> bool:
        found = [
            getattr(row, "shape", None) for row in self.rows
        ]  # JAX also puts placeholders here.
        return found == [(count, *shape) for shape in self.shapes]

    def tree_flatten(self) -> tuple[list[Any], "_Origin"]:
        return self.rows, _Origin(self.structure, self.shapes, weakref.ref(self))

    @classmethod
    def tree_unflatten(cls, origin: "_Origin", rows: Any) -> Self:
        made = cls(list(rows), origin.structure, origin.shapes)
        return (origin.node() or made) if made.has_rows(0) else made


@dataclasses.dataclass(frozen=True)
class _Origin:
    """Of a flattened `_OneRow`. Its `node` is held weakly, or JAX's caches would keep tracers."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    node: Any = dataclasses.field(compare=False)


def _first_copy(copies: Any, shape: tuple[int, ...]) -> Any:
    leading = copies.shape[: copies.ndim - len(shape)]
    if 0 in leading or leading + shape != copies.shape:
        raise ValueError(
            "This result of a traced fit lost its calibration when it was sliced. Slice the "
            "result itself, as in u[3:5]."
        )
    return copies[(0,) * len(leading)]
