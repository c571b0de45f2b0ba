"""The report on a classifier."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from uq_jax import checks, metrics, plots
from uq_jax.metrics import inputs, seeds
from uq_jax.report import blocks, drawing
from uq_jax.report.blocks import Block, Line, Methods
from uq_jax.report.estimates import Arrays, Entries, Figure
from uq_jax.report.finding.segments import Segment, Trials
from uq_jax.report.result import Report
from uq_jax.report.study import Study
from uq_jax.rows import alignment
from uq_jax.warning import warn

# ECE adds up the gaps of ten bins, and by chance each is on average 0.8 of its standard error.
_ECE_BIAS = 0.8 * 10**0.5
_FIGURES = (
    Figure("AUROC", ("wrong", "score"), metrics.auroc, "unit", 1),
    Figure("AUPR", ("wrong", "score"), metrics.aupr, "unit", 1),
    Figure("FPR95", ("wrong", "score"), metrics.fpr95, "unit", -1),
    Figure("AURC", ("wrong", "score"), metrics.aurc, "unit", -1),
    Figure("Brier", ("wrong", "chance"), metrics.brier, "unit", -1),
    Figure("ECE", ("wrong", "chance"), metrics.ece, "unit", -1, _ECE_BIAS),
)
_WRONG = Figure("wrong", ("wrong",))
_MOST_CLASSES = 20  # Beyond those that a rule names, only the commonest get a line.
MODEL = "model"  # The "method" of the figures that belong to no score.


class Decision(NamedTuple):
    """What came of a classifier's answers. The arrays have the shape of `wrong`.

    Attributes:
        true, predicted: Class numbers, where a negative one is no class.
        names: What each class is called.
        accepted: By a rule, if there is one; `bounded` are the classes that it names.
        set_size, set_covers: Of label sets, if there are any. NaN where there is nothing to cover.
        note: What the rule and the sets promise.
    """

    true: np.ndarray
    predicted: np.ndarray
    names: Sequence[str]
    accepted: np.ndarray | None = None
    bounded: Collection[int] = ()
    set_size: np.ndarray | None = None
    set_covers: np.ndarray | None = None
    note: str = ""


def classification(
    wrong: ArrayLike,
    scores: Mapping[str, ArrayLike],
    *,
    probabilities: Collection[str] = (),
    by: Any = None,
    x: Any = None,
    mask: ArrayLike | None = None,
) -> Report:
    """How well each named score finds the rows where the model was `wrong`.

    A larger score means less certain. All arrays have one shape, such as (N,) or (N, H, W), and a
    score may have a first axis of seeds before it. The first is compared with each other.

    Args:
        probabilities: The scores that are chances of being wrong, whose calibration is judged too.
        by: A label for each row, or the name of a column of `x`: each figure is given for each.
        x: The rows' inputs, as a data frame or (N, C). Without `by`, its columns are searched.
        mask: True for the rows, or the entries, that count.
    """
    return of_decision(wrong, scores, probabilities, by, x, mask, None)


def of_decision(
    wrong: ArrayLike,
    scores: Mapping[str, ArrayLike],
    probabilities: Collection[str],
    by: Any,
    x: Any,
    mask: ArrayLike | None,
    decision: Decision | None,
) -> Report:
    """`classification`, with what came of any `decision`."""
    alignment.check(wrong=wrong, scores=scores, x=x, by=by, mask=mask)
    wrong = inputs.binary("wrong", wrong)
    entries = Entries.where(mask, wrong.shape)
    methods = _checked(wrong, scores, probabilities, entries)
    wrong = entries.of(wrong)
    if not np.ptp(wrong):
        warn(
            f"The model is {'wrong' if wrong.any() else 'right'} on every held-out row, so how "
            "well a score finds its errors cannot be judged. Use more rows."
        )
    extra = {}
    if decision is not None:
        extra["predicted class"] = np.array([*decision.names, "none"])[
            entries.of(decision.predicted)
        ]
    study = Study(entries, next(iter(methods.values()))[0], by, x, extra)
    title = f"{study.size}, {int(wrong.sum()):,} wrong ({wrong.mean():.1%})"
    tables, lines, verdicts = study.compare(_FIGURES, methods, title)
    named, hardest, findings = _searched(study, wrong, methods)
    outcomes, drawn = _outcomes(study, wrong, decision)
    lines += [line for block in outcomes for line in block.lines]
    if decision is not None and decision.accepted is not None:
        findings.insert(0, _in_words(outcomes[0].lines[0]))
    if decision is not None or study.by is not None:
        tables += outcomes[decision is None :]
    panels = [*drawn, *_panels(wrong, methods)]
    return Report(named, hardest, (*findings, *verdicts), tables, lines, panels)


def _checked(
    wrong: np.ndarray, scores: Any, probabilities: Collection[str], entries: Entries
) -> Methods:
    inputs.methods("scores", scores)
    chances = [probabilities] if isinstance(probabilities, str) else list(probabilities)
    for name in chances:
        checks.choice("Each of probabilities", name, scores)
    counted = entries.of(wrong)

    def arrays(name: str, score: Any) -> Arrays:
        found = {"score": inputs.real(f"scores[{name!r}]", score, wrong)}
        if name in chances:
            found["chance"] = inputs.probability(f"scores[{name!r}]", score, wrong)
        return {"wrong": counted} | {key: entries.of(value) for key, value in found.items()}

    return {
        name: [arrays(name, seed) for seed in seeds.each(score, wrong)]
        for name, score in scores.items()
    }


def _searched(
    study: Study, wrong: np.ndarray, methods: Methods
) -> tuple[tuple[Segment, ...], Segment | None, list[str]]:
    """Where the first probability is too low, where errors are commonest, and both in words."""
    model, named, findings = [{"wrong": wrong}], [], []
    if stating := [name for name, each in methods.items() if "chance" in each[0]]:
        claimed = np.mean([seed["chance"] for seed in methods[stating[0]]], axis=0)

        def of_claim(found: Segment, inside: np.ndarray) -> str:
            said = f"{stating[0]} says {claimed[inside].mean():.1%}"
            return f"{found.here.value:.1%} are wrong, though {said}"

        named = list(study.search(Trials(wrong, claimed), _WRONG, model, of_claim))
        findings = [words for _, words in named]
        findings = findings or study.nothing_found(f"is wrong more often than {stating[0]} says")

    def of_errors(found: Segment, _: np.ndarray) -> str:
        here, elsewhere = found.here.value, found.elsewhere.value
        return f"errors are commonest: {here:.1%}, against {elsewhere:.1%} elsewhere"

    hardest = list(study.search(Trials(wrong), _WRONG, model, of_errors, most=1))
    findings += [words for _, words in hardest]
    return tuple(found for found, _ in named), hardest[0][0] if hardest else None, findings


def _outcomes(
    study: Study, wrong: np.ndarray, decision: Decision | None
) -> tuple[list[Block], list[drawing.Panel]]:
    """The model's own figures: for all rows and each class, and then for any segments."""
    arrays = {"wrong": wrong} | ({} if decision is None else _decided(study, wrong, decision))
    figures = [Figure(k, (k,), scale="positive" if k == "set size" else "share") for k in arrays]
    model, drawn = {MODEL: [arrays]}, "missed" if "missed" in arrays else "wrong"
    lines, panels = blocks.lines(figures, model, study.everything), list[drawing.Panel]()
    if decision is not None:
        true = study.entries.of(decision.true)
        counts = np.bincount(true[true >= 0], minlength=len(decision.names))
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
        for number in sorted({*commonest, *decision.bounded} & set(np.flatnonzero(counts))):
            name = f"class {decision.names[number]}"
            lines += blocks.lines(figures, model, study.rows(true == number), name)
        panels.append(partial(drawing.by_segment, lines, drawn, "by true class", None))
    labels, note = {"segment": "true class", "rows": "rows"}, decision.note if decision else ""
    tables = [Block("The decision", lines, labels, note)]
    shown = {line.segment for line in lines}  # The segments may be those very classes.
    parts = [line for line in study.by_segment(figures, model) if line.segment not in shown]
    if study.by is not None and parts:
        by = f"by {study.by.name}"
        title = f"{'The decision' if decision else 'Errors'} {by}"
        tables.append(Block(title, parts, labels | {"segment": study.by.name}))
        panels.append(partial(drawing.by_segment, parts, drawn, by, None))
    return tables, panels


