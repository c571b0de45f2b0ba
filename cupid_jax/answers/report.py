"""CUPID's scores on held-out rows, beside what the model gives without it."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from cupid_jax import masks
from cupid_jax.answers import calibration
from cupid_jax.answers.deciding import choices, rule
from cupid_jax.answers.deciding.rule import Rule
from cupid_jax.answers.deciding.search import Bounds
from cupid_jax.answers.uncertainty import Uncertainty
from cupid_jax.rows.checks import Rows, Shapes
from uq_jax import checks, metrics, plots, report
from uq_jax.plots.images import CHANNELS
from uq_jax.report import Report, blocks, classes, drawing, estimates
from uq_jax.report.estimates import Entries, Figure

_DEFAULT_RULE = Bounds(max_error=0.05, max_miss={}, confidence=0.9)
_UNFAMILIAR = 0.05  # A row whose `novelty_p_value` is lower is flagged.
_SET_ENTRIES = 2**24  # The sets of a vocabulary are worked out about so many classes at a time.
_GALLERY, _LEAST_SIDE = 12, 8  # So many images are shown. A smaller array is not taken for one.
_FOREIGN = (
    Figure("novelty AUROC", ("foreign", "novelty"), metrics.auroc, "unit"),
    Figure("flagged", ("flagged",)),
    Figure("accepted", ("accepted",)),
)


class Asked(NamedTuple):
    """The arguments of `Fitted.report`: `x` as the user gave it, and `foreign` predicted."""

    x: Any
    level: float
    by: Any
    rule: Rule | None
    foreign: Uncertainty | None
    class_names: Sequence[Any] | None


def of(result: Uncertainty, rows: Rows, shapes: Shapes, asked: Asked) -> Report:
    """The report for `result`, which was predicted for `rows`."""
    counted = masks.counted(rows.mask, rows.y.shape)
    if len(shapes.activation) > 2 and not isinstance(asked.by, str):
        asked = asked._replace(x=None)  # The tokens of a sequence are no columns to search.
    if "interval" in result._kind.offers:
        if asked.rule is not None or asked.class_names is not None:
            raise ValueError("rule and class_names are for a classifier. Leave them out.")
        found, used = _of_intervals(result, rows.y, counted, asked), None
    else:
        used = _rule(result, asked.rule)
        decision = _decision(result, rows.y, shapes, asked._replace(rule=used))
        found = _of_errors(result, counted, decision, asked)
        found = _with_gallery(found, result, rows, decision)
    return found if asked.foreign is None else _with_foreign(found, result, asked.foreign, used)


def _of_intervals(result: Uncertainty, y: np.ndarray, counted: np.ndarray, asked: Asked) -> Report:
    prediction, level = result.prediction, asked.level
    variance = result.aleatoric if result._calibration is None else result.variance
    ours = report.gaussian(y, prediction, variance, level=level)
    if result._calibration is not None:
        ours = dataclasses.replace(ours, interval=result.interval(level))
    else:
        scores = result._kind.nonconformity(prediction, y, result.aleatoric)[counted]
        calibration.warn_if_underestimated(scores, len(result), "reported")
    plain = report.gaussian(y, prediction, level=level, mask=counted)
    forecasts = {"CUPID": ours, "constant variance": plain}
    return report.regression(y, forecasts, by=asked.by, x=asked.x, mask=counted)


def _of_errors(
    result: Uncertainty, counted: np.ndarray, decision: classes.Decision, asked: Asked
) -> Report:
    chances = _chances(result)
    scores = chances | {"aleatoric": result.aleatoric, "epistemic": result.epistemic}
    by, wrong = asked.by, decision.predicted != decision.true
    if isinstance(by, str) and by == "class" and by not in checks.column_names(asked.x):
        by = np.array([*(f"class {name}" for name in decision.names), "no class"])[decision.true]
    return classes.of_decision(wrong, scores, list(chances), by, asked.x, counted, decision)


def _chances(result: Uncertainty) -> dict[str, np.ndarray]:
    """Of an error, the best first."""
    own = {"max softmax": np.exp(-np.logaddexp(0, -result._clues.odds.astype(np.float64)))}
    return own if result._calibration is None else {"risk": result.risk} | own


def _rule(result: Uncertainty, given: Rule | None) -> Rule | None:
    """The rule to judge."""
    if given is not None and not isinstance(given, Rule):
        raise TypeError(f"rule must be what `deferral` returned, not {type(given).__name__}.")
    if given is not None or result._calibration is None:
        return given
    known = result._calibrated("deferral")
    if known.rule is not None or known.mistakes.decisions is None:
        return known.rule
    return rule.of(known.mistakes.decisions, known.mistakes.blocks.size, _DEFAULT_RULE)


def _promise(result: Uncertainty, used: Rule | None, names: Sequence[str]) -> str:
    if used is None:
        return "Calibrate to see what a deferral rule accepts."
    bounds = [f"at most {100 * used.max_error:.3g}% wrong if accepted"] if used.max_error else []
    bounds += [
        f"at most {100 * b:.3g}% of class {names[c]} missed" for c, b in used.max_miss.items()
    ]
    obstacle = rule.obstacle(used, result._calibrated("deferral").mistakes.decisions, names)
    return (
        f"The rule is for {' and '.join(bounds)}, with {100 * used.confidence:.3g}% confidence. "
        + (obstacle or "Missed means accepted and wrong.")
    )


def _decision(result: Uncertainty, y: np.ndarray, shapes: Shapes, asked: Asked) -> classes.Decision:
    shape, used = shapes.classes, asked.rule
    labels, count = choices.label_numbers(result._kind.task, y.shape, shape), math.prod(shape)
    names = [
        str(name) for name in (range(count) if asked.class_names is None else asked.class_names)
    ]
    if len(set(names)) != count:
        raise ValueError(
            f"class_names must have {count} different names, and has {len(set(names))}."
        )
    accepted = None if used is None else used.accepts(result)
    size, covers, promise = None, None, _promise(result, used, names)
    if result._calibration is not None:
        size, covers = _sets(result, y, asked.level)
        promise += f" Sets are those of label_set({asked.level:g})."
    return classes.Decision(
        true=choices.named(y, labels),
        predicted=choices.named(result._clues.label, labels),
        names=names,
        accepted=accepted,
        bounded=() if used is None else used.max_miss,
        set_size=size,
        set_covers=covers,
        note=promise,
    )


def _sets(result: Uncertainty, y: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """For each answer, the size of its set and whether that holds the truth."""
    if result._kind.task == "multilabel":
        held = result.label_set(level)
        return held.reshape(len(y), -1).sum(axis=1), np.where(y == 1, held, np.nan)
    step, sizes, covers = max(_SET_ENTRIES // math.prod(result._shape[1:]), 1), [], []
    for rows in (slice(start, start + step) for start in range(0, len(y), step)):
        held = result[rows].label_set(level)
        sizes.append(held.sum(axis=-1))
        covers.append(np.take_along_axis(held, y[rows, ..., None], axis=-1)[..., 0])
    return np.concatenate(sizes), np.concatenate(covers)


def _with_gallery(
    found: Report, result: Uncertainty, rows: Rows, decision: classes.Decision
) -> Report:
    images, counted = _images(rows.x), masks.counted(rows.mask, rows.y.shape)
    if images is None:
        return found
    (name, chance), *_ = _chances(result).items()
    within = tuple(range(1, chance.ndim))
    doubt = (chance * counted).sum(within) / counted.sum(within).clip(1)
    shown = np.argsort(-doubt, kind="stable")[: min(_GALLERY, counted.any(within).sum())]
    captions = [f"row {row}: {doubt[row]:.0%}" for row in shown]
    if not within:
        names = np.array(decision.names)
        said, true = names[decision.predicted[shown]], names[decision.true[shown]]
        captions = [
            f"{c}\nsaid {s:.12}\nis {t:.14}" for c, s, t in zip(captions, said, true, strict=True)
        ]
    gallery = functools.partial(plots.gallery, images[shown], captions)
    title = f"The most doubtful images, by {name}"
    return found._with(panels=[functools.partial(drawing.labelled, gallery, title=title)])


def _images(x: Any) -> np.ndarray | None:
    """The first input that looks like images, with any channels last."""
    for array in jax.tree.leaves(x):
        if array.ndim == 4 and array.shape[-1] not in CHANNELS:
            array = np.moveaxis(array, 1, -1)
        grey = array.ndim == 3 and array.shape[1] == array.shape[2]
        coloured = array.ndim == 4 and array.shape[-1] in CHANNELS
        if (grey or coloured) and min(array.shape[1:3]) >= _LEAST_SIDE:
            return array
    return None


def _with_foreign(
    found: Report, held: Uncertainty, foreign: Uncertainty, used: Rule | None
) -> Report:
    def joined(read: Any) -> np.ndarray:
        means = [np.reshape(read(u), (len(u), -1)).mean(axis=1) for u in (held, foreign)]
        return np.concatenate(means, dtype=float)

    side = np.repeat([0.0, 1.0], [len(held), len(foreign)])
    arrays = {"foreign": side, "novelty": joined(lambda u: u.novelty)}
    if held._calibration is not None:
        arrays["flagged"] = joined(lambda u: u.novelty_p_value < _UNFAMILIAR)
    if used is not None:
        arrays["accepted"] = joined(used.accepts)
    lots, method = Entries.where(None, side.shape).lots(arrays), {classes.MODEL: [arrays]}

    def line(figures: Sequence[Figure], where: np.ndarray, name: str) -> blocks.Line:
        return blocks.lines(figures, method, estimates.Rows(np.flatnonzero(where), lots), name)[0]

    own, other = line(_FOREIGN, side == 0, "held-out"), line(_FOREIGN, side == 1, "foreign")
    other = other._replace(figures=other.figures | line(_FOREIGN[:1], side >= 0, "").figures)
    note = f"Flagged means a novelty_p_value under {_UNFAMILIAR}."
    block = blocks.Block("Foreign rows", [own, other], {"segment": "", "rows": "rows"}, note)
    return found._with(tables=[block])
