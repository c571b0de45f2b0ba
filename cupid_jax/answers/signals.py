"""What a monitor reads from each row, alike for the calibration rows and for the stream."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from cupid_jax import masks
from cupid_jax.answers.measuring import Measures
from cupid_jax.novelty.views import Pooling
from cupid_jax.outputs.protocol import Output
from cupid_jax.rows.activations import Chunk
from cupid_jax.rows.checks import Shapes
from cupid_jax.rows.sources import Source
from cupid_jax.splitting import Split
from cupid_jax.splitting.parts import is_black_box
from uq_jax.monitoring import readings, reference
from uq_jax.monitoring.readings import Outcomes, Signals, logarithm, row_means
from uq_jax.monitoring.reference import Reference, Usual
from uq_jax.rows import seen
from uq_jax.rows.seen import Seen
from uq_jax.storage import folders

_MOST_COLUMNS = 4096  # A longer row is a recording rather than a table.
_MOST_ANSWERS = 32  # Of more classes or outputs, each is too small a part to be watched alone.
RISK, MISSES = "risk", "misses of the interval"  # Only where a row has one answer.
_OF_AN_IMAGE = "brightness", "contrast", "sharpness"
_NEARLY_SURE = 1e-4  # Single precision cannot rank risks that are nearer to 1 than this.


class Watch(NamedTuple):
    """What a calibration keeps for its monitors.

    Attributes:
        arrays: The places, among the input's arrays, of those whose columns are watched.
    """

    reference: Reference
    arrays: Any


def scores(measures: Measures, counted: np.ndarray) -> dict[str, np.ndarray]:
    """(N,) each, of the scores that were not fitted to the calibration rows."""
    return {
        "novelty": measures.novelty,
        "aleatoric": logarithm(row_means(measures.aleatoric, counted)),
        "epistemic": logarithm(row_means(measures.epistemic, counted)),
    }


def log_odds(risk: np.ndarray) -> np.ndarray:
    """`risk` as a score."""
    return logarithm(risk) - np.log(1 + _NEARLY_SURE - risk.astype(float))


def columns(x: Any, arrays: Iterable[int]) -> np.ndarray:
    """(N, C) the cells of those `arrays` of `x` that are tables, and a summary of each other."""
    leaves = jax.tree.leaves(x)
    found = [np.empty((len(leaves[0]), 0))]
    for leaf in (leaves[place] for place in arrays):
        if leaf.ndim > 2:
            leaf, axes = leaf.astype(np.float32), tuple(range(1, leaf.ndim))
            steps = np.abs(np.diff(leaf, axis=2, append=leaf[:, :, -1:]))
            leaf = np.column_stack([leaf.mean(axes), leaf.std(axes), steps.mean(axes)])
        found.append(leaf.astype(float))
    return np.column_stack(found)


def answers(measures: Measures, count: int) -> np.ndarray:
    """(N, count) a flag for each class or label that was predicted, or the predicted values."""
    found = measures.prediction if measures.clues is None else measures.clues.label
    if not count:
        return np.empty((len(found), 0))
    if measures.clues is not None and found.ndim == 1:
        found = found[:, None] == np.arange(count)
    return found.reshape(len(found), -1).astype(float)


def outcomes(kind: Output, measures: Measures, y: np.ndarray, counted: np.ndarray) -> Outcomes:
    """Of rows with the checked targets `y`."""
    if measures.clues is not None:
        return readings.of_classes(measures.clues.label != y, counted)
    misses = kind.nonconformity(measures.prediction, y, measures.aleatoric)
    return readings.of_values(y - measures.prediction, misses, counted)


class Sample:
    """Gathers the signals of the calibration rows as they pass, or of a sample if they are many."""

    def __init__(self, source: Source, parts: Split, pooling: Pooling) -> None:
        self._kind, self._boxed = source.shapes.layout.kind, is_black_box(parts)
        self._sample = reference.Sample()
        self._one_answer = math.prod(source.shapes.scores[1:]) == 1
        self._hashes: list[np.ndarray] = []
        named = folders.named_leaves(self._inputs(source.first.x), "x")
        self._arrays = _watched(list(named.values()), parts, pooling, source.shapes)
        self._columns = _column_names(named, self._arrays, source.columns)
        self._answers = _answer_names(source.shapes)

    def taken_from(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """`chunks`, unchanged."""
        for chunk in chunks:
            yield chunk  # First, so that the rows have been checked.
            (x, y, mask), measures = chunk.rows, chunk.result
            counted = masks.counted(mask, y.shape)
            read = readings.Readings(
                scores=Signals.of(scores(measures, counted)),
                columns=Signals(columns(self._inputs(x), self._arrays), self._columns),
                answers=Signals(answers(measures, len(self._answers)), self._answers),
                expected=None,  # `risk` and `variance` are calibrated by themselves.
            )
            self._sample.add(read, outcomes(self._kind, measures, y, counted))
            self._hashes.append(seen.hashes((x, y)))

    def watch(self, fitted: Seen, calibration: Any) -> Watch | None:
        """From the rows that were not `fitted`, which gave this `calibration`.

        Some of them taught the risk or the intervals' scale, so for those only the others count.
        """
        fresh = ~fitted.refitted(np.concatenate(self._hashes))
        if (result := self._sample.reference(fresh, rescale=False)) is None:
            return None
        mistakes, widths = calibration.mistakes, calibration.widths
        if mistakes and self._one_answer and len(mistakes.risks) >= reference.FEWEST_ROWS:
            usual = Usual.of(Signals.of({RISK: log_odds(mistakes.risks)}))
            result = result._replace(scores=result.scores + usual)
        if widths and self._one_answer:
            usual = Usual.of(Signals.of({MISSES: logarithm(widths.scores.values.ravel())}))
            result = result._replace(losses=result.losses + usual)
        return Watch(result, np.array(self._arrays, np.int32))

    def _inputs(self, x: Any) -> Any:
        return x.inputs if self._boxed else x


def _watched(leaves: list[np.ndarray], parts: Split, pooling: Pooling, shapes: Shapes) -> list[int]:
    """The arrays that hold measurements, but not of tokens, of which some may be padding."""
    measured = range(len(leaves)) if parts.at == "input" else pooling.leaves
    tokens = shapes.activation[1:2] if len(shapes.activation) == 3 and pooling.masked else None
    return [
        place
        for place in measured
        if leaves[place].shape[1:2] != tokens
        and (leaves[place].ndim > 2 or leaves[place].size <= _MOST_COLUMNS)
    ]


def _column_names(
    named: dict[str, np.ndarray], arrays: Sequence[int], given: tuple[str, ...]
) -> tuple[str, ...]:
    if given and arrays:
        return given
    names: list[str] = []
    for name, leaf in (list(named.items())[place] for place in arrays):
        prefix = f"{name.removeprefix('x/')} " if len(named) > 1 else ""
        if leaf.ndim > 2:
            names += [prefix + each for each in _OF_AN_IMAGE]
        elif prefix and leaf.size == 1:
            names.append(prefix.strip())
        else:
            names += [f"{prefix}column {index}" for index in range(leaf.size)]
    return tuple(names)


def _answer_names(shapes: Shapes) -> tuple[str, ...]:
    kind, count = shapes.layout.kind, math.prod(shapes.scores[1:])
    if shapes.layout.per_position or count > _MOST_ANSWERS:
        return ()
    if "risk" not in kind.offers:
        return ("prediction",) if count == 1 else tuple(f"output {k}" for k in range(count))
    if len(shapes.scores) > 1:
        return tuple(f"predictions of label {k}" for k in range(count))
    (classes,) = shapes.classes
    return tuple(f"predictions of class {k}" for k in range(classes) if classes <= _MOST_ANSWERS)
