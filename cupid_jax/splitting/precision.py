"""Refuse rows for which the halves, in 32 bits, would not give the model's own output.

Called on NumPy rows, a model does its first steps, such as `t - 1.7e9`, in NumPy and in 64 bits.
The halves do them in JAX, which first rounds the rows. That seldom matters, so the tests go from
cheap to dear: has a row a value at risk, does the model compute in NumPy at all, does the output
move with the last bit of that value, and is it other than the model's own?
"""

import collections
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.splitting.traces import graphs, marks
from cupid_jax.splitting.traces.copies import Model, snapshot
from uq_jax.rows import batches

_LARGE = 2**13  # Below this, float32 rounds by less than a thousandth of one.
_EXACT = 2**24  # The last whole number before float32 skips some.
# A small value can be delicate too, as in (x - 1) * 1e9. So many rows are tried whatever their
# size, at `split` and in each batch that is large enough for that to cost little.
_ALWAYS_TRIED, _LARGE_BATCH = 8, 128
_CHUNK_ROWS = 512
# These give the same whether a value is rounded before them or after.
_EXACT_STEPS = {"name", "reshape", "transpose", "squeeze", "broadcast_in_dim", "slice"}
_GROWING_STEPS = {"mul", "integer_pow", "shift_left", "dot_general"}
_Step = tuple[str, bool]  # An operation, and whether it gives floats.


class Guard:
    """Compares the halves with their `model`, where 32 bits may part them.

    Args:
        graph: Of the model.
        halves: From a batch to `head(backbone(batch))`.
        tolerance, scale: Outputs differ if by that share of the larger of `scale` and their size.
    """

    def __init__(
        self,
        model: Model,
        graph: graphs.Graph,
        halves: Callable[[Any], Any],
        tolerance: float,
        scale: float,
    ) -> None:
        self._model, self._halves, self._tolerance, self._scale = model, halves, tolerance, scale
        self._may_overflow = _growing_steps(graph)
        self._in_numpy: dict[Any, set[_Step]] = {}

    def check(self, name: str, x: Any, offset: int = 0, thorough: bool = False) -> None:
        """Raise for the first such row of `x`. Only its NumPy arrays can hold one."""
        leaves = jax.tree.leaves(x)
        if not any(map(_is_wide, leaves)) or any(isinstance(a, jax.core.Tracer) for a in leaves):
            return
        refuse_wrapping(name, x, offset)
        suspects = at_risk(x)
        if thorough or len(suspects) >= _LARGE_BATCH:
            tried = batches.take(x, slice(_ALWAYS_TRIED))
            suspects[:_ALWAYS_TRIED] |= at_risk(tried, large=0)
        if not (suspects.any() or self._may_overflow) or not (steps := self._numpy_steps(x)):
            return
        with jax.ensure_compile_time_eval(), jax.debug_nans(False):
            if steps & self._may_overflow:
                rows = np.arange(len(suspects))
            else:
                rows = self._differing(x, np.flatnonzero(suspects), self._nudged_output)
            rows = self._differing(x, rows, self._own_output)
        if len(rows):
            raise refusal(name, rows[0] + offset)

    def _differing(self, x: Any, rows: np.ndarray, other: Callable[[Any], Any]) -> np.ndarray:
        """Those of `rows` for which `other` gives another output than the halves."""
        if not len(rows):
            return rows
        both = batches.map_rows(
            lambda some: (self._halves(some), other(some)), batches.take(x, rows), _CHUNK_ROWS
        )
        ours, theirs = (np.asarray(output, np.float64).reshape(len(rows), -1) for output in both)
        size = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(axis=1, keepdims=True)
        allowed = self._tolerance * np.maximum(size, self._scale)
        return rows[~np.isclose(ours, theirs, rtol=0, atol=allowed, equal_nan=True).all(axis=1)]

    def _nudged_output(self, x: Any) -> Any:
        return self._halves(nudged(x))

    def _own_output(self, x: Any) -> Any:
        with np.errstate(all="ignore"):
            return snapshot(self._model)(x)

    def _numpy_steps(self, x: Any) -> set[_Step]:
        """The operations that the model does in NumPy."""
        leaves, structure = jax.tree.flatten(x)
        key = structure, tuple((leaf.shape[1:], leaf.dtype, _is_wide(leaf)) for leaf in leaves)
        if key not in self._in_numpy:
            row = jax.tree.map(lambda leaf: np.array(leaf[:1]), x)
            # What NumPy does to real rows is missing from their trace.
            traced = self._steps(lambda call: jax.make_jaxpr(call)(row))
            try:
                left = self._steps(lambda call: jax.make_jaxpr(functools.partial(call, row))())
            except Exception:  # It takes only JAX arrays, as with `x.at`, and those are rounded.
                left = traced
            self._in_numpy[key] = set(traced - left)
        return self._in_numpy[key]

    def _steps(self, trace: Callable[[Model], Any]) -> collections.Counter[_Step]:
        with marks.marking(), np.errstate(all="ignore"):
            graph = graphs.flatten(trace(lambda x: jnp.asarray(snapshot(self._model)(x))))
        return collections.Counter(
            (node.operation, graph.is_floating(node.outputs[0]))
            for node in graph.nodes
            if node.operation not in _EXACT_STEPS
        )


