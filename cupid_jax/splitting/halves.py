"""Part the graph of one row at a cut, and run each half over a batch."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from cupid_jax.splitting import tokens
from cupid_jax.splitting.cuts import Cut, Cuts, WeightLayer
from cupid_jax.splitting.traces import replay
from cupid_jax.splitting.traces.graphs import Node

Arrays = tuple[jax.Array, ...]


def row_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """The shape of a value traced on one row, less its batch axis, which need not come first."""
    axes = list(shape)
    if 1 in axes:
        axes.remove(1)
    return tuple(axes)


class Halves:
    """B_l and F_l for one shape of example.

    Both take the weights first. `slots` says which weight each array of the graph is; an array
    without a slot belongs to this shape alone (a position table, say) and stays a constant.
    """

    def __init__(
        self, cuts: Cuts, cut: Cut, slots: Mapping[int, int], output_shape: tuple[int, ...]
    ) -> None:
        graph = self._graph = cuts.graph
        self._cut, self._slots, self.output_shape = cut.value, slots, output_shape
        # Layers beside the cut (a shortcut's projection, a second tower) go in the backbone too,
        # which runs once for each example, while the head runs at every training step.
        after = graph.downstream([cut.value])
        before = [layer for layer in cuts.weight_layers if after.isdisjoint(layer.node.inputs)]
        self._backbone = graph.upstream([cut.value, *(v for b in before for v in b.node.outputs)])
        made = set(graph.inputs).union(*(node.outputs for node in self._backbone)) & cuts.varying
        self.head_nodes = graph.upstream([graph.output], given=made)
        read = {value for node in self.head_nodes for value in node.inputs}
        self._carry = sorted((read & made) - {cut.value})
        self._taps = _taps(cuts, cut, before)
        self.shapes = [row_shape(graph.types[v].shape) for v in (cut.value, *self._carry)]
        self.channel_axis = _channel_axis(cuts, cut)
        self.backbone = jax.jit(self._run_backbone, static_argnames="taps")
        self.head = jax.jit(self._run_head)

    @functools.cached_property
    def by_token(self) -> bool:
        """Whether the head treats each token of an (N, T, C) activation alone, for any T."""
        shape, cut = self.shapes[0], self._graph.types[self._cut]
        fits = len(shape) == 2 and shape[:1] == self.output_shape[:1]
        if self._carry or not fits or cut.shape[-1] != shape[1]:
            return False
        shared = {**self._graph.scalars, **self._graph.arrays}
        token = jax.ShapeDtypeStruct(shape[1:], cut.dtype)
        try:
            jax.eval_shape(functools.partial(self._one_token, shared), token)
        except (TypeError, ValueError):
            return False
        return True

    def _run_backbone(self, weights: Arrays, inputs: Arrays, taps: bool) -> tuple[Arrays, Arrays]:
        """The activation followed by the carry; and the taps, if asked for, channels last."""
        values = self._run(self._backbone, weights, self._graph.inputs, inputs)

        def one_row(row: dict[int, jax.Array]) -> tuple[Arrays, Arrays]:
            row = {value: a.reshape(self._graph.types[value].shape) for value, a in row.items()}
            tapped = [_channels_last(row[tap.value], tap) for tap in self._taps if taps]
            passed = [row[value] for value in (self._cut, *self._carry)]
            return jax.tree.map(
                lambda a: a.reshape(row_shape(a.shape)), (tuple(passed), tuple(tapped))
            )

        wanted = (self._cut, *self._carry, *(tap.value for tap in self._taps))
        return jax.vmap(one_row)({value: values[value] for value in wanted})

    def _run_head(self, weights: Arrays, passed: Arrays) -> jax.Array:
        if passed[0].shape[1:] != self.shapes[0]:
            one_token = functools.partial(self._one_token, self._shared(weights))
            flat = jax.vmap(jax.vmap(one_token))(passed[0])
            return flat.reshape(*flat.shape[:2], *self.output_shape[1:])
        output = self._run(self.head_nodes, weights, (self._cut, *self._carry), passed)
        return output[self._graph.output].reshape(passed[0].shape[0], *self.output_shape)

    def _one_token(self, shared: Mapping[int, Any], token: jax.Array) -> jax.Array:
        return tokens.run(self._graph, self.head_nodes, shared, self._cut, token)

    def _shared(self, weights: Arrays) -> dict[int, Any]:
        shared = {**self._graph.scalars, **self._graph.arrays}
        return shared | {value: weights[slot] for value, slot in self._slots.items()}

    def _run(
        self, nodes: Sequence[Node], weights: Arrays, values: Sequence[int], arrays: Arrays
    ) -> dict[int, jax.Array]:
        graph = self._graph
        rows = {v: a.astype(graph.types[v].dtype) for v, a in zip(values, arrays, strict=True)}
        return replay.run(graph, nodes, self._shared(weights), rows)


def _taps(cuts: Cuts, cut: Cut, layers: Sequence[WeightLayer]) -> list[WeightLayer]:
    """The layers nearest one and two thirds of the way, whose inputs tell something new."""
    graph = cuts.graph
    # Before the first layer or embedding there is only the input, perhaps rescaled.
    first = [
        *(layer.node for layer in layers),
        *(n for n in graph.nodes if n.operation == "gather"),
    ]
    learned = graph.downstream(value for node in first for value in node.outputs)
    learned.discard(cuts.views(cut.value)[-1])
    chosen = []
    for third in (1, 2):
        for index in sorted(range(len(layers)), key=lambda i: abs(3 * i - third * len(layers))):
            value = layers[index].value
            source = cuts.views(value)[-1]
            if source in learned and graph.is_floating(value) and graph.types[value].ndim:
                learned.remove(source)
                chosen.append(index)
                break
    return [layers[index] for index in sorted(chosen)]


def _channels_last(array: jax.Array, layer: WeightLayer) -> jax.Array:
    axes = layer.node.channel_axes(layer.operand)
    array = jnp.moveaxis(array, axes, range(-len(axes), 0))
    return array.reshape(*array.shape[: array.ndim - len(axes)], -1)


def _channel_axis(cuts: Cuts, cut: Cut) -> int:
    """1 for an activation in the layout (N, C, ...) of the convolutions around it, else -1."""
    types = cuts.graph.types
    rank = len(row_shape(types[cut.value].shape)) + 1
    layouts = {
        (types[layer.value].ndim, *layer.node.channel_axes(layer.operand))
        for layer in cuts.weight_layers
        if layer.node.product == "conv"
    }
    return 1 if layouts == {(rank, 1)} else -1
