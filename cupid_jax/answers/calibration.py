"""What held-out rows teach: conformal scores, usual novelties and the risk."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np

from cupid_jax import masks
from cupid_jax.answers import deferring, signals
from cupid_jax.answers.deciding import choices
from cupid_jax.answers.deciding.choices import Choices, Decisions
from cupid_jax.answers.deciding.rule import Rule
from cupid_jax.answers.intervals import widths
from cupid_jax.answers.intervals.widths import Widths
from cupid_jax.answers.risk import formula, learning
from cupid_jax.answers.risk.formula import Risk
from cupid_jax.answers.risk.teaching import Teachers
from cupid_jax.outputs.protocol import Classifier, Shape
from cupid_jax.rows.activations import Chunk
from cupid_jax.rows.checks import check_prediction
from cupid_jax.rows.sources import Source
from uq_jax.conformal import Scores
from uq_jax.rows import batches, seen
from uq_jax.rows.seen import Seen
from uq_jax.warning import warn

# Beyond so many scores of each output, or of all together, a uniform sample is kept. It has room
# for so many of each output or class.
_MAX_POSITIONS, _MAX_SCORES, _FEWEST_KEPT = 200_000, 2**22, 1000
# The median size of a standard normal error. On so many rows, chance never doubles it.
_NORMAL_MEDIAN, _UNDERESTIMATED, _TELLING_ROWS = 0.6745, 2, 30


class Mistakes(NamedTuple):
    """What the rows teach about wrong classes.

    Attributes:
        classes: The true class behind each of the calibration's scores.
        blocks: In the shape of the classes, the most of those scores that one row gave.
        risk: Fitted on the rows that teach, and their spoiled copies, but for its overall level.
        risks, wrong: On the other rows, which alone can vouch for a threshold.
        rows: For each of those, a number that the positions of one row share.
        decisions: Of all the rows, for a deferral rule. None if version 1 saved the calibration.
    """

    classes: Any
    blocks: Any
    risk: Risk
    risks: Any
    wrong: Any
    rows: Any
    decisions: Decisions | None


class Calibration(NamedTuple):
    """A pytree of host arrays.

    Attributes:
        novelties: Sorted, of the held-out rows.
        scores: How badly each target fitted its answer.
        mistakes: None for an output without classes.
        watch: For `monitor`. None if the rows were too few, or were saved in version 1.
        rule: The one that `with_rule` was given, which rests on these rows.
        widths: For a regression's intervals. None if they follow `aleatoric` alone.
    """

    novelties: Any
    scores: Scores
    mistakes: Mistakes | None
    watch: signals.Watch | None = None
    rule: Rule | None = None
    widths: Widths | None = None


class _Scored(NamedTuple):
    """Conformal scores: the `row` of each, and for classes its `share` of that and its `label`.

    A regression may also have its `residuals`, and the `evidence` of their size.
    """

    row: np.ndarray
    score: np.ndarray
    share: Any = None
    label: Any = None
    residuals: Any = None
    evidence: Any = None


class _Judged(NamedTuple):
    """A classifier's answers: the `row` of each, whether it was `wrong`, and the `evidence`."""

    row: np.ndarray
    wrong: np.ndarray
    evidence: formula.Evidence
    choices: Choices
    true: np.ndarray


def calibrate(
    source: Source,
    chunks: Iterable[Chunk],
    strata: np.ndarray | None,
    fitted: Seen,
    teachers: Teachers,
) -> Calibration:
    """From the rows of `source` that were not `fitted`, whose `Measures` are in `chunks`."""
    sample = _of_classes if "risk" in source.shapes.layout.kind.offers else _of_values
    rng, each = np.random.default_rng(0), []
    for chunk in chunks:  # A loader may come in another order than before, so rows are hashed anew.
        check_prediction(source.name, chunk.result, source.usable[chunk.places])
        hashes = seen.hashes((chunk.rows.x, chunk.rows.y))
        each.append((*sample(source, chunk, rng), chunk.result.novelty, hashes))
        if sample is _of_classes:
            teachers.keep(chunk)
    scored, judged, novelty, hashes = batches.join(each)
    fresh = fitted.fresh(hashes)
    scored = batches.take(scored, fresh[scored.row])
    if not len(scored.row):
        raise ValueError("No label is true in these rows, so they can size no set. Pass more rows.")
    # By score, so that a saved fit does not tell which numbers belong to one row.
    scored = batches.take(scored, np.argsort(scored.score.reshape(len(scored.row), -1)[:, 0]))
    scores = Scores.of(scored.score, None if strata is None else strata[scored.row], scored.row)
    if judged is None:
        warn_if_underestimated(scored.score, int(fresh.sum()), "calibration")
        return Calibration(np.sort(novelty[fresh]), scores, None, widths=_widths(scored, strata))
    judged = batches.take(judged, fresh[judged.row])
    mistakes = _mistakes(judged, scored, novelty, source.shapes.classes, teachers, fresh)
    scores = dataclasses.replace(scores, shares=scored.share)
    return Calibration(np.sort(novelty[fresh]), scores, mistakes)


