"""The stored name of every array and setting in the formats `cupid` and `cupid-export`.

Arrays are given as a twin of their pytree that has a name at each leaf.
"""

from typing import Any

import jax

from cupid_jax import outputs
from cupid_jax.answers import clues
from cupid_jax.answers.calibration import Calibration, Mistakes
from cupid_jax.answers.deciding.choices import Choices, Decisions
from cupid_jax.answers.deciding.rule import Rule
from cupid_jax.answers.intervals.scale import Plane, Scale, Terms, Units, Usual, Weights
from cupid_jax.answers.intervals.widths import Widths
from cupid_jax.answers.measuring import Measures
from cupid_jax.answers.risk.formula import Risk, Unseen
from cupid_jax.answers.signals import Watch
from cupid_jax.novelty.bank import Bank, Plainness
from cupid_jax.novelty.opinions import LAYERS, Opinion
from cupid_jax.novelty.spaces import Space
from cupid_jax.novelty.views import Pooling
from cupid_jax.outputs.layout import Layout
from cupid_jax.outputs.protocol import Output
from cupid_jax.pure.scales import Scales
from cupid_jax.storage.fingerprint import Fingerprint
from cupid_jax.training.schedule import History
from uq_jax.conformal import Scores
from uq_jax.monitoring import reference
from uq_jax.storage.formats import by_name, from_names

SCALES = Scales(
    centre="scales/centre",
    spread="scales/spread",
    output="scales/output",
    error="scales/error",
    temperature="scales/temperature",
    floor="scales/floor",
)
HISTORY = History(
    steps="history/steps", epistemic="history/epistemic", aleatoric="history/aleatoric"
)
FINGERPRINT = Fingerprint(
    activation="fingerprint/activation", output="fingerprint/output", weights="fingerprint/weights"
)
_DECISIONS = Decisions(
    risk="calibration/decisions/risk",
    choices=Choices(
        predicted="calibration/decisions/predicted",
        rivals="calibration/decisions/rivals",
        log_chances="calibration/decisions/log_chances",
    ),
    true="calibration/decisions/true",
    row="calibration/decisions/row",
    vouches="calibration/decisions/vouches",
)


def probe(inputs: int) -> list[str]:
    """The names of a probe for a model with so many arrays of input."""
    return [f"probe/{index}" for index in range(inputs)]


def bank(views: int, opinions: int) -> Bank:
    """The names of a bank with so many `views` and second `opinions`."""
    spaces = tuple(
        Space(
            centre=f"bank/spaces/{view}/centre",
            scale=f"bank/spaces/{view}/scale",
            axes=f"bank/spaces/{view}/axes",
            variances=f"bank/spaces/{view}/variances",
            points=f"bank/spaces/{view}/points",
            keys=f"bank/spaces/{view}/keys",
            floor=f"bank/spaces/{view}/floor",
        )
        for view in range(views)
    )
    named = tuple(
        Opinion(
            scale=f"bank/opinions/{each}/scale",
            kernels=tuple(f"bank/opinions/{each}/kernels/{layer}" for layer in range(LAYERS)),
            biases=tuple(f"bank/opinions/{each}/biases/{layer}" for layer in range(LAYERS)),
        )
        for each in range(opinions)
    )
    return Bank(
        spaces,
        labels="bank/labels",
        centre="bank/centre",
        spread="bank/spread",
        plainness=Plainness(weights="bank/plainness/weights", offset="bank/plainness/offset"),
        opinions=named,
    )


def of_calibration(calibration: Calibration | None) -> dict[str, Any]:
    """As settings: the strata's names, or None with no calibration; and which parts it has."""
    scores = None if calibration is None else calibration.scores
    shares = scores is not None and scores.shares is not None
    mistakes = None if calibration is None else calibration.mistakes
    watch = None if calibration is None else calibration.watch
    widths = None if calibration is None else calibration.widths
    return {
        "strata": None if scores is None else scores.names,
        "shares": shares,
        "decisions": mistakes is not None and mistakes.decisions is not None,
        "signals": reference.settings(None if watch is None else watch.reference),
        "rule": _of_rule(None if calibration is None else calibration.rule),
        "vouching_strata": None if widths is None else widths.scores.names,
    }


def calibration(settings: dict[str, Any], layout: Layout) -> Calibration | None:
    """The names of the calibration of a save with these `settings`."""
    if settings["strata"] is None:
        return None
    scores = Scores(
        values="calibration/scores/values",
        codes="calibration/scores/codes",
        names=tuple(settings["strata"]),
        block="calibration/scores/block",
        shares="calibration/scores/shares" if settings["shares"] else None,
    )
    mistakes = Mistakes(
        classes="calibration/classes",
        blocks="calibration/class_blocks",
        risk=Risk(
            weights="calibration/risk/weights",
            knee="calibration/risk/knee",
            slope="calibration/risk/slope",
            offset="calibration/risk/offset",
            unseen=Unseen(
                most="calibration/risk/unseen/most",
                slope="calibration/risk/unseen/slope",
                offset="calibration/risk/unseen/offset",
            ),
            familiar="calibration/risk/familiar",
            factor="calibration/risk/factor",
        ),
        risks="calibration/risks",
        wrong="calibration/wrong",
        rows="calibration/rows",
        decisions=_DECISIONS if settings["decisions"] else None,
    )
    return Calibration(
        novelties="calibration/novelties",
        scores=scores,
        mistakes=mistakes if "risk" in layout.kind.offers else None,
        watch=_watch(settings.get("signals")),
        rule=_to_rule(settings.get("rule")),
        widths=_widths(settings.get("vouching_strata")),
    )


