"""Find and name the places where a graph can be cut."""

import collections
import difflib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import jax

from cupid_jax.splitting.traces import marks
from cupid_jax.splitting.traces.graphs import Graph, Node
from cupid_jax.splitting.traces.tracing import Example

_CONTROL_FLOW = ("scan", "while", "cond")
_NO_NAMES = (
    " No module or tag was found: mark a value with h = tag(h, 'name'), and build an NNX or "
    "Equinox module outside the function that calls it."
)


class Cut(NamedTuple):
    """A named value. `position` counts the nodes before it; `obstacle` says why it is no use."""

    name: str
    value: int
    position: int
    obstacle: str = ""
    automatic: bool = False


class WeightLayer(NamedTuple):
    """A dense or conv operation, or a block that holds some; `operand` indexes its activation."""

    node: Node
    operand: int

    @property
    def value(self) -> int:
        return self.node.inputs[self.operand]


class Cuts:
    """Every cut point of a graph, in the order in which the model reaches them."""

    def __init__(self, graph: Graph, example: Example) -> None:
        self.graph = graph
        self.varying = graph.downstream(graph.inputs)
        self._maker = {value: node for node in graph.nodes for value in node.outputs}
        self._position = {v: i + 1 for i, node in enumerate(graph.nodes) for v in node.outputs}
        self._readers = collections.Counter(v for node in graph.nodes for v in set(node.inputs))
        self.weight_layers = self._weight_layers()
        named = [*self._inputs(example), *self._marked()]
        layer_inputs = list(self._layer_inputs(named))
        found = _numbered([*named, *layer_inputs, *self._block_outputs()])
        self._last_layer = found[len(named) + len(layer_inputs) - 1] if layer_inputs else None
        self._all = sorted(found, key=lambda cut: cut.position)

    def usable(self) -> list[Cut]:
        """The cuts that can be made, less automatic names for what has a name already."""
        cuts = [cut for cut in self._all if not cut.obstacle]
        seen = {self._unmarked(cut.value) for cut in cuts if not cut.automatic}
        kept = []
        for cut in cuts:
            value = self._unmarked(cut.value)
            if not cut.automatic or value not in seen or cut is self._last_layer:
                kept.append(cut)
            seen.add(value)
        return kept

    def resolve(self, at: str | None) -> Cut:
        """The cut called `at`, or by default the input of the last dense or conv layer."""
        cut = self._last_layer if at is None else self._find(at)
        if cut is None:
            raise ValueError(
                "model has no dense or conv layer to cut before, so choose `at`, or mark a value "
                f"with tag(h, 'name'). Cuts that can be made: {_listed(self.usable())}"
            )
        if cut.obstacle:
            before = [c for c in self.usable() if c.position <= cut.position][-2:]
            after = [c for c in self.usable() if c.position > cut.position][:2]
            raise ValueError(
                f"cannot cut at {cut.name!r}: {cut.obstacle}. The nearest cuts that can be made: "
                f"{_listed(before + after)}"
            )
        return cut

    def views(self, value: int) -> list[int]:
        """`value`, then each earlier value of which it is only a cast or a rearrangement."""
        chain = [value]
        while (node := self._maker.get(chain[-1])) and node.is_view:
            chain.append(node.inputs[0])
        return chain

    def _find(self, at: str) -> Cut:
        if exact := [cut for cut in self._all if cut.name == at]:
            return exact[0]
        base = at.partition("#")[0]
        calls = [cut for cut in self._all if cut.name.partition("#")[0] == base]
        parts = [cut for cut in self._all if cut.name.startswith(f"{at}[")]
        if len(calls) == 1 and at == f"{base}#0":
            return calls[0]
        if group := calls or parts:
            usable = [cut for cut in group if not cut.obstacle]
            if not usable or (not calls and len(usable) == 1):
                return (usable or group)[0]
            if not calls:
                raise ValueError(f"{at!r} is several arrays. Pick one: {_listed(usable)}")
            times = "once" if len(calls) == 1 else f"{len(calls)} times"
            raise ValueError(f"{base!r} is called {times}. Pick one call: {_listed(usable)}")
        by_name = {cut.name.lower(): cut for cut in self._all}
        near = [cut for cut in self._all if cut.name.partition("#")[0].endswith(f"/{at}")]
        near += [by_name[name] for name in difflib.get_close_matches(at.lower(), by_name, n=5)]
        has_names = any(node.marks() for node in self.graph.nodes)
        hint = "" if has_names else _NO_NAMES
        raise ValueError(
            f"at={at!r} names no layer or tag between x and the model's output. "
            f"{'Near names' if near else 'Cuts that can be made'}: "
            f"{_listed(near or self.usable())}. layers(model, x) lists them all.{hint}"
        )

    def _cut(self, name: str, value: int, automatic: bool = False) -> Cut:
        obstacle = ""
        if value not in self.varying:
            obstacle = "it does not depend on x"
        elif not self.graph.is_floating(value):
            obstacle = f"it is {self.graph.types[value].dtype}, not floating point"
        elif value not in self._readers and value != self.graph.output:
            obstacle = "the model's output does not depend on it"
        return Cut(name, value, self._position.get(value, 0), obstacle, automatic)

    def _inputs(self, example: Example) -> Iterator[Cut]:
        leaves = jax.tree.leaves_with_path(example.batch(1))
        for (path, _), value in zip(leaves, self.graph.inputs, strict=True):
            yield self._cut(f"input{marks.key_suffix(path)}", value)

    def _marked(self) -> Iterator[Cut]:
        for position, node in enumerate(self.graph.nodes):
            for name in filter(None, map(marks.name_of, node.marks())):
                if node.operation == "name":
                    yield self._cut(name, node.outputs[0])
                else:
                    is_control = node.operation in _CONTROL_FLOW
                    where = f"the body of a {node.operation}" if is_control else node.operation
                    yield Cut(name, node.outputs[0], position, f"it is inside {where}")

    def _weight_layers(self) -> list[WeightLayer]:
        graph = self.graph
        # Resizing multiplies by a matrix made from a grid, at some image sizes only: no layer.
        grids = (node.outputs[0] for node in graph.nodes if node.operation == "iota")
        resampling = graph.downstream(grids) - graph.downstream(graph.arrays) - self.varying
        found = []
        for node in graph.nodes:
            operands = [i for i, value in enumerate(node.inputs) if value in self.varying]
            if node.product and len(operands) == 1 and resampling.isdisjoint(node.inputs):
                found.append(WeightLayer(node, operands[0]))
            elif operands and node.holds_product():
                values = [node.inputs[i] for i in operands]
                ranks = [(graph.is_floating(v), graph.types[v].size) for v in values]
                found.append(WeightLayer(node, operands[ranks.index(max(ranks))]))
        return found

    def _layer_inputs(self, named: Sequence[Cut]) -> Iterator[Cut]:
        """`classifier:input` where the operation is all of a module, else `block/dense_0:input`."""
        owners = [marks.layer_of(layer.node.scope) for layer in self.weight_layers]
        inside = collections.Counter(
            path
            for owner in owners
            for path in itertools.accumulate(owner.split("/"), "{}/{}".format)
        )
        calls = collections.Counter(cut.name for cut in named)
        counts: collections.Counter[str] = collections.Counter()
        for owner, layer in zip(owners, self.weight_layers, strict=True):
            name = owner
            if not (owner and layer.node.product and inside[owner] == calls[owner]):
                name = _next_name(layer.node, counts)
            yield self._cut(f"{name}:input", self._shared_source(layer.value), automatic=True)

    def _block_outputs(self) -> Iterator[Cut]:
        counts: collections.Counter[str] = collections.Counter()
        for layer in self.weight_layers:
            if not layer.node.product:
                name = f"{_next_name(layer.node, counts)}:output"
                cuts = [self._cut(name, value, automatic=True) for value in layer.node.outputs]
                cuts = [cut for cut in cuts if not cut.obstacle]
                for i, cut in enumerate(cuts):
                    yield cut._replace(name=f"{name}[{i}]") if len(cuts) > 1 else cut

    def _shared_source(self, value: int) -> int:
        """The earliest view of a layer's input that others read, lest a residual bypass the cut."""
        shared = [
            v for v in self.views(value) if self._readers[v] > 1 and self.graph.is_floating(v)
        ]
        return shared[-1] if shared else value

    def _unmarked(self, value: int) -> int:
        while (node := self._maker.get(value)) and node.operation == "name":
            value = node.inputs[0]
        return value


def _next_name(node: Node, counts: collections.Counter[str]) -> str:
    kind = node.product or (node.operation if node.operation in _CONTROL_FLOW else "call")
    stem = f"{marks.layer_of(node.scope)}/{kind}".removeprefix("/")
    counts[stem] += 1
    return f"{stem}_{counts[stem] - 1}"


def _numbered(cuts: Sequence[Cut]) -> list[Cut]:
    """Repeats of a name become `name#0`, `name#1` and so on."""
    totals = collections.Counter(cut.name for cut in cuts)
    seen: collections.Counter[str] = collections.Counter()
    numbered = []
    for cut in cuts:
        suffix = f"#{seen[cut.name]}" if totals[cut.name] > 1 else ""
        seen[cut.name] += 1
        numbered.append(cut._replace(name=cut.name + suffix))
    return numbered


def _listed(cuts: Iterable[Cut], limit: int = 12) -> str:
    names = list(dict.fromkeys(repr(cut.name) for cut in cuts))
    if len(names) > limit:
        names = [*names[: limit // 2], "...", *names[-limit // 2 :]]
    return ", ".join(names) or "none"
