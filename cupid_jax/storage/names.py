"""The stored name of every array and setting in the formats `cupid` and `cupid-export`.

Arrays are given as a twin of their pytree that has a name at each leaf.
"""

from typing import Any

from cupid_jax.answers.calibration import Calibration
from cupid_jax.answers.risk import Risk
from cupid_jax.novelty.bank import Bank, Space
from cupid_jax.novelty.views import Pooling
from cupid_jax.outputs.layout import Layout
from cupid_jax.pure.scales import Scales
from cupid_jax.training.schedule import History
from uq_jax.conformal import Scores


def scales() -> Scales:
    """The names of the plug-in's units."""
    return Scales(
        centre="scales/centre",
        spread="scales/spread",
        output="scales/output",
        error="scales/error",
        temperature="scales/temperature",
        floor="scales/floor",
    )


def history() -> History:
    """The names of the held-out losses."""
    return History(
        steps="history/steps", epistemic="history/epistemic", aleatoric="history/aleatoric"
    )


def bank(views: int) -> Bank:
    """The names of a bank with so many `views`."""
    spaces = tuple(
        Space(
            centre=f"bank/spaces/{view}/centre",
            scale=f"bank/spaces/{view}/scale",
            axes=f"bank/spaces/{view}/axes",
            variances=f"bank/spaces/{view}/variances",
            points=f"bank/spaces/{view}/points",
            floor=f"bank/spaces/{view}/floor",
        )
        for view in range(views)
    )
    return Bank(
        spaces, labels="bank/labels", centre="bank/centre", spread="bank/spread", low="bank/low"
    )


def calibration(strata: Any, layout: Layout) -> dict[str, Any] | None:
    """The names of a calibration. `strata` are its strata's, or None if there is no calibration."""
    if strata is None:
        return None
    scores = Scores(
        values="calibration/scores/values", codes="calibration/scores/codes", names=tuple(strata)
    )
    if not layout.classification:
        return Calibration(novelties="calibration/novelties", scores=scores).arrays()
    return Calibration(
        novelties="calibration/novelties",
        scores=scores,
        classes="calibration/classes",
        risk=Risk(
            weights="calibration/risk/weights",
            slope="calibration/risk/slope",
            offset="calibration/risk/offset",
        ),
        risks="calibration/risks",
        wrong="calibration/wrong",
    ).arrays()


def of_layout(layout: Layout) -> dict[str, Any]:
    """`layout` as settings."""
    return {
        "classification": layout.classification,
        "per_position": layout.per_position,
        "channels_first": layout.channels_first,
        "output_channels_first": layout.output_channels_first,
    }


def to_layout(settings: dict[str, Any]) -> Layout:
    """The inverse of `of_layout`."""
    return Layout(
        classification=settings["classification"],
        per_position=settings["per_position"],
        channels_first=settings["channels_first"],
        output_channels_first=settings["output_channels_first"],
    )


def of_pooling(pooling: Pooling) -> dict[str, Any]:
    """`pooling` as settings."""
    return {"leaves": pooling.leaves, "grids": pooling.grids, "masked": pooling.masked}


def to_pooling(settings: dict[str, Any]) -> Pooling:
    """The inverse of `of_pooling`."""
    grids = tuple(tuple(grid) for grid in settings["grids"])
    return Pooling(leaves=tuple(settings["leaves"]), grids=grids, masked=settings["masked"])
