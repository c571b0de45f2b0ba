"""The size of the error to expect: a log-linear model of held-out errors, widened by doubt.

The functions take NumPy arrays or traced ones. N is the number of rows, and D that of outputs.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.answers.intervals.cues import Cues

# The log-linear model knows only the range of the calibration rows, so what it reads is squashed to
# within so many deviations. A column's effect levels off sooner, as that of a step does.
_SCORE_REACH, _COLUMN_REACH = 3, 1.5
# Off the data, the error is about this share of `epistemic`; and this share of the predictions'
# spread for each deviation of novelty between these two. All were found on withheld slabs.
_OF_EPISTEMIC, _OF_SPREAD, _NOVEL, _MOST_NOVEL = 0.55, 0.12, 1, 10


class Evidence(NamedTuple):
    """What is known of N rows: three arrays (N, D), `novelty` (N,) and their `cues`."""

    prediction: Any
    aleatoric: Any
    epistemic: Any
    novelty: Any
    cues: Cues


class Usual(NamedTuple):
    """The `centre` and `spread` of something among the rows that taught."""

    centre: Any
    spread: Any

    def standardised(self, values: Any) -> Any:
        return (values - self.centre[None]) / self.spread[None]


class Terms(NamedTuple):
    """Something for each of the four scores that the model reads."""

    aleatoric: Any
    epistemic: Any
    novelty: Any
    prediction: Any


class Units(NamedTuple):
    """How to put `Evidence` in like units.

    Attributes:
        least_deviation, least_epistemic: (D,) added before a logarithm is taken.
        scores: A `Usual` (D,) for each.
        channels, columns: Of the cues.
    """

    least_deviation: Any
    least_epistemic: Any
    scores: Terms
    channels: Usual
    columns: Usual


class Weights(NamedTuple):
    """Of the log error: an `offset` (D,), and (4, D), (K, D) and (C, D) for the `Features`."""

    offset: Any
    scores: Any
    channels: Any
    columns: Any


class Features(NamedTuple):
    """What the weights multiply: (N, 4, D), (N, K) and (N, C)."""

    scores: Any
    channels: Any
    columns: Any


class Scale(NamedTuple):
    """The model, with the (D,) share of the doubt that is added to it."""

    units: Units
    weights: Weights
    gain: Any


def expected_error(scale: Scale, evidence: Evidence) -> Any:
    """(N, D) about the mean absolute error, on familiar rows and on novel ones."""
    familiar = familiar_error(scale.weights, features(scale.units, evidence))
    return _xp(familiar).hypot(familiar, scale.gain[None] * doubt(scale.units, evidence))


def familiar_error(weights: Weights, found: Features) -> Any:
    """(N, D) the log-linear model."""
    of_scores = (found.scores * weights.scores[None]).sum(axis=1)
    xp = _xp(of_scores)
    # A row must get the score that its like got in `calibrate`, which a GPU's default would round.
    exact = {} if xp is np else {"precision": "highest"}
    of_cues = xp.matmul(found.channels, weights.channels, **exact)
    of_cues += xp.matmul(found.columns, weights.columns, **exact)
    return xp.exp(weights.offset[None] + of_scores + of_cues)


def doubt(units: Units, evidence: Evidence) -> Any:
    """(N, D) the error that a lack of data may add. It grows without bound, as `epistemic` does."""
    novelty = units.scores.novelty.standardised(evidence.novelty[:, None])
    by_novelty = (novelty.clip(_NOVEL, _MOST_NOVEL) - _NOVEL) * units.scores.prediction.spread[None]
    return _xp(novelty).hypot(_OF_EPISTEMIC * evidence.epistemic, _OF_SPREAD * by_novelty)


def features(units: Units, evidence: Evidence) -> Features:
    """`evidence`, standardised and bounded."""
    read = scores(evidence, units.least_deviation, units.least_epistemic)
    each = [usual.standardised(values) for usual, values in zip(units.scores, read, strict=True)]
    return Features(
        scores=_squashed(_xp(*each).stack(each, axis=1), _SCORE_REACH),
        channels=units.channels.standardised(evidence.cues.channels),
        columns=_squashed(units.columns.standardised(evidence.cues.columns), _COLUMN_REACH),
    )


def scores(evidence: Evidence, least_deviation: Any, least_epistemic: Any) -> Terms:
    """(N, D) each, before they are standardised."""
    xp = _xp(evidence.aleatoric, least_deviation)
    return Terms(
        aleatoric=xp.log(xp.hypot(xp.sqrt(evidence.aleatoric), least_deviation[None])),
        epistemic=xp.log(evidence.epistemic + least_epistemic[None]),
        novelty=xp.broadcast_to(evidence.novelty[:, None], evidence.prediction.shape),
        prediction=evidence.prediction,
    )


def _squashed(values: Any, reach: float) -> Any:
    return reach * _xp(values).tanh(values / reach)


def _xp(*arrays: Any) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np
