"""Learns the `Risk` from the model's answers to held-out rows and to their spoiled copies."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from cupid_jax.answers.risk.formula import Evidence, Risk, Unseen, bent, chance
from cupid_jax.novelty.units import usual
from uq_jax.rows import batches


class Answers(NamedTuple):
    """(n,) answers of the model: the `evidence` about each, and whether it was `wrong`."""

    evidence: Evidence
    wrong: Any


class _Prior(NamedTuple):
    """Normal, for a weight from `least` to `most`. A term `of_row` is the same all over a row."""

    mean: float
    precision: float
    least: float | None
    of_row: bool = False
    most: float | None = None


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
    novelty=_Prior(0, 16, 0, of_row=True),
    by_input=_Prior(0, 16, 0),
    by_all=_Prior(0, 16, 0),
    remote=_Prior(0, 16, 0, most=0),
)
# Second opinions take weight from the odds, and leave the aleatoric score nothing to add.
_PRIORS_WITH_OPINIONS = _PRIORS._replace(
    one=_Prior(-0.3, 0.25, None),
    odds=_Prior(0.3, 1, 0.01),
    doubt=_Prior(1.5, 0.25, 0),
    aleatoric=_Prior(0, 16, 0, most=0),
    runner_up=_Prior(0, 16, 0),
    novelty=_Prior(0.1, 16, 0, of_row=True),
    by_input=_Prior(0.15, 4, 0),
    by_all=_Prior(0.15, 4, 0),
)
# All the copies weigh as much as the clean rows. But in few columns a fault leaves no trace, and
# its errors would only blur the risk of clean rows. So the copies' weight is the first of these at
# which the clean rows' loss is at most this share, and so many nats, above their best.
_COPY_WEIGHTS, _CLEAN_COST, _CLEAN_NATS = (1, 0.5, 0.25, 0.12, 0.06, 0.03), 0.04, 2
_USUAL_LOG_ODDS = 8  # The prior is for logits of this size. An overconfident model's are larger.
# A forest's unanimous vote is no proof, nor are naive Bayes's odds of 1e50. So the odds get one of
# these knees, if that explains the errors better by so many nats.
_KNEES, _KNEE_COST = (np.inf, 12, 8, 5, 3), 2
# Where `_USUAL_ERROR_RATE` of familiar rows are errors, q reaches one half `_MARGIN` deviations of
# novelty beyond all but `_SURVIVORS` of the copies that were answered rightly, and at least
# `_REACH` deviations out. Its logit rises by `_SLOPE` with each deviation.
_SLOPE, _REACH, _MARGIN, _SURVIVORS, _USUAL_ERROR_RATE = 2.0, 4.0, 1.0, 0.01, 0.05
# Between these error rates q keeps in proportion, or it would swamp a very accurate model's p.
_ERROR_RATES = 0.01, 0.1
# r rises to this share of the error rate, but no higher than this. It is halfway there so many
# deviations out, and its logit has q's slope.
_UNSEEN_SHARE, _MOST_UNSEEN, _UNSEEN_REACH = 0.6, 0.15, 1.75
_FAMILIAR = 5  # Deviations of novelty. Hardly a clean row lies further out.
# Some faults cannot be seen, so what is right for the copies is a little high for clean rows. It
# may stay so much too high, or low.
_MOST_BIAS = 0.01
_LARGEST_LOG_FACTOR = 3  # Two halves of the same rows differ by far less.


def fit(clean: Answers, novelties: np.ndarray, spoiled: Answers | None) -> Risk:
    """The most probable `Risk`. The `novelties` of the `clean` rows are given once each."""
    centre, spread = (float(value) for value in usual(novelties))
    weights, knee = _taught(clean, spoiled, in_a_row=max(len(clean.wrong) / len(novelties), 1))
    reach = _REACH
    if spoiled is not None:
        survived = np.r_[spoiled.evidence.novelty[~spoiled.wrong], centre]
        reach = max((np.quantile(survived, 1 - _SURVIVORS) - centre) / spread + _MARGIN, reach)

    error_rate = np.clip(clean.wrong.sum() / max(len(clean.wrong), 1), *_ERROR_RATES)
    slope, familiar = _SLOPE / spread, centre + _FAMILIAR * spread
    offset = np.log(error_rate / _USUAL_ERROR_RATE) - _SLOPE * reach - slope * centre
    found = Risk(np.array(weights), knee, slope, offset, _unseen(clean), familiar, factor=1)
    return jax.tree.map(lambda value: np.asarray(value, np.float32), found)


def levelled(risk: Risk, taught: Answers, held: Answers) -> Risk:
    """`risk` with the `factor` that brings its mean to the error rate of all the `held` answers.

    That changes the order of no two rows, so rows that vouch for a threshold may help to find it.
    """
    from scipy import optimize

    chances = chance(risk, held.evidence).astype(float)
    bias = np.sum(chance(risk, taught.evidence) - taught.wrong) / max(len(taught.wrong), 1)
    most = min(_MOST_BIAS, held.wrong.mean() / 4)
    errors = held.wrong.sum() + np.clip(bias, -most, most) * len(chances)

    def excess(log_factor: float) -> float:  # A standard normal prior holds it where none err.
        moved = chances * np.exp(log_factor)
        return np.sum(moved / (moved + 1 - chances)) - errors + log_factor

    bounds = -_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR
    found = optimize.minimize_scalar(lambda value: excess(value) ** 2, bounds=bounds).x
    return risk._replace(factor=np.asarray(np.exp(found), np.float32))


def _unseen(clean: Answers) -> Unseen:
    if not clean.evidence.remote.any():
        return Unseen(0, 0, 0)
    centre, spread = usual(clean.evidence.remote)
    most = min(_UNSEEN_SHARE * max(clean.wrong.mean(), _ERROR_RATES[0]), _MOST_UNSEEN)
    return Unseen(most, _SLOPE / spread, -_SLOPE * (_UNSEEN_REACH + centre / spread))


def _taught(clean: Answers, spoiled: Answers | None, in_a_row: float) -> tuple[Evidence, float]:
    """The weights and the knee."""
    both, rows = clean if spoiled is None else batches.join([clean, spoiled]), len(clean.wrong)

    @functools.cache
    def solved(knee: float, weight: float) -> tuple[float, Evidence]:
        counts = np.full(len(both.wrong), weight * rows / max(len(both.wrong) - rows, 1))
        counts[:rows] = 1
        return _logistic(bent(both.evidence, knee), both.wrong, counts, in_a_row)

    knee = min(_KNEES, key=lambda knee: solved(knee, 1)[0] + _KNEE_COST * np.isfinite(knee))

    def clean_loss(weights: Evidence) -> float:
        logit = np.column_stack(bent(clean.evidence, knee)) @ np.array(weights)
        return np.sum(np.logaddexp(0, logit) - clean.wrong * logit)

    most = (1 + _CLEAN_COST) * clean_loss(solved(knee, 0)[1]) + _CLEAN_NATS
    for weight in _COPY_WEIGHTS:
        if clean_loss(weights := solved(knee, weight)[1]) <= most:
            break
    return weights, knee


def _logistic(
    evidence: Evidence, wrong: np.ndarray, counts: np.ndarray, in_a_row: float
) -> tuple[float, Evidence]:
    """The negative log posterior at its least, and the weights there."""
    from scipy import optimize, special

    log_odds = np.median(np.abs(evidence.odds)) if len(wrong) else 0
    units = Evidence(*np.ones(len(evidence)))._replace(odds=max(log_odds / _USUAL_LOG_ODDS, 1))
    terms = np.column_stack(evidence) / units
    priors = _PRIORS_WITH_OPINIONS if evidence.by_input.any() else _PRIORS
    mean = np.array([prior.mean for prior in priors])
    # What a row's positions share is shown once by that row, and not by each of them.
    precision = np.array([p.precision * (in_a_row if p.of_row else 1) for p in priors])

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logit, pull = terms @ weights, precision * (weights - mean)
        value = counts @ (np.logaddexp(0, logit) - wrong * logit) + 0.5 * pull @ (weights - mean)
        return value, counts * (special.expit(logit) - wrong) @ terms + pull

    best = optimize.minimize(objective, mean, jac=True, bounds=[(p.least, p.most) for p in priors])
    return best.fun, Evidence(*(best.x / units))