def refusal(name: str, row: int) -> ValueError:
    """The error for a row whose output 32 bits change."""
    return ValueError(
        f"The model needs more than 32 bits for row {row} of {name}, and JAX rounds it to 32, "
        "which changes the output. Do the first steps beforehand in NumPy, such as taking the hour "
        "or subtracting a start, and split a model of the result. Or turn on jax_enable_x64."
    )


def refuse_wrapping(name: str, x: Any, offset: int = 0) -> None:
    """Refuse whole numbers that JAX would wrap around, whatever the model does with them."""
    for path, leaf in jax.tree.leaves_with_path(x):
        if _is_wide(leaf) and leaf.dtype.kind != "f" and leaf.size:
            held = np.iinfo(jax.dtypes.canonicalize_dtype(leaf.dtype))
            if leaf.min() < held.min or leaf.max() > held.max:
                outside = (leaf < held.min) | (leaf > held.max)
                raise ValueError(
                    f"{name}{jax.tree_util.keystr(path)} has {leaf[outside][0]} in row "
                    f"{np.argwhere(outside)[0, 0] + offset}, and JAX would wrap that around to "
                    "fit 32 bits. Reduce it beforehand in NumPy, such as to the hour or to an id "
                    "counted from 0, and split a model of the result. Or turn on jax_enable_x64."
                )


def at_risk(x: Any, large: float = _LARGE) -> np.ndarray:
    """(N,) whether a row has a value past `large` that float32 cannot hold."""
    found = np.zeros(batches.count(x), bool)
    for leaf in filter(_is_wide, jax.tree.leaves(x)):
        least = large if leaf.dtype.kind == "f" else _EXACT
        if leaf.size and (leaf.max() > least or leaf.min() < -least):
            lost = (np.abs(leaf) > least) & (_rounded(leaf) != leaf)
            found |= lost.reshape(len(leaf), -1).any(axis=1)
    return found


def nudged(x: Any) -> Any:
    """`x` with each value that float32 cannot hold at the further of its two neighbours there."""

    def nudge(leaf: Any) -> Any:
        if not _is_wide(leaf):
            return leaf
        near = _rounded(leaf)
        further = np.nextafter(near, np.where(leaf > near, np.inf, -np.inf).astype(np.float32))
        return np.where(near == leaf, leaf, further).astype(leaf.dtype)

    return jax.tree.map(nudge, x)


def _growing_steps(graph: graphs.Graph) -> set[_Step]:
    """Where whole numbers are raised or multiplied by a constant, so that small ones can wrap."""
    varying = graph.downstream(graph.inputs)
    return {
        (node.operation, False)
        for node in graph.nodes
        if node.operation in _GROWING_STEPS
        and not graph.is_floating(node.outputs[0])
        and sum(value in varying for value in node.inputs) == 1
    }


def _is_wide(leaf: Any) -> bool:
    """Whether it is a NumPy array that holds more than float32, while JAX keeps to 32 bits."""
    return (
        isinstance(leaf, np.ndarray)
        and leaf.dtype.kind in "fiu"
        and leaf.dtype.itemsize >= (8 if leaf.dtype.kind == "f" else 4)
        and jax.dtypes.canonicalize_dtype(np.float64) != np.float64
    )


def _rounded(leaf: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return leaf.astype(np.float32)
