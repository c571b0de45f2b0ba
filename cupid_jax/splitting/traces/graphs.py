"""A jaxpr as a flat graph of numbered values. No other module reads a jaxpr."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core

# Calls that mean the same when their body is written out in place. Loops, branches and functions
# with a gradient rule of their own stay whole.
_INLINED = frozenset({"jit", "closed_call", "remat2"})
_PRODUCTS = {"dot_general": "dense", "conv_general_dilated": "conv"}
_VIEWS = frozenset(
    {"name", "copy", "convert_element_type", "reshape", "transpose", "squeeze", "broadcast_in_dim"}
)


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """One operation. `scope` holds the names of the scopes and inlined calls around it."""

    equation: core.JaxprEqn
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    scope: str

    @property
    def operation(self) -> str:
        return self.equation.primitive.name

    @property
    def is_view(self) -> bool:
        """Whether it only renames, casts or rearranges its first input."""
        return self.operation in _VIEWS

    @property
    def product(self) -> str | None:
        """Which kind of layer it could be: dense, conv or neither."""
        return _PRODUCTS.get(self.operation)

    @property
    def broadcast_axes(self) -> tuple[int, ...]:
        """Of a `broadcast_in_dim`: where each axis of its input goes."""
        return tuple(self.equation.params["broadcast_dimensions"])

    def holds_product(self) -> bool:
        """Whether it is a loop, branch or custom-gradient call with a matrix product inside."""
        return any(e.primitive.name in _PRODUCTS for e in _nested(self.equation))

    def holds(self, operation: str) -> bool:
        """Whether it is that operation, or has one inside."""
        return any(e.primitive.name == operation for e in self._equations())

    def marks(self) -> list[str]:
        """The names that it, or any operation inside it, gives to a value."""
        return [e.params["name"] for e in self._equations() if e.primitive.name == "name"]

    def random_draws(self) -> int:
        """How many random numbers it draws."""
        drawing = (e for e in self._equations() if e.primitive.name == "random_bits")
        return sum(math.prod(_shape(e.outvars[0])) for e in drawing)

    def draws_mask(self) -> bool:
        """Whether it is or holds a part of `jax.random.bernoulli`, as dropout does."""
        calls = [e.params["name"] for e in _nested(self.equation) if e.primitive.name == "jit"]
        return "_bernoulli" in (*calls, *self.scope.split("/"))

    def channel_axes(self, operand: int) -> tuple[int, ...]:
        """The axes of its input number `operand` that a product sums over; else the last."""
        numbers: Any = self.equation.params.get("dimension_numbers")
        if self.product == "conv":
            return ((numbers.lhs_spec, numbers.rhs_spec)[operand][1],)
        return tuple(numbers[0][operand]) if self.product == "dense" else (-1,)

    def is_relu(self) -> bool:
        """Whether it is `jax.nn.relu`, which has a gradient rule of its own."""
        if self.operation != "custom_jvp_call":
            return False
        inner = list(_nested(self.equation))
        if [e.params.get("name", e.primitive.name) for e in inner] != ["relu", "max"]:
            return False
        limit, rule = inner[1].invars[1], self.equation.params["jvp_jaxpr_fun"].debug_info
        is_zero = isinstance(limit, core.Literal) and not limit.val
        return is_zero and rule.func_filename.startswith(jax.__path__[0])

    def bind(self, *inputs: Any) -> Sequence[Any]:
        """Its outputs for these inputs."""
        primitive, parameters = self.equation.primitive, self.equation.params
        with self.equation.ctx.manager:
            results = primitive.bind(*inputs, **primitive.get_bind_params(parameters))
        return results if primitive.multiple_results else [results]

    def flops(self) -> int:
        """An estimate of its floating-point operations."""
        return _flops(self.equation)

    def _equations(self) -> list[core.JaxprEqn]:
        return [self.equation, *_nested(self.equation)]


class Graph(NamedTuple):
    """The operations that a model's output needs, in the order in which they run."""

    nodes: tuple[Node, ...]
    types: Sequence[Any]  # of each value: its .shape and .dtype
    inputs: tuple[int, ...]
    output: int
    arrays: Mapping[int, Any]  # what the model closes over: its weights and other constants
    scalars: Mapping[int, Any]

    def is_floating(self, value: int) -> bool:
        return jnp.issubdtype(self.types[value].dtype, jnp.floating)

    def upstream(self, wanted: Iterable[int], given: Collection[int] = ()) -> tuple[Node, ...]:
        """The nodes that compute `wanted` when the values `given` are known."""
        needed, nodes = set(wanted).difference(given), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                nodes.append(node)
                needed.update(value for value in node.inputs if value not in given)
        return tuple(reversed(nodes))

    def downstream(self, sources: Iterable[int]) -> set[int]:
        """`sources`, and every value that depends on one of them."""
        reached = set(sources)
        for node in self.nodes:
            if not reached.isdisjoint(node.inputs):
                reached.update(node.outputs)
        return reached


