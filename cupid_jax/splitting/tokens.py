"""Runs a head on one token, where its graph shows that tokens do not affect each other.

The graph was traced on T tokens. Each operation is bound again with 1 in the place of T. All those
allowed keep the entries along an axis apart, or else lose or repeat that axis, which shows in the
size of the result.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax

from cupid_jax.splitting.traces import replay
from cupid_jax.splitting.traces.graphs import Graph, Node

_ENTRYWISE = replay.ELEMENTWISE | {"select_n", "stop_gradient", "copy", "clamp", "pow", "is_finite"}
_ENTRYWISE |= {"eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not"}
_BY_AXIS = frozenset({"dot_general", "reduce_sum", "reduce_max", "transpose", "squeeze"})


def run(
    graph: Graph, nodes: Sequence[Node], shared: Mapping[int, Any], cut: int, token: jax.Array
) -> jax.Array:
    """The flat output of `nodes`, for the (C,) activation of one `token` at the `cut`.

    Raises:
        TypeError, ValueError: Tokens may affect each other, or are not treated alike.
    """
    whole = graph.types[cut]
    count = whole.size // token.size
    values = {**shared}
    own = {cut: token.astype(whole.dtype).reshape((1,) * (whole.ndim - 1) + whole.shape[-1:])}
    makers = {value: node for node in nodes for value in node.outputs}
    for node in nodes:
        if own.keys().isdisjoint(node.inputs):
            results = node.bind(*(values[value] for value in node.inputs))
            values.update(zip(node.outputs, results, strict=True))
            continue
        first = next(value for value in node.inputs if value in own)
        axis = _token_axis(own[first].shape, graph.types[first].shape)
        inputs = [own[v] if v in own else values[v] for v in node.inputs]
        if node.operation in _ENTRYWISE:
            alike = [v not in own and _repeats(graph, makers.get(v), axis) for v in node.inputs]
            inputs = [
                jax.lax.slice_in_dim(array, 0, 1, axis=axis) if repeats else array
                for array, repeats in zip(inputs, alike, strict=True)
            ]
        own[node.outputs[0]] = result = _bind(graph, node, inputs, axis)
        if result.size * count != graph.types[node.outputs[0]].size:
            raise ValueError(f"{node.operation} mixes tokens, or treats them differently.")
    return own[graph.output].ravel()


def _bind(graph: Graph, node: Node, inputs: list[Any], axis: int) -> jax.Array:
    """The result of `node`, whose first input that varies has its tokens along `axis`."""
    before, after = (graph.types[v].shape for v in (node.inputs[0], node.outputs[0]))
    if node.operation in _ENTRYWISE | _BY_AXIS or node.is_relu():
        return replay.bind(node, *inputs)[0]
    if node.operation == "broadcast_in_dim":
        shape = _narrowed(after, node.broadcast_axes[axis])
        return jax.lax.broadcast_in_dim(inputs[0], shape, node.broadcast_axes)
    old, new = ([i for i, size in enumerate(shape) if size > 1] for shape in (before, after))
    if node.operation == "reshape" and [before[i] for i in old] == [after[i] for i in new]:
        return inputs[0].reshape(_narrowed(after, new[old.index(axis)]))
    raise ValueError(f"{node.operation} may mix tokens.")


def _repeats(graph: Graph, maker: Node | None, axis: int) -> bool:
    """Whether `maker` gives an array that is the same all along `axis`."""
    if maker is None or maker.operation != "broadcast_in_dim":
        return False
    sizes = dict(zip(maker.broadcast_axes, graph.types[maker.inputs[0]].shape, strict=True))
    return sizes.get(axis, 1) == 1


def _token_axis(narrow: Sequence[int], whole: Sequence[int]) -> int:
    return [a == b for a, b in zip(narrow, whole, strict=True)].index(False)


def _narrowed(shape: Sequence[int], axis: int) -> tuple[int, ...]:
    return (*shape[:axis], 1, *shape[axis + 1 :])
