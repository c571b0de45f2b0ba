"""Many arrays of one number a row, as one array: each result of a program costs a fixed time."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Packed:
    """A pytree of arrays with rows on their first axis.

    Attributes:
        columns: (N, k), or None: its leaves of shape (N,) in single precision.
        others: Its leaves, with None in place of those.
    """

    columns: Any
    others: list[Any]
    structure: Any = dataclasses.field(metadata={"static": True})


def packed(tree: Any) -> Packed:
    """`tree`, under `jit`."""
    leaves, structure = jax.tree.flatten(tree)
    others = [None if leaf.ndim == 1 and leaf.dtype == np.float32 else leaf for leaf in leaves]
    columns = [leaf for leaf, other in zip(leaves, others, strict=True) if other is None]
    return Packed(jnp.stack(columns, axis=1) if columns else None, others, structure)


def unpacked(found: Any) -> Any:
    """The pytree again, from host arrays. What is not `Packed` is returned as it is."""
    if not isinstance(found, Packed):
        return found
    columns = iter(() if found.columns is None else found.columns.T.copy())
    return found.structure.unflatten([next(columns) if a is None else a for a in found.others])