def _widths(strata: list[str | None] | None) -> Widths | None:
    if strata is None:
        return None

    def usual(name: str) -> Usual:
        return Usual(f"widths/units/{name}/centre", f"widths/units/{name}/spread")

    units = Units(
        least_deviation="widths/units/least_deviation",
        least_epistemic="widths/units/least_epistemic",
        scores=Terms(
            aleatoric=usual("aleatoric"),
            epistemic=usual("epistemic"),
            novelty=usual("novelty"),
            prediction=usual("prediction"),
        ),
        columns=usual("columns"),
    )
    weights = Weights(
        offset="widths/weights/offset",
        scores="widths/weights/scores",
        columns="widths/weights/columns",
    )
    plane = Plane(
        low="widths/plane/low",
        high="widths/plane/high",
        offset="widths/plane/offset",
        slopes="widths/plane/slopes",
    )
    scores = Scores("widths/scores/values", "widths/scores/codes", tuple(strata))
    return Widths(Scale(units, weights, "widths/gain", plane), scores)


def _of_rule(rule: Rule | None) -> dict[str, Any] | None:
    if rule is None:
        return None
    return {
        "max_error": rule.max_error,
        "confidence": rule.confidence,
        "classes": rule._classes,
        "max_miss": rule._bounds,
        "weights": rule._weights,
        "limit": rule._limit,
        "mark": rule._mark,
    }


def _to_rule(settings: dict[str, Any] | None) -> Rule | None:
    if settings is None:
        return None
    return Rule(
        max_error=settings["max_error"],
        confidence=settings["confidence"],
        _classes=tuple(settings["classes"]),
        _bounds=tuple(settings["max_miss"]),
        _weights=tuple(settings["weights"]),
        _limit=settings["limit"],
        _mark=settings["mark"],
    )


def _watch(signals: dict[str, Any] | None) -> Watch | None:
    names = reference.stored_names(signals)
    return None if names is None else Watch(names, arrays="reference/arrays")


def of_layout(layout: Layout) -> dict[str, Any]:
    """`layout` as settings."""
    return {
        "output": next(name for name, kind in outputs.KINDS.items() if kind == layout.kind),
        "per_position": layout.per_position,
        "channels_first": layout.channels_first,
        "output_channels_first": layout.output_channels_first,
    }


def to_layout(settings: dict[str, Any]) -> Layout:
    """The inverse of `of_layout`."""
    return Layout(
        kind=outputs.KINDS[settings["output"]],
        per_position=settings["per_position"],
        channels_first=settings["channels_first"],
        output_channels_first=settings["output_channels_first"],
    )


def of_pooling(pooling: Pooling) -> dict[str, Any]:
    """`pooling` as settings."""
    return {
        "leaves": pooling.leaves,
        "grids": pooling.grids,
        "masked": pooling.masked,
        "inner": pooling.inner,
        "ratios": pooling.ratios,
        "raw": pooling.raw,
    }


def to_pooling(settings: dict[str, Any]) -> Pooling:
    """The inverse of `of_pooling`."""
    grids = tuple(tuple(grid) for grid in settings["grids"])
    flags = {name: settings[name] for name in ("masked", "inner", "ratios", "raw")}
    return Pooling(tuple(settings["leaves"]), grids, **flags)


_CLUES = clues.Clues(
    label="label",
    odds="odds",
    runner_up="runner_up",
    doubt="doubt",
    by_input="by_input",
    by_all="by_all",
    remote="remote",
    near="near",
    whole="whole",
    edge="edge",
)


def of_measures(measures: Measures) -> dict[str, Any]:
    """`measures` as an exported program returns them. A large vocabulary's logits are pieces."""
    output = jax.tree.leaves(measures.output) if measures.prediction is None else measures.output
    return {
        "prediction": measures.prediction,
        "aleatoric": measures.aleatoric,
        "epistemic": measures.epistemic,
        "novelty": measures.novelty,
        "logits": None if measures.clues is None else output,
        **({} if measures.clues is None else by_name(_CLUES, measures.clues)),
        **({} if measures.cues is None else {"columns": measures.cues}),
    }


def to_measures(results: dict[str, Any], kind: Output) -> Measures:
    """The inverse of `of_measures`."""
    logits, found = results["logits"], None
    if _CLUES.label in results:
        found = from_names(_CLUES, results)
    elif logits is not None and (verdict := kind.verdict(logits)):  # A program of version 1.
        found = clues.alone(verdict, results["doubt"])
    return Measures(
        output=results["prediction"] if logits is None else logits,
        prediction=results["prediction"],
        aleatoric=results["aleatoric"],
        epistemic=results["epistemic"],
        novelty=results["novelty"],
        clues=found,
        cues=results.get("columns"),
    )
