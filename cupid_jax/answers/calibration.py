"""What held-out rows teach: conformal scores, usual novelties and the risk."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cupid_jax import masks
from cupid_jax.answers import risk
from cupid_jax.answers.risk import Risk
from cupid_jax.rows.activations import Chunk
from cupid_jax.rows.checks import Shapes
from cupid_jax.rows.sources import Source
from uq_jax.conformal import Scores
from uq_jax.rows import batches, seen
from uq_jax.rows.seen import Seen
from uq_jax.warning import warn

# Beyond so many scores of each output, or of all together, a uniform sample is kept.
_MAX_POSITIONS, _MAX_SCORES, _FEWEST_KEPT = 200_000, 2**22, 1000
# The median size of a standard normal error. On so many rows, chance never doubles it.
_NORMAL_MEDIAN, _UNDERESTIMATED, _TELLING_ROWS = 0.6745, 2, 30


class Mistakes(NamedTuple):
    """What the rows teach about wrong classes.

    Attributes:
        classes: The true class behind each of the calibration's scores.
        blocks: For each class, the most of those scores that one row gave.
        risk: Fitted on half of the rows.
        risks, wrong: On the other half, which alone can vouch for a threshold.
        rows: For each of those, a number that the positions of one row share.
    """

    classes: Any
    blocks: Any
    risk: Risk
    risks: Any
    wrong: Any
    rows: Any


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


class _Scored(NamedTuple):
    """The rows or positions that are kept. The last three fields are None without classes."""

    row: np.ndarray
    score: np.ndarray
    label: Any = None
    wrong: Any = None
    evidence: Any = None


def calibrate(
    source: Source, chunks: Iterable[Chunk], strata: np.ndarray | None, fitted: Seen
) -> Calibration:
    """From the rows of `source` that were not `fitted`, whose `Measures` are in `chunks`."""
    rng, each = np.random.default_rng(0), []
    for chunk in chunks:  # A loader may come in another order than before, so rows are hashed anew.
        hashes = seen.hashes((chunk.rows.x, chunk.rows.y))
        each.append((_scored(source, chunk, rng), chunk.result.novelty, hashes))
    held, novelty, hashes = batches.join(each)
    fresh = fitted.fresh(hashes)
    held = batches.take(held, fresh[held.row])
    # By score, so that a saved fit does not tell which numbers belong to one row.
    held = batches.take(held, np.argsort(held.score.reshape(len(held.row), -1)[:, 0]))
    if held.evidence is None:
        warn_if_underestimated(held.score, len(np.unique(held.row)), "calibration")
    scores = Scores.of(held.score, None if strata is None else strata[held.row], held.row)
    mistakes = None if held.evidence is None else _mistakes(held, novelty, source.shapes, rng)
    return Calibration(np.sort(novelty[fresh]), scores, mistakes)


def warn_if_underestimated(scores: np.ndarray, rows: int, noun: str) -> None:
    """Warn if the errors of so many new `rows`, as `scores` in aleatoric deviations, are large."""
    ratio = np.nanmedian(scores) / _NORMAL_MEDIAN
    if rows >= _TELLING_ROWS and ratio > _UNDERESTIMATED:
        warn(
            f"The model's errors on the {noun} rows are {ratio:.1f} times as large as `aleatoric` "
            "says: unless those come from another source, the residuals that `fit` saw were too "
            "small. The model may have memorised them. Calibrated intervals still cover, but for "
            "a true `aleatoric`, fit on rows that the model was not trained on."
        )


def _scored(source: Source, chunk: Chunk, rng: np.random.Generator) -> _Scored:
    (_, y, mask), measures, shapes = chunk.rows, chunk.result, source.shapes
    kind, counted = shapes.layout.kind, masks.counted(mask, y.shape)
    score = np.where(counted, kind.nonconformity(measures.output, y, measures.aleatoric), np.nan)
    row = masks.spread(chunk.places, y.shape)
    if (logits := kind.logits(measures.output)) is not None:
        keep = counted & (rng.random(y.shape) < _MAX_POSITIONS / source.positions)
        evidence = risk.evidence(logits, measures.doubt, measures.aleatoric)
        wrong = kind.errors(measures.output, y)
        return batches.take(_Scored(row, score, y, wrong, evidence), keep)

    # Each output may have tails of its own, and is calibrated apart. Only positions are pooled.
    layout = shapes.layout
    pooled = layout.shared_axes(y.ndim, len(shapes.activation)) if layout.per_position else (0,)
    apart = tuple(1 if axis in pooled else size for axis, size in enumerate(y.shape))[1:]
    row, score = (np.moveaxis(each, pooled, range(len(pooled))) for each in (row, score))
    score = score.reshape(-1, *apart)
    outputs = math.prod(apart)
    most = min(_MAX_POSITIONS * outputs, max(_MAX_SCORES, _FEWEST_KEPT * outputs))
    keep = ~np.isnan(score).reshape(-1, outputs).all(axis=1)
    keep &= rng.random(len(score)) < most / source.positions
    return _Scored(row.reshape(-1, outputs)[keep, 0], score[keep])


def _mistakes(
    held: _Scored, novelty: np.ndarray, shapes: Shapes, rng: np.random.Generator
) -> Mistakes:
    aliases = rng.permutation(len(novelty))
    teaches = aliases[held.row] % 2 == 0
    taught, tested = batches.take(held, teaches), batches.take(held, ~teaches)
    # One novelty for a whole image or sequence says little about each of its positions.
    one_a_row = math.prod(shapes.scores[1:]) == 1
    fitted = risk.fit(taught.evidence, novelty[taught.row] if one_a_row else None, taught.wrong)
    risks = risk.chance(fitted, tested.evidence, novelty[tested.row])
    order = np.argsort(risks)

    (labels, _), counts = np.unique([held.label, held.row], axis=1, return_counts=True)
    blocks = np.ones(shapes.output[-1], np.int32)
    np.maximum.at(blocks, labels, counts)
    rows = aliases[tested.row].astype(np.int32)
    return Mistakes(held.label, blocks, fitted, risks[order], tested.wrong[order], rows[order])