def _decided(study: Study, wrong: np.ndarray, decision: Decision) -> dict[str, np.ndarray]:
    found = {}
    if decision.accepted is not None:
        accepted = study.entries.of(decision.accepted)
        found["accepted"] = accepted.astype(float)
        found["wrong if accepted"] = np.where(accepted, wrong, np.nan)
        found["missed"] = accepted * wrong
    if decision.set_size is not None and decision.set_covers is not None:
        found["set size"] = study.entries.of(decision.set_size).astype(float)
        found["set coverage"] = study.entries.of(decision.set_covers).astype(float)
    return found


def _in_words(overall: Line) -> str:
    accepted, wrong = overall.figures["accepted"], overall.figures["wrong if accepted"]
    if not (accepted and wrong):
        return "The rule accepts none of these rows."
    return f"The rule accepts {accepted.value:.1%}, of which {wrong.value:.1%} are wrong."


def _panels(wrong: np.ndarray, methods: Methods) -> list[drawing.Panel]:
    scores = {name: drawing.stacked(each, "score") for name, each in methods.items()}
    chances = {k: drawing.stacked(v, "chance") for k, v in methods.items() if "chance" in v[0]}
    # Probabilities go first, so that a method has the same colour in both panels.
    panels: list[drawing.Panel] = [partial(plots.risk_coverage, wrong, chances | scores)]
    if chances:
        reliability = partial(plots.reliability, wrong, chances)
        panels.append(partial(drawing.labelled, reliability, xlabel="stated chance of being wrong"))
    return panels
