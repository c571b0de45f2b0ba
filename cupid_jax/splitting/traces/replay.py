"""Runs the graph of one row on a batch of rows.

One `vmap` over the whole graph would give the same numbers, in arrays of shape (N, 1, ...). XLA
does not fuse across the reshapes that this puts around each convolution, and on a CPU a ResNet
then takes twice as long. Here the batch takes the place of that axis of length 1.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from cupid_jax.splitting.traces.graphs import Graph, Node

# These act on each entry alone, and stretch axes of length 1 themselves.
ELEMENTWISE = frozenset(
    {"add", "sub", "mul", "div", "max", "min", "neg", "abs", "square", "integer_pow", "sqrt"}
    | {"rsqrt", "exp", "expm1", "log", "log1p", "logistic", "tanh", "erf", "erfc"}
    | {"convert_element_type", "name"}
)


def run(
    graph: Graph, nodes: Iterable[Node], shared: Mapping[int, Any], rows: Mapping[int, Any]
) -> dict[int, jax.Array]:
    """Every value that differs between rows, each with the batch on its first axis.

    `shared` are the values that all rows have in common, and `rows` those with an entry for each.
    Neither is ever overwritten.
    """
    shared = dict(shared)
    rows = {value: _folded(graph, value, array) for value, array in rows.items()}
    for node in nodes:
        inputs = [rows[v] if v in rows else shared[v] for v in node.inputs]
        varies = [value in rows for value in node.inputs]
        results = _on_rows(graph, node, inputs, varies) if any(varies) else node.bind(*inputs)
        for value, result in zip(node.outputs, results, strict=True):
            (rows if any(varies) else shared).setdefault(value, result)
    return rows


def bind(node: Node, *inputs: Any) -> Sequence[Any]:
    """`node.bind`, with a ReLU that takes any shape and a logarithm whose slope at 0 is 0.

    Log probabilities with exact zeros among them would otherwise make every gradient NaN.
    """
    if node.is_relu():
        return [jax.nn.relu(*inputs)]
    if node.operation == "log":
        zero = inputs[0] == 0
        return [jnp.where(zero, -jnp.inf, jnp.log(jnp.where(zero, 1, inputs[0])))]
    return node.bind(*inputs)


def _on_rows(graph: Graph, node: Node, inputs: list[Any], varies: list[bool]) -> Sequence[Any]:
    shapes = {v: graph.types[v].shape for v, own in zip(node.inputs, varies, strict=True) if own}
    if all(shape[:1] == (1,) for shape in shapes.values()):
        elementwise = node.operation in ELEMENTWISE or node.is_relu()
        if elementwise and graph.types[node.outputs[0]].shape[0] == 1:
            return bind(node, *inputs)
    inputs = [
        array.reshape(array.shape[0], *shapes[value]) if value in shapes else array
        for value, array in zip(node.inputs, inputs, strict=True)
    ]
    results = jax.vmap(partial(bind, node), [0 if own else None for own in varies])(*inputs)
    return [_folded(graph, *pair) for pair in zip(node.outputs, results, strict=True)]


def _folded(graph: Graph, value: int, array: jax.Array) -> jax.Array:
    shape = graph.types[value].shape
    return array.reshape(array.shape[0], *shape[shape[:1] == (1,) :])
