"""`layers`: the cut points of a model, as a table."""

import itertools
from typing import Any, NamedTuple

import jax

from cupid_jax.splitting.cuts import Cuts
from cupid_jax.splitting.halves import row_shape
from cupid_jax.splitting.traces import tracing
from cupid_jax.splitting.traces.copies import Model
from uq_jax.table import Table


class Layer(NamedTuple):
    """A cut point.

    Attributes:
        name: what to pass to `split` as `at`.
        shape: of the activation, for the batch given to `layers`.
        share: the estimated share of the model's floating-point operations before it, 0 to 1.
    """

    name: str
    shape: tuple[int, ...]
    share: float


class Layers(tuple[Layer, ...]):
    """Cut points in the order in which the model reaches them. Prints as a table."""

    def table(self) -> Table:
        rows = [(layer.name, str(layer.shape), f"{layer.share:.1%}") for layer in self]
        return Table(("name", "shape", "compute before"), rows, "Cut points")

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def layers(model: Model, x: Any) -> Layers:
    """List where `split` can cut `model`, which is traced on the shapes of `x` and not run.

    The list holds the input, modules and tags, and under names that end in `:input` the inputs of
    dense and conv operations, so that a plain function has cut points too.
    """
    model = tracing.private_copy(model)
    x = tracing.as_batch(x)
    example = tracing.Example.of(x)
    rows = jax.tree.leaves(x)[0].shape[0]
    graph = tracing.trace(model, example, rows=2).row
    cuts = Cuts(graph, example)
    costs = (0 if cuts.varying.isdisjoint(n.inputs) else n.flops() for n in graph.nodes)
    spent = list(itertools.accumulate(costs, initial=0))
    return Layers(
        Layer(
            cut.name,
            (rows, *row_shape(graph.types[cut.value].shape)),
            spent[cut.position] / max(spent[-1], 1),
        )
        for cut in cuts.usable()
    )
