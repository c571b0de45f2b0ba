"""The chance that a predicted class is wrong, from the logits, the plug-in and the bank.

With p a logistic function of the evidence, and q the chance that the example is of a kind that the
model has never seen, the risk is 1 - (1 - p)(1 - q). Clean held-out rows can teach p but not q,
which is therefore a fixed function of the novelty.

The functions take NumPy arrays in `predict`, and traced ones in `apply`.
"""

from typing import Any, NamedTuple

import numpy as np

from cupid_jax import masks
from cupid_jax.answers.clues import Clues
from cupid_jax.novelty.units import usual


class Evidence(NamedTuple):
    """The terms of p's logit, in the order of their weights. Most are `Clues`; `one` is 1."""

    one: Any
    odds: Any
    doubt: Any
    aleatoric: Any
    runner_up: Any
    near: Any
    edge: Any
    whole: Any
    novelty: Any


class _Prior(NamedTuple):
    """Normal, for a weight of at least `least`. A term `of_row` is the same all over a row."""

    mean: float
    precision: float
    least: float | None
    of_row: bool = False


# With no errors to learn from, risk still follows the model's odds and the neighbours' doubt.
_PRIORS = Evidence(
    one=_Prior(0, 0.1, None),
    odds=_Prior(0.7, 4, 0.01),
    doubt=_Prior(3, 0.25, 0),
    aleatoric=_Prior(0, 16, 0),
    runner_up=_Prior(0, 4, 0),
    near=_Prior(0, 4, None),
    edge=_Prior(0, 1, None),
    whole=_Prior(0, 4, None, of_row=True),
    novelty=_Prior(0, 50, 0, of_row=True),
)
_USUAL_LOG_ODDS = 8  # The prior is for logits of this size. An overconfident model's are larger.
# A forest's unanimous vote is no proof, nor are naive Bayes's odds of 1e50. Past a knee, log odds
# grow only as this multiple of a logarithm. A knee must explain the errors better by so many nats.
_KNEES, _TAIL, _KNEE_COST = (np.inf, 12, 8, 5, 3), 0.5, 2
# Where `_USUAL_ERROR_RATE` of familiar rows are errors, q reaches one half `_REACH` deviations of
# novelty out, and its logit rises by `_SLOPE` with each deviation. An odd image or text still has
# many plain positions, so for those it does so further out.
_SLOPE, _REACH, _REACH_OF_POSITIONS, _USUAL_ERROR_RATE = 2.0, 4.0, 5.0, 0.05
# Between these error rates q keeps in proportion, or it would swamp a very accurate model's p.
_ERROR_RATES = 0.01, 0.1
_LARGEST_LOG_FACTOR = 3  # Two halves of the same rows differ by far less.


class Risk(NamedTuple):
    """What is learned.

    Attributes:
        weights, knee: Of the `Evidence` in p's logit, and of its odds.
        slope, offset: Of the novelty in q's logit.
        factor: Multiplies the odds of the whole risk.
    """

    weights: Any
    knee: Any
    slope: Any
    offset: Any
    factor: Any


def evidence(clues: Clues, aleatoric: Any, novelty: Any) -> Evidence:
    """Each term in the scores' shape."""
    xp = aleatoric.__array_namespace__()
    found = Evidence(
        one=xp.ones_like(novelty),
        odds=clues.odds,
        doubt=clues.doubt,
        aleatoric=xp.log(4 * aleatoric + 1e-30),
        runner_up=clues.runner_up,
        near=clues.near,
        edge=clues.edge,
        whole=clues.whole,
        novelty=novelty,
    )
    return Evidence(*(masks.spread(term, aleatoric.shape) for term in found))


def chance(risk: Risk, evidence: Evidence) -> Any:
    """The risk at each position."""
    xp, terms = evidence.odds.__array_namespace__(), _bent(evidence, risk.knee)
    logit = sum(weight * term for weight, term in zip(risk.weights, terms, strict=True))
    foreign = risk.slope * evidence.novelty + risk.offset
    hazard = xp.logaddexp(0, logit) + xp.logaddexp(0, foreign)
    wrong = -risk.factor * xp.expm1(-hazard)
    return wrong / (wrong + xp.exp(-hazard))


def fit(evidence: Evidence, wrong: np.ndarray, novelties: np.ndarray) -> Risk:
    """The most probable `Risk` for (n,) scores, from rows whose `novelties` are given once each."""
    centre, spread = (float(value) for value in usual(novelties))
    standard = evidence._replace(novelty=(evidence.novelty - centre) / spread)
    in_a_row = max(len(wrong) / len(novelties), 1)
    tried = {knee: _logistic(_bent(standard, knee), wrong, in_a_row) for knee in _KNEES}
    knee = min(tried, key=lambda knee: tried[knee][0] + _KNEE_COST * np.isfinite(knee))
    weights = tried[knee][1]
    per_unit = weights.novelty / spread
    weights = weights._replace(one=weights.one - per_unit * centre, novelty=per_unit)

    error_rate = np.clip(wrong.sum() / max(len(wrong), 1), *_ERROR_RATES)
    reach, slope = _REACH if in_a_row == 1 else _REACH_OF_POSITIONS, _SLOPE / spread
    offset = np.log(error_rate / _USUAL_ERROR_RATE) - _SLOPE * reach - slope * centre
    return Risk(*(np.asarray(value, np.float32) for value in (weights, knee, slope, offset, 1)))


def levelled(risk: Risk, evidence: Evidence, wrong: np.ndarray) -> Risk:
    """`risk` with the `factor` that makes its mean the error rate of these scores.

    That changes the order of no two rows, so rows that vouch for a threshold may help to find it.
    """
    from scipy import optimize

    chances = chance(risk, evidence).astype(float)

    def excess(log_factor: float) -> float:  # A standard normal prior holds it where none err.
        moved = chances * np.exp(log_factor)
        return np.sum(moved / (moved + 1 - chances)) - wrong.sum() + log_factor

    bounds = -_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR
    found = optimize.minimize_scalar(lambda value: excess(value) ** 2, bounds=bounds).x
    return risk._replace(factor=np.asarray(np.exp(found), np.float32))


def _bent(evidence: Evidence, knee: Any) -> Evidence:
    xp = evidence.odds.__array_namespace__()
    beyond = xp.maximum(-evidence.odds - knee, 0)
    return evidence._replace(odds=xp.maximum(evidence.odds, -knee) - _TAIL * xp.log1p(beyond))


def _logistic(evidence: Evidence, wrong: np.ndarray, in_a_row: float) -> tuple[float, Evidence]:
    """The negative log posterior at its least, and the weights there."""
    from scipy import optimize, special

    log_odds = np.median(np.abs(evidence.odds)) if len(wrong) else 0
    units = Evidence(*np.ones(len(evidence)))._replace(odds=max(log_odds / _USUAL_LOG_ODDS, 1))
    terms = np.column_stack(evidence) / units
    mean = np.array([prior.mean for prior in _PRIORS])
    # What a row's positions share is shown once by that row, and not by each of them.
    precision = np.array([p.precision * (in_a_row if p.of_row else 1) for p in _PRIORS])

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logit, pull = terms @ weights, precision * (weights - mean)
        value = np.logaddexp(0, logit).sum() - wrong @ logit + 0.5 * pull @ (weights - mean)
        return value, (special.expit(logit) - wrong) @ terms + pull

    best = optimize.minimize(objective, mean, jac=True, bounds=[(p.least, None) for p in _PRIORS])
    return best.fun, Evidence(*(best.x / units))
