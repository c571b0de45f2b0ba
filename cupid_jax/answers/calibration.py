"""What held-out rows teach: conformal scores, usual novelties and the risk."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from cupid_jax.answers import risk
from cupid_jax.answers.risk import Risk
from cupid_jax.rows import checks as inputs
from cupid_jax.rows.checks import Rows
from cupid_jax.rows.sources import Source
from uq_jax.conformal import Scores
from uq_jax.rows import batches

MAX_POSITIONS = 200_000  # Beyond this many, a uniform sample is kept.


class Measures(NamedTuple):
    """All that is computed on the device. `output` is the model's own; `doubt` is the bank's."""

    output: Any
    prediction: Any
    aleatoric: Any
    epistemic: Any
    novelty: Any
    doubt: Any


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    """Host arrays, compared by content. The fields after the second are None for regression.

    It is a static part of pytrees, so that slicing or mapping over a result's rows leaves it whole.

    Attributes:
        novelties: Sorted, of the held-out rows.
        scores: Absolute errors over the aleatoric deviation, or log odds against the true class.
        classes: The true class behind each score.
        risk: Fitted on half of the rows.
        risks, wrong: On the other half, which alone can vouch for a threshold.
    """

    novelties: Any
    scores: Scores
    classes: Any = None
    risk: Risk | None = None
    risks: Any = None
    wrong: Any = None

    def arrays(self) -> dict[str, Any]:
        """The fields, as a pytree."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _content(self) -> tuple[Any, ...]:
        leaves, structure = jax.tree.flatten(self.arrays())
        return structure, *(leaf.tobytes() for leaf in leaves)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calibration) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)


def calibrate(
    source: Source, chunks: Iterable[tuple[Rows, Measures]], strata: np.ndarray | None
) -> Calibration:
    """The calibration from the usable rows of `source`, measured in chunks."""
    shapes, rows = source.shapes, len(source.usable)
    layout, rng = shapes.layout, np.random.default_rng(0)
    size = math.prod(layout.score_shape(shapes.output)[1:])
    kept, novelties, start, apart = [], [], 0, False
    for (_, y, mask), measures in chunks:
        owner = start + np.arange(len(y))
        start += len(y)
        novelties.append(measures.novelty)
        # The columns of a table of targets may have tails of their own; pixels are pooled.
        apart = not (layout.classification or layout.per_position) and y.ndim == 2
        apart = apart and (mask is None or mask.shape != y.shape)
        if apart:
            keep = rng.random(len(y)) < MAX_POSITIONS / rows
        else:
            sampled = rng.random(y.shape) < MAX_POSITIONS / source.positions
            keep = inputs.counted(mask, y.shape) & sampled
        values = {"owner": owner[np.nonzero(keep)[0]]}
        if layout.classification:
            odds = risk.log_odds_against(measures.output[keep])
            evidence = risk.evidence(measures.output, measures.doubt, measures.aleatoric)
            values |= {
                "score": odds[np.arange(len(odds)), y[keep]],
                "class": y[keep],
                "wrong": measures.output[keep].argmax(axis=-1) != y[keep],
                "evidence": evidence[keep],
            }
        else:
            values["score"] = (np.abs(y - measures.output) / np.sqrt(measures.aleatoric))[keep]
        kept.append(values)

    held, novelty = batches.join(kept), np.concatenate(novelties)
    owner = held["owner"]
    scores = Scores.of(held["score"], None if strata is None else strata[owner])
    if not layout.classification:
        return Calibration(np.sort(novelty), scores)
    taught = (rng.permutation(rows) % 2 == 0)[owner]
    # One novelty for a whole image or sequence says little about each of its positions.
    fitted = risk.fit(
        held["evidence"][taught],
        novelty[owner][taught] if size == 1 else None,
        held["wrong"][taught],
    )
    risks = risk.chance(fitted, held["evidence"][~taught], novelty[owner][~taught])
    return Calibration(
        np.sort(novelty), scores, held["class"], fitted, risks, held["wrong"][~taught]
    )
