"""Writes a fit and its model as StableHLO programs, for `served` to open."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.answers import deferring, measuring
from cupid_jax.answers.measuring import Measures
from cupid_jax.novelty.views import Vectors
from cupid_jax.rows import activations
from cupid_jax.rows.checks import Shapes, check_x, shapes_of
from cupid_jax.storage import schema
from cupid_jax.storage.record import Record
from cupid_jax.storage.served import FORMAT
from uq_jax.rows import batches
from uq_jax.storage import folders
from uq_jax.storage.formats import Contents, by_name
from uq_jax.warning import warn

_PLATFORMS = ("cpu", "cuda", "tpu")


def export(path: str | os.PathLike[str], record: Record, examples: Sequence[Any]) -> None:
    """Write a program for the shape of each of `examples`, or else of the rows given to `fit`."""
    folders.refuse_foreign(path, FORMAT.name)
    layout, leaves = record.params.layout, jax.tree.leaves(_arguments(record))
    # Random keys cannot be stored as arrays, so they alone stay in the program.
    weights = {str(i): leaf for i, leaf in enumerate(leaves) if not _is_key(leaf)}
    programs, signatures = {}, []
    for index, example in enumerate(examples or (record.probe,)):
        x = check_x("example", example)
        shapes = shapes_of(record.parts, layout.kind, x)
        with _without_source_locations():
            programs[f"programs/{index}"] = _measuring(record, weights, x, shapes)
            if shapes.deferred:
                programs[f"heads/{index}"] = _head(record, weights, x)
        signatures.append(
            {
                "activation": shapes.activation[1:],
                "output": shapes.output[1:],
                "layout": schema.of_layout(shapes.layout),
            }
        )
    settings = {
        "jax": jax.__version__,
        "platforms": min((program.platforms for program in programs.values()), key=len),
        "x64": jax.config.read("jax_enable_x64"),
        "task": layout.kind.task,
        "masked": record.pooling.masked,
        **schema.of_calibration(record.calibration),
        "column_names": record.columns,
        "programs": signatures,
    }
    arrays = {
        **folders.named_leaves({"weights": weights}),
        **{name: np.frombuffer(each.serialize(), np.uint8) for name, each in programs.items()},
        **by_name(schema.calibration(settings, layout), record.calibration),
    }
    FORMAT.save(path, Contents(arrays, settings))


@contextlib.contextmanager
def _without_source_locations() -> Iterator[None]:
    """A program would otherwise name the files of the machine that exported it."""
    option = "jax_traceback_in_locations_limit"
    before = jax.config.values[option]
    jax.config.update(option, 0)
    try:
        yield
    finally:
        jax.config.update(option, before)


def _arguments(record: Record) -> tuple[Any, ...]:
    """What the programs take as arguments, so that they share one copy of it."""
    return record.params, record.bank, record.parts


def _filled(record: Record, weights: dict[str, jax.Array]) -> tuple[Any, ...]:
    """`_arguments`, with these `weights` in it."""
    leaves, structure = jax.tree.flatten(_arguments(record))
    return jax.tree.unflatten(structure, [weights.get(str(i), v) for i, v in enumerate(leaves)])


def _before_bank(record: Record, weights: Any, x: Any, mask: Any) -> tuple[Measures, Vectors]:
    params, _, parts = _filled(record, weights)
    encoded = activations.encode(params.layout, record.pooling, parts, x, mask)
    return measuring.before_bank(params, parts, encoded, mask), encoded.views


def _measuring(record: Record, weights: Any, x: Any, shapes: Shapes) -> jax.export.Exported:
    """The program from (weights, x by name, token mask or None) to results."""

    def run(weights: Any, named: Any, mask: Any) -> dict[str, Any]:
        def scored(named: Any, mask: Any) -> tuple[Measures, Vectors]:
            return _before_bank(record, weights, folders.fill(x, named, "x"), mask)

        _, bank, _ = _filled(record, weights)
        return schema.of_measures(measuring.with_bank(bank, *_row_by_row(scored, named, mask)))

    tokens = np.ones(shapes.activation[:2], bool) if len(shapes.activation) == 3 else None
    return _lower(run, weights, folders.named_leaves(x, "x"), tokens)


def _head(record: Record, weights: Any, x: Any) -> jax.export.Exported:
    """The program from (weights, the pieces of a `Deferred`) to their prediction and logits."""
    pieces = jax.eval_shape(
        lambda: batches.take(_before_bank(record, weights, x, None)[0].output, 0)
    )
    leaves, structure = jax.tree.flatten(pieces)

    def run(weights: Any, leaves: Any) -> tuple[jax.Array, jax.Array]:
        *_, parts = _filled(record, weights)
        kind = record.params.layout.kind
        outputs = functools.partial(deferring.outputs, kind, parts)
        return _row_by_row(outputs, jax.tree.unflatten(structure, leaves))

    return _lower(run, weights, leaves)


def _row_by_row(fn: Callable[..., Any], *arrays: Any) -> Any:
    """`fn(*arrays)`. Only JAX meets the symbolic size, so a model or plug-in may call `len`."""
    return jax.vmap(lambda row: batches.take(fn(*batches.take(row, None)), 0))(arrays)


def _lower(run: Callable[..., Any], weights: Any, *arrays: Any) -> jax.export.Exported:
    """`run(weights, *arrays)` for any number of rows."""

    def outline(array: Any, shape: tuple[Any, ...]) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, jnp.result_type(array))

    (rows,) = jax.export.symbolic_shape("rows")
    arguments = (
        {name: outline(array, np.shape(array)) for name, array in weights.items()},
        *jax.tree.map(lambda array: outline(array, (rows, *array.shape[1:])), arrays),
    )
    here, causes = jax.export.default_export_platform(), []
    for platforms in (sorted({*_PLATFORMS, here}), [here]):
        try:
            exported = jax.export.export(jax.jit(run), platforms=platforms)(*arguments)
        except (ValueError, TypeError, NotImplementedError) as cause:
            causes.append(cause)
            continue
        if causes:
            warn(f"This export runs on {here} only: {causes[0]}")
        if exported.nr_devices == 1:
            return exported
        causes.append(ValueError(f"It is sharded over {exported.nr_devices} devices."))
        break
    raise ValueError(
        "The model cannot be exported: it must run on one device, with no callback to Python or "
        f"kernel of its own. Use `save` and `load`, which need its code. {causes[-1]}"
    ) from causes[-1]


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
