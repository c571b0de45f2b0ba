"""Answers from an export, with none of the model's code."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax import masks
from cupid_jax.answers import uncertainty
from cupid_jax.answers.deciding.rule import Rule
from cupid_jax.answers.deciding.search import Bounds
from cupid_jax.answers.deferring import Deferred
from cupid_jax.answers.measuring import Measures
from cupid_jax.answers.monitoring import Monitor
from cupid_jax.answers.uncertainty import Uncertainty
from cupid_jax.novelty.views import Pooling
from cupid_jax.rows import activations
from cupid_jax.rows.checks import Shapes, check_mask, check_prediction, check_x
from cupid_jax.splitting import precision
from cupid_jax.storage import schema, upgrades
from uq_jax import checks
from uq_jax.carrying import carried
from uq_jax.rows import alignment, batches, packing
from uq_jax.storage import folders
from uq_jax.storage.formats import Format, from_names

FORMAT = Format("cupid-export", (upgrades.from_1_to_2,))
_MOVED = 0.01  # Of an output's size and noise. Half precision can move it by a little less.


class _Program:
    """The exported function for one shape of example; for a large vocabulary, its `head` too."""

    def __init__(self, arrays: dict[str, np.ndarray], index: int, signature: Any) -> None:
        exported = jax.export.deserialize(bytearray(arrays[f"programs/{index}"]))
        self.call = jax.jit(lambda *arguments: packing.packed(exported.call(*arguments)))
        self.signature = signature
        self.head: Any = None
        if (blob := arrays.get(f"heads/{index}")) is not None:
            self.head = jax.jit(jax.export.deserialize(bytearray(blob)).call)
        (self.weights, self.x, self.mask), _ = jax.tree.unflatten(
            exported.in_tree, exported.in_avals
        )

    def compile(self) -> None:
        """For one row, so that a program that this JAX cannot run fails now."""
        row = jax.tree.map(
            lambda a: jax.ShapeDtypeStruct((1, *a.shape[1:]), a.dtype), (self.x, self.mask)
        )
        self.call.lower(self.weights, *row).compile()

    def cast(self, named: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: _cast(name, array, self.x[name].dtype) for name, array in named.items()}

    def shapes(self, rows: int) -> Shapes:
        activation, output = ((rows, *self.signature[name]) for name in ("activation", "output"))
        return Shapes(schema.to_layout(self.signature["layout"]), activation, output)


class Exported:
    """What `load_exported` returns: a model with its plug-in, bank and calibration.

    Attributes:
        task: One of "classification", "multilabel" or "regression".
        rule: The fit's deferral rule, or None.
    """

    def __init__(
        self, arrays: dict[str, np.ndarray], settings: Any, programs: list[_Program]
    ) -> None:
        self.task: str = settings["task"]
        self._programs, self._x64 = programs, settings["x64"]
        self._platforms, self._columns = settings["platforms"], tuple(settings["column_names"])
        self._weights = jax.device_put(folders.fill(programs[0].weights, arrays, "weights"))
        self._pooling = Pooling((), (), settings["masked"])
        self._layout = programs[0].shapes(1).layout
        self._calibration = from_names(schema.calibration(settings, self._layout), arrays)
        self._carried = self._calibration and carried(self._calibration)
        self.rule: Rule | None = self._calibration and self._calibration.rule

    def predict(self, x: Any, *, mask: Any = None, batch_size: int | None = None) -> Uncertainty:
        """As `Fitted.predict`, for any number of rows of a shape that was exported."""
        checks.column_names(x, self._columns)
        labels = alignment.check(x=x, mask=mask)
        given = folders.named_leaves(check_x("x", x), "x")
        program = self._program_for(given)
        named = program.cast(given)
        shapes = program.shapes(batches.count(named))
        mask = check_mask("mask", mask, shapes)
        self._pooling.check_mask(mask, shapes.activation, "predict(x, mask=)")
        tokens = masks.of_tokens(mask, shapes.activation)
        if tokens is None and program.mask is not None:
            tokens = np.ones(shapes.activation[:2], bool)
        size = activations.chunk_size(shapes, named) if batch_size is None else batch_size
        size = checks.positive_int("batch_size", size)

        def run(*rows: Any) -> Measures:
            found = batches.map_rows(lambda some: program.call(self._weights, *some), rows, size)
            return schema.to_measures(packing.unpacked(found), self._layout.kind)

        with jax.enable_x64(self._x64):
            measures = run(named, tokens)
            check_prediction("x", measures, np.arange(len(measures.novelty)))
            rounded = {
                k: a for k, a in given.items() if jnp.issubdtype(named[k].dtype, jnp.floating)
            }
            if rounded and len(rows := np.flatnonzero(precision.at_risk(rounded))):
                some, their_tokens = batches.take((named, tokens), rows)
                nudged = program.cast(precision.nudged(batches.take(rounded, rows)))
                self._refuse_moved(
                    rows, batches.take(measures, rows), run(some | nudged, their_tokens)
                )
        if program.head is not None:
            head = _Head(program.head, self)
            measures = measures._replace(output=Deferred(measures.output, head, shapes.output[1:]))
        result = uncertainty.of(self._layout.kind, measures, self._carried, mask)
        return alignment.remembering(labels, result)

    def threshold(self, max_error: float = 0.05, confidence: float = 0.9) -> float:
        """As `Fitted.threshold`."""
        return uncertainty.threshold(self._layout.kind, self._calibration, max_error, confidence)

    def monitor(
        self, false_alarm: float | None = None, *, resume: str | os.PathLike[str] | None = None
    ) -> Monitor:
        """As `Fitted.monitor`. Either can resume what the other saved."""
        return Monitor._of(self, false_alarm, resume)

    def deferral(
        self,
        max_error: float | None = 0.05,
        max_miss: Mapping[int, float] | None = None,
        confidence: float = 0.9,
    ) -> Rule:
        """As `Fitted.deferral`."""
        asked = Bounds(max_error, max_miss, confidence)
        return uncertainty.deferral(self._layout.kind, self._calibration, asked)

    def __repr__(self) -> str:
        return (
            f"Exported(task={self.task!r}, rows={[_described(p.x) for p in self._programs]}, "
            f"platforms={self._platforms}, calibrated={self._calibration is not None})"
        )

    def _refuse_moved(self, rows: np.ndarray, found: Measures, nudged: Measures) -> None:
        """Refuse `rows` whose output hangs on their last bit: the model is not here to be asked."""
        output, other = (np.asarray(_telling(each), np.float64) for each in (found, nudged))
        unit = np.sqrt(found.aleatoric) if found.clues is None else 1
        if (moved := np.abs(other - output) > _MOVED * (np.abs(output) + unit)).any():
            raise precision.refusal("x", rows[checks.first_row(moved)])

    def _program_for(self, named: dict[str, np.ndarray]) -> _Program:
        known = {_described(program.x): program for program in self._programs}
        if (found := _described(named)) not in known:
            raise ValueError(
                f"This export takes {' or '.join(known)}, and was given {found:.200}. Pass the "
                "same arrays, with the rows on their first axis; one example is x[None]. "
                "For another image size or "
                "length, export again with an example of each: fitted.export(path, small, large)."
            )
        return known[found]


class _Head(NamedTuple):
    """A program's `head`, with the weights of its export."""

    call: Any
    served: Exported

    def __call__(self, pieces: Any) -> tuple[Any, Any]:
        with jax.enable_x64(self.served._x64):
            return self.call(self.served._weights, pieces)


