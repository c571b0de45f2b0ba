"""Where to expect a target: a log-linear model of held-out errors, and what changes off the data.

The functions take NumPy arrays or traced ones, of N rows with C columns and D outputs.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# The log-linear model knows only the range of the calibration rows, so what it reads is squashed to
# within so many deviations. A column's effect levels off sooner, as that of a step does.
_SCORE_REACH, _COLUMN_REACH = 3, 1.5
# The rest were found on withheld slabs. There the error is about this share of `epistemic`; and
# this share of the predictions' spread for each deviation of novelty between these two.
_OF_EPISTEMIC, _OF_SPREAD, _NOVEL, _MOST_NOVEL = 0.55, 0.12, 1, 10
# The target lies about this share of the way from the prediction to the `Plane`, once a column is
# about so many deviations beyond its range.
_LEAN, _BEYOND = 0.5, 0.25


class Evidence(NamedTuple):
    """What is known of N rows: three arrays (N, D), `novelty` (N,) and `columns` (N, C)."""

    prediction: Any
    aleatoric: Any
    epistemic: Any
    novelty: Any
    columns: Any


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
        columns: (C,).
    """

    least_deviation: Any
    least_epistemic: Any
    scores: Terms
    columns: Usual


class Weights(NamedTuple):
    """Of the log error: an `offset` (D,), and (4, D) and (C, D) for the `Features`."""

    offset: Any
    scores: Any
    columns: Any


class Features(NamedTuple):
    """What the weights multiply: (N, 4, D) and (N, C)."""

    scores: Any
    columns: Any


class Plane(NamedTuple):
    """A linear fit to the model's predictions, which stays level beyond each column's range.

    A network carries its last slope on for ever, and most real targets level off.

    Attributes:
        low, high: (C,) that range, in standardised columns.
        offset, slopes: (D,) and (C, D).
    """

    low: Any
    high: Any
    offset: Any
    slopes: Any


class Scale(NamedTuple):
    """All that was taught. `gain` is the (D,) share of the doubt that counts."""

    units: Units
    weights: Weights
    gain: Any
    plane: Plane


class Expected(NamedTuple):
    """(N, D) each: the target lies about `error` from the prediction plus `shift`, on average."""

    shift: Any
    error: Any


def expected(scale: Scale, evidence: Evidence) -> Expected:
    """The shift is 0 for a row within the range of each column, and never exceeds the error."""
    familiar = familiar_error(scale.weights, features(scale.units, evidence))
    xp, plane = _xp(familiar), scale.plane
    error = xp.hypot(familiar, scale.gain[None] * doubt(scale.units, evidence))

    columns = scale.units.columns.standardised(evidence.columns)
    within = xp.clip(columns, plane.low[None], plane.high[None])
    beyond = xp.tanh(abs(columns - within).max(axis=1, keepdims=True) / _BEYOND)
    level = plane.offset[None] + _product(within, plane.slopes)
    return Expected(xp.clip(_LEAN * beyond * (level - evidence.prediction), -error, error), error)


def familiar_error(weights: Weights, found: Features) -> Any:
    """(N, D) the log-linear model."""
    of_scores = (found.scores * weights.scores[None]).sum(axis=1)
    logarithm = weights.offset[None] + of_scores + _product(found.columns, weights.columns)
    return _xp(logarithm).exp(logarithm)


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
        columns=_squashed(units.columns.standardised(evidence.columns), _COLUMN_REACH),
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


def _product(rows: Any, matrix: Any) -> Any:
    """In full precision, which is no GPU's default: a row must score as its like did before."""
    if _xp(rows, matrix) is np:
        return rows @ matrix
    return jnp.matmul(rows, matrix, precision="highest")


def _squashed(values: Any, reach: float) -> Any:
    return reach * _xp(values).tanh(values / reach)


def _xp(*arrays: Any) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np
