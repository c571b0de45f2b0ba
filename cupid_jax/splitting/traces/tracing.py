"""Trace a model on inputs of given shapes, and say what is wrong when it cannot be traced."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.errors
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen

from cupid_jax.splitting.traces import graphs, marks
from cupid_jax.splitting.traces.copies import Model, marked_copy, snapshot

EVALUATION_MODE = (
    "Put it in evaluation mode: train=False, deterministic=True or use_running_average=True in "
    "linen, model.eval() in NNX, eqx.nn.inference_mode(model) in Equinox."
)
_ARRAY = (jax.Array, np.ndarray)
_BIND = "Pass net.bind(variables), or lambda x: net.apply(variables, x)."


@dataclasses.dataclass(frozen=True)
class Example:
    """The structure, shapes and dtypes of one row of the input."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[Any, ...]

    @classmethod
    def of(cls, x: Any) -> "Example":
        leaves, structure = jax.tree.flatten(x)
        dtypes = tuple(jax.dtypes.canonicalize_dtype(leaf.dtype) for leaf in leaves)
        return cls(structure, tuple(leaf.shape[1:] for leaf in leaves), dtypes)

    def batch(self, rows: int) -> Any:
        pairs = zip(self.shapes, self.dtypes, strict=True)
        return self.structure.unflatten(jax.ShapeDtypeStruct((rows, *s), d) for s, d in pairs)

    def __repr__(self) -> str:
        pairs = zip(self.shapes, self.dtypes, strict=True)
        return str(self.structure.unflatten(f"{dtype}{list(shape)}" for shape, dtype in pairs))


class Trace(NamedTuple):
    """A model traced on one row, which the halves are made of, and on a batch, to check them."""

    example: Example
    row: graphs.Graph
    batch: graphs.Graph
    batch_jaxpr: Any


def as_batch(x: Any) -> Any:
    """`x` with arrays as leaves, all with the same number of rows."""
    x = jax.tree.map(lambda leaf: leaf if isinstance(leaf, jax.Array) else np.asarray(leaf), x)
    leaves = {f"x{marks.key_suffix(path)}": leaf for path, leaf in jax.tree.leaves_with_path(x)}
    if not leaves:
        raise ValueError("x holds no arrays: pass a batch of the model's input")
    for name, leaf in leaves.items():
        if leaf.ndim == 0:
            raise ValueError(
                f"{name} has no batch axis. x must be an array, or a pytree of arrays, with one "
                "row for each example; close over whatever else the model takes."
            )
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "OSUMm":
            raise TypeError(f"{name} must hold numbers, got dtype {leaf.dtype}")
    if len({leaf.shape[0] for leaf in leaves.values()}) > 1:
        shapes = ", ".join(f"{name} {leaf.shape}" for name, leaf in leaves.items())
        raise ValueError(f"the arrays of x must have the same number of rows, got {shapes}")
    return x


def private_copy(model: Any) -> Model:
    """A snapshot of something that can be a model."""
    owner = model.__self__ if inspect.ismethod(model) else model
    if isinstance(owner, linen.Module) and owner.scope is None:
        raise TypeError(f"model is a linen module without its variables. {_BIND}")
    if isinstance(model, type) or not callable(model):
        raise TypeError(
            f"model must be a function of a batch, or a module with its weights, got {model!r:.80}"
        )
    return snapshot(model)


def trace(model: Model, example: Example, rows: int) -> Trace:
    """Trace on one row and on `rows` rows, and refuse a model whose traces show it unfit."""
    jaxpr = _jaxpr(model, example, rows, snapshot)
    batch = graphs.flatten(jaxpr)
    output = batch.types[batch.output]
    if output.shape[:1] != (rows,):
        raise ValueError(
            f"model must return one row for each row of x, but {rows} rows gave shape "
            f"{output.shape}. If it takes a single example, pass jax.vmap(model)."
        )
    if not batch.is_floating(batch.output):
        raise TypeError(f"model must return logits or real values, got dtype {output.dtype}")
    if batch.output not in batch.downstream(batch.inputs):
        raise ValueError("the model's output does not depend on x")
    try:
        row = trace_row(model, example)
    except ValueError as error:
        raise ValueError(
            f"model must take any batch size, but runs on {rows} rows and not on one. {error}"
        ) from error
    if row.types[row.output].size * rows != output.size:
        raise ValueError(
            f"model mixes the rows of a batch: one row gives shape {row.types[row.output].shape} "
            f"and {rows} rows give {output.shape}"
        )
    _refuse_randomness(row, batch)
    return Trace(example, row, batch, jaxpr)