def flatten(traced: core.ClosedJaxpr) -> Graph:
    """The graph of a function with one output; closed-over arrays of inner `jit`s come out too."""
    nodes: list[Node] = []
    types: list[Any] = []
    arrays: dict[int, Any] = {}
    scalars: dict[int, Any] = {}
    stored: dict[int, int] = {}

    def new(atom: Any) -> int:
        types.append(atom.aval)
        return len(types) - 1

    def store(atom: Any, array: Any) -> int:
        if id(array) not in stored:
            stored[id(array)] = new(atom)
            arrays[stored[id(array)]] = array
        return stored[id(array)]

    def inline(body: Any, arguments: Sequence[int], scope: str) -> list[int]:
        jaxpr, constants = _opened(body)
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        values |= {v: store(v, c) for v, c in zip(jaxpr.constvars, constants, strict=True)}

        def read(atom: Any) -> int:
            if not isinstance(atom, core.Literal):
                return values[atom]
            value = new(atom)
            scalars[value] = atom.val
            return value

        for equation in jaxpr.eqns:
            inputs = [read(atom) for atom in equation.invars]
            inner = f"{scope}/{equation.source_info.name_stack}"
            if equation.primitive.name in _INLINED:
                (called,) = _bodies(equation)
                outputs = inline(called, inputs, f"{inner}/{equation.params.get('name', '')}")
            else:
                outputs = [new(variable) for variable in equation.outvars]
                nodes.append(Node(equation, tuple(inputs), tuple(outputs), inner))
            values.update(zip(equation.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    inputs = tuple(new(variable) for variable in traced.jaxpr.invars)
    (output,) = inline(traced, inputs, "")
    graph = Graph(tuple(nodes), types, inputs, output, arrays, scalars)
    live = graph.upstream([output])
    read = {output}.union(*(node.inputs for node in live))
    return graph._replace(nodes=live, arrays={v: a for v, a in arrays.items() if v in read})


def run_whole(traced: core.ClosedJaxpr, constants: Sequence[Any], inputs: Sequence[Any]) -> Any:
    """The traced function's output by JAX's own evaluator, which shares no code with `replay`."""
    return jax.core.eval_jaxpr(traced.jaxpr, constants, *inputs)[0]


def _shape(atom: Any) -> tuple[int, ...]:
    return getattr(atom.aval, "shape", ())  # a token has none


def _opened(body: Any) -> tuple[core.Jaxpr, Sequence[Any]]:
    return (body.jaxpr, body.consts) if isinstance(body, core.ClosedJaxpr) else (body, ())


def _bodies(equation: core.JaxprEqn) -> list[Any]:
    groups = (p if isinstance(p, tuple) else (p,) for p in equation.params.values())
    return [b for group in groups for b in group if isinstance(b, core.Jaxpr | core.ClosedJaxpr)]


def _nested(equation: core.JaxprEqn) -> Iterator[core.JaxprEqn]:
    for body in _bodies(equation):
        for inner in _opened(body)[0].eqns:
            yield inner
            yield from _nested(inner)


def _flops(equation: core.JaxprEqn) -> int:
    operation, parameters = equation.primitive.name, equation.params
    if bodies := _bodies(equation):
        costs = [sum(map(_flops, _opened(body)[0].eqns)) for body in bodies]
        return max(costs) * (parameters["length"] if operation == "scan" else 1)
    if operation in _VIEWS:
        return 0
    size = sum(math.prod(_shape(v)) for v in equation.outvars)
    if operation not in _PRODUCTS:
        return size
    right, numbers = _shape(equation.invars[1]), parameters["dimension_numbers"]
    if operation == "dot_general":
        return 2 * size * math.prod(right[axis] for axis in numbers[0][1])
    return 2 * size * math.prod(right[axis] for axis in numbers.rhs_spec[1:])