def load_exported(path: str | os.PathLike[str]) -> Exported:
    """Open what `fitted.export(path)` wrote. It holds a program: open only what you trust.

    JAX runs exports of releases up to six months older or three weeks newer than itself.

    Raises:
        OSError, ValueError: The folder is missing or damaged, or this JAX or device cannot run it.
    """
    arrays, settings = FORMAT.load(path)
    if (here := jax.export.default_export_platform()) not in settings["platforms"]:
        raise ValueError(
            f"{path} runs on {' and '.join(settings['platforms'])}, and JAX uses {here} here. "
            "Choose one of those with JAX_PLATFORMS, or export again here from a saved fit."
        )
    with jax.enable_x64(settings["x64"]):
        try:
            signatures = enumerate(settings["programs"])
            programs = [_Program(arrays, index, each) for index, each in signatures]
            programs[0].compile()
        except Exception as cause:  # JAX does not say what it raises outside its window.
            raise ValueError(
                f"{path} was exported with JAX {settings['jax']}, and JAX {jax.__version__} "
                "cannot run it. JAX runs exports of releases up to six months older or three weeks "
                f"newer than itself. Install jax=={settings['jax']}, or export again here from a "
                f"saved fit. {cause}"
            ) from cause
        return Exported(arrays, settings, programs)


def _telling(measures: Measures) -> np.ndarray:
    return measures.clues.odds if measures.prediction is None else measures.output


def _described(named: dict[str, Any]) -> str:
    shapes = ((name, ", ".join(["N", *map(str, v.shape[1:])])) for name, v in named.items())
    return ", ".join(f"{name} ({shape})" for name, shape in sorted(shapes))


def _cast(name: str, array: np.ndarray, dtype: Any) -> np.ndarray:
    """`array` in the program's type. Floats may be rounded; tokens and pixels may not."""
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(dtype, copy=False)
    lost = ~np.isfinite(cast) if jnp.issubdtype(dtype, jnp.floating) else cast != array
    if lost.any():
        raise ValueError(
            f"{name} was exported as {dtype}, which cannot hold the values in row "
            f"{checks.first_row(lost)}. Pass rows like those given to `fit`."
        )
    return cast