def warn_if_underestimated(scores: np.ndarray, rows: int, noun: str) -> None:
    """Warn if the errors of so many new `rows`, as `scores` in aleatoric deviations, are large."""
    ratio = np.nanmedian(scores) / _NORMAL_MEDIAN
    if rows >= _TELLING_ROWS and ratio > _UNDERESTIMATED:
        warn(
            f"The model's errors on the {noun} rows are {ratio:.1f} times as large as `aleatoric` "
            "says: unless those come from another source, the residuals that `fit` saw were too "
            "small. The model may have memorised them. After `calibrate`, `interval` and "
            "`variance` allow for that. For a true `aleatoric`, fit on rows that the model was not "
            "trained on."
        )


def _of_classes(source: Source, chunk: Chunk, rng: np.random.Generator) -> tuple[_Scored, _Judged]:
    """Two samples, since true labels may be a small part of all the answers."""
    (_, y, mask), measures, classes = chunk.rows, chunk.result, source.shapes.classes
    kind, draws = cast(Classifier, source.shapes.layout.kind), rng.random(y.shape)
    counted, row = masks.counted(mask, y.shape), masks.spread(chunk.places, y.shape)
    evidence = formula.evidence(measures.clues, measures.aleatoric, measures.novelty)
    chosen, true = choices.to_keep(kind.task, measures.output, measures.clues.label, y, classes)
    judged = _Judged(row, measures.clues.label != y, evidence, chosen, true)
    judged = batches.take(judged, counted & (draws < _MAX_POSITIONS / source.positions))

    most = np.clip(_FEWEST_KEPT * math.prod(classes), _MAX_POSITIONS, _MAX_SCORES)
    rate, counted = min(most / max(source.scored, 1), 1), counted & kind.scored(y)
    shares = 1 / (rate * counted.reshape(len(y), -1).sum(axis=1).clip(1))
    scored = _Scored(
        row=row,
        score=deferring.mapped(kind.nonconformity, measures.output, y, measures.aleatoric),
        share=masks.spread(shares.astype(np.float32), y.shape) if y.ndim > 1 else None,
        label=kind.class_numbers(y, classes),
    )
    return batches.take(scored, counted & (draws < rate)), judged


def _of_values(source: Source, chunk: Chunk, rng: np.random.Generator) -> tuple[_Scored, None]:
    (_, y, mask), measures, shapes = chunk.rows, chunk.result, source.shapes
    score = shapes.layout.kind.nonconformity(measures.output, y, measures.aleatoric)
    score = np.where(masks.counted(mask, y.shape), score, np.nan)
    row = masks.spread(chunk.places, y.shape)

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
    scored = _Scored(row.reshape(-1, outputs)[:, 0], score)
    if measures.cues is not None:
        residuals = np.where(np.isnan(score), np.nan, y - measures.output)
        evidence = widths.evidence(measures, measures.cues)
        scored = scored._replace(residuals=residuals, evidence=evidence)
    return batches.take(scored, keep), None


def _widths(scored: _Scored, strata: np.ndarray | None) -> Widths | None:
    if scored.evidence is None:
        return None
    scored = batches.take(scored, np.argsort(scored.row))  # No score may decide which rows teach.
    return widths.learn(scored.evidence, scored.residuals, batches.take(strata, scored.row))


def _mistakes(
    held: _Judged,
    scored: _Scored,
    novelty: np.ndarray,
    classes: Shape,
    teachers: Teachers,
    fresh: np.ndarray,
) -> Mistakes:
    aliases, teaches = teachers.aliases, teachers.teach(held.row)
    answers = learning.Answers(held.evidence, held.wrong)
    taught = batches.take(answers, teaches)
    usual = novelty[np.unique(held.row[teaches])] if teaches.any() else novelty
    fitted = learning.levelled(
        learning.fit(taught, usual, teachers.spoiled(fresh)), taught, answers
    )
    chances = formula.chance(fitted, held.evidence)
    tested = np.flatnonzero(~teaches)
    tested = tested[np.argsort(chances[tested])]

    (labels, _), counts = np.unique([scored.label, scored.row], axis=1, return_counts=True)
    blocks = np.ones(classes, np.int32)
    np.maximum.at(blocks.reshape(-1), labels, counts)
    rows = aliases[held.row].astype(np.int32)
    cautious = formula.cautious(fitted, chances, held.evidence.novelty)
    decisions = choices.decisions(cautious, held.choices, held.true, rows, ~teaches)
    return Mistakes(
        scored.label, blocks, fitted, chances[tested], held.wrong[tested], rows[tested], decisions
    )