def trace_row(model: Model, example: Example) -> graphs.Graph:
    """The model's graph for a batch of one row."""
    try:
        return graphs.flatten(_jaxpr(model, example, 1, marked_copy))
    except ValueError:
        # Marked modules differ in class, so a model that zips their trees (`eqx.combine`, stacking
        # its layers) fails. It still has its tags and automatic cuts.
        return graphs.flatten(_jaxpr(model, example, 1, snapshot))


def _refuse_randomness(row: graphs.Graph, batch: graphs.Graph) -> None:
    # Fixed random features draw as many numbers for any batch; noise draws more for more rows.
    draws = {sum(node.random_draws() for node in graph.nodes) for graph in (row, batch)}
    if len(draws) > 1 or any(node.draws_mask() for node in row.nodes):
        raise ValueError(
            "model is in training mode: it has live dropout, or other random noise. "
            + EVALUATION_MODE
        )


def _jaxpr(model: Model, example: Example, rows: int, copy: Callable[[Model], Model]) -> Any:
    returned = []

    def call(x: Any) -> jax.Array | None:
        # Copied inside the trace, since NNX lets only the trace that made a module update it.
        returned.append(output := copy(model)(x))
        return jnp.asarray(output) if isinstance(output, _ARRAY) else None

    try:
        with marks.marking():
            jaxpr = jax.make_jaxpr(call)(example.batch(rows))
    except flax.errors.InvalidRngError as error:
        raise ValueError(
            f"model is in training mode: it has live dropout. {EVALUATION_MODE}"
        ) from error
    except (flax.errors.ModifyScopeVariableError, flax.errors.TraceContextError) as error:
        raise ValueError(
            "model is in training mode: it updates its own state, such as batch statistics or a "
            f"dropout key. {EVALUATION_MODE}"
        ) from error
    except flax.errors.CallCompactUnboundModuleError as error:
        raise TypeError(f"model calls a linen module without its variables. {_BIND}") from error
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise TypeError(
            "model must be a function that jax.jit can trace. Split any other classifier "
            "at='output', as a black box. Or compute a network's activations in its own framework, "
            "write its head in JAX, and split that at='input'."
        ) from error
    except Exception as error:
        raise ValueError(
            f"model(x) failed on a batch of {rows}, each row being {example}: "
            f"{type(error).__name__}: {error}\n{_advice(error)}"
        ) from error
    if not isinstance(returned[0], _ARRAY):
        raise TypeError(_how_to_wrap(returned[0]))
    if any(isinstance(constant, jax.Ref) for constant in jaxpr.consts):
        raise TypeError("model closes over a mutable jax.Ref: close over its value, ref[...]")
    if any(isinstance(constant, jax.core.Tracer) for constant in jaxpr.consts):
        raise TypeError(
            "model closes over traced values. Split it outside jit, grad and vmap, and pass the "
            "result in as an argument."
        )
    return jaxpr


def _advice(error: Exception) -> str:
    if "Dropout" in str(error):  # NNX and Equinox raise plain errors for want of a key
        return f"The model seems to be in training mode, with live dropout. {EVALUATION_MODE}"
    return (
        "The model takes one argument, a whole batch. Wrap it in a lambda if it needs more, or in "
        "jax.vmap if it takes a single example."
    )


def _how_to_wrap(output: Any) -> str:
    key = repr(next(iter(output))) if isinstance(output, dict) and output else "0"
    pick = f"[{key}]" if isinstance(output, dict | tuple | list) else ".logits"
    return (
        f"model must return one array, got {type(output).__name__}. Wrap it to pick the logits or "
        f"the regression output, as in lambda x: model(x){pick}. If it also returns new batch "
        "statistics, take it out of training mode."
    )
