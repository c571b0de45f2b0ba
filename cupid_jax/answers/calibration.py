"""What held-out rows teach: conformal scores, usual novelties and the risk."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cupid_jax import masks
from cupid_jax.answers import risk
from cupid_jax.answers.risk import Risk
from cupid_jax.outputs.layout import Layout
from cupid_jax.rows.activations import Chunk
from cupid_jax.rows.sources import Source
from uq_jax.conformal import Scores
from uq_jax.rows import batches

MAX_POSITIONS = 200_000  # Beyond this many, a uniform sample is kept.


class Mistakes(NamedTuple):
    """What the rows teach about wrong classes.

    Attributes:
        classes: The true class behind each of the calibration's scores.
        risk: Fitted on half of the rows.
        risks, wrong: On the other half, which alone can vouch for a threshold.
    """

    classes: Any
    risk: Risk
    risks: Any
    wrong: Any


class Calibration(NamedTuple):
    """A pytree of host arrays.

    Attributes:
        novelties: Sorted, of the held-out rows.
        scores: How badly each target fitted its answer.
        mistakes: None for an output without classes.
    """

    novelties: Any
    scores: Scores
    mistakes: Mistakes | None


class _Positions(NamedTuple):
    """The scored targets that are kept. The last three fields are None without classes."""

    row: np.ndarray
    score: np.ndarray
    label: Any = None
    wrong: Any = None
    evidence: Any = None


def calibrate(source: Source, chunks: Iterable[Chunk], strata: np.ndarray | None) -> Calibration:
    """The calibration from the usable rows of `source`, with their `Measures` in `chunks`."""
    rng, kept, novelties = np.random.default_rng(0), [], []
    for chunk in chunks:
        kept.append(_positions(source.shapes.layout, chunk, _sampled(source, chunk, rng)))
        novelties.append(chunk.result.novelty)
    held, novelty = batches.join(kept), np.concatenate(novelties)
    scores = Scores.of(held.score, None if strata is None else strata[held.row])
    if held.evidence is None:
        return Calibration(np.sort(novelty), scores, None)
    one_a_row = math.prod(source.shapes.scores[1:]) == 1
    return Calibration(np.sort(novelty), scores, _mistakes(held, novelty, one_a_row, rng))


def _sampled(source: Source, chunk: Chunk, rng: np.random.Generator) -> np.ndarray:
    """True for the rows or the positions to keep.

    The columns of a table of targets may have tails of their own, so its rows stay whole and each
    column is calibrated apart. Pixels and tokens are pooled.
    """
    (_, y, mask), layout = chunk.rows, source.shapes.layout
    is_table = "interval" in layout.kind.offers and not layout.per_position and y.ndim == 2
    if is_table and (mask is None or mask.shape != y.shape):
        return rng.random(len(y)) < MAX_POSITIONS / len(source.usable)
    return masks.counted(mask, y.shape) & (rng.random(y.shape) < MAX_POSITIONS / source.positions)


def _positions(layout: Layout, chunk: Chunk, keep: np.ndarray) -> _Positions:
    measures, y = chunk.result, chunk.rows.y[keep]
    row, output = chunk.places[np.nonzero(keep)[0]], measures.output[keep]
    score = layout.kind.nonconformity(output, y, measures.aleatoric[keep])
    if (logits := layout.kind.logits(measures.output)) is None:
        return _Positions(row, score)
    evidence = risk.evidence(logits, measures.doubt, measures.aleatoric)[keep]
    return _Positions(row, score, y, layout.kind.errors(output, y), evidence)


def _mistakes(
    held: _Positions, novelty: np.ndarray, one_a_row: bool, rng: np.random.Generator
) -> Mistakes:
    teaches = (rng.permutation(len(novelty)) % 2 == 0)[held.row]
    taught, tested = batches.take(held, teaches), batches.take(held, ~teaches)
    # One novelty for a whole image or sequence says little about each of its positions.
    fitted = risk.fit(taught.evidence, novelty[taught.row] if one_a_row else None, taught.wrong)
    risks = risk.chance(fitted, tested.evidence, novelty[tested.row])
    return Mistakes(held.label, fitted, risks, tested.wrong)
