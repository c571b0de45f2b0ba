"""Writes a fit and its model as StableHLO programs, for `served` to open."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.answers import measuring
from cupid_jax.rows import activations
from cupid_jax.rows.checks import Shapes, check_x, shapes_of
from cupid_jax.storage import names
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
    programs, signatures = [], []
    for example in examples or (record.probe,):
        x = check_x("example", example)
        shapes = shapes_of(record.parts, layout.kind, x)
        with _without_source_locations():
            programs.append(_lower(record, weights, x, shapes))
        signatures.append(
            {
                "activation": shapes.activation[1:],
                "output": shapes.output[1:],
                "layout": names.of_layout(shapes.layout),
                "batch_size": activations.chunk_size(shapes, x),
            }
        )
    settings = {
        "jax": jax.__version__,
        "platforms": min((program.platforms for program in programs), key=len),
        "x64": jax.config.read("jax_enable_x64"),
        "task": layout.kind.task,
        "masked": record.pooling.masked,
        "strata": names.strata(record.calibration),
        "column_names": record.columns,
        "programs": signatures,
    }
    blobs = [np.frombuffer(program.serialize(), np.uint8) for program in programs]
    arrays = {
        **folders.named_leaves({"weights": weights, "programs": blobs}),
        **by_name(names.calibration(settings, layout), record.calibration),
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


def _lower(record: Record, weights: Any, x: Any, shapes: Shapes) -> jax.export.Exported:
    """The program from (weights, x by name, token mask or None) to results, for any row count."""
    leaves, structure = jax.tree.flatten(_arguments(record))

    def one_row(weights: dict[str, jax.Array], named: Any, mask: Any) -> dict[str, Any]:
        held = [weights.get(str(i), leaf) for i, leaf in enumerate(leaves)]
        params, bank, parts = jax.tree.unflatten(structure, held)
        named, mask = batches.take((named, mask), None)
        row = folders.fill(x, named, "x")
        encoded = activations.encode(params.layout, record.pooling, parts, row, mask)
        measures = batches.take(measuring.measure(params, bank, parts, encoded, mask), 0)
        return names.of_measures(measures, params.layout)

    def outline(array: Any, shape: tuple[Any, ...]) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, jnp.result_type(array))

    # Under `vmap` only JAX meets the symbolic size, so a model or plug-in may call `len` freely.
    program, (rows,) = jax.jit(jax.vmap(one_row, (None, 0, 0))), jax.export.symbolic_shape("rows")
    arguments = (
        {name: outline(array, np.shape(array)) for name, array in weights.items()},
        {k: outline(v, (rows, *v.shape[1:])) for k, v in folders.named_leaves(x, "x").items()},
        outline(True, (rows, shapes.activation[1])) if len(shapes.activation) == 3 else None,
    )
    here, causes = jax.export.default_export_platform(), []
    for platforms in (sorted({*_PLATFORMS, here}), [here]):
        try:
            exported = jax.export.export(program, platforms=platforms)(*arguments)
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
