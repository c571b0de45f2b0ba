"""How a result carries its fit's calibration.

Every leaf of a result has a row for each example, so that users can slice it with `jax.tree.map`
and map over it with `vmap`. A calibration has no such rows, and must come through both whole.
"""

import dataclasses
import functools
from typing import Any, Protocol, TypeVar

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


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class _OneRow:
    """Traced arrays have to be leaves, or a jitted function could not return them.

    Each is a single row, which slicing and `vmap` can copy or drop but never cut into.
    """

    rows: list[Any]
    structure: Any = dataclasses.field(metadata={"static": True})
    shapes: tuple[tuple[int, ...], ...] = dataclasses.field(metadata={"static": True})

    def value(self) -> Any:
        rows = [row if isinstance(row, jax.core.Tracer) else np.asarray(row) for row in self.rows]
        return self.structure.unflatten(map(_first_copy, rows, self.shapes))


def _first_copy(copies: Any, shape: tuple[int, ...]) -> Any:
    leading = copies.shape[: copies.ndim - len(shape)]
    if 0 in leading or leading + shape != copies.shape:
        raise ValueError(
            "This result of a traced fit lost its calibration when it was sliced. Ask for the "
            "answer first, and slice that."
        )
    return copies[(0,) * len(leading)]
