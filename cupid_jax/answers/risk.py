"""The chance that a predicted class is wrong, from the logits, the plug-in and the bank.

With p a logistic function of the evidence, and q the chance that the example is of a kind that the
model has never seen, the risk is 1 - (1 - p)(1 - q). Clean held-out rows can teach p but not q,
which is therefore a fixed function of the novelty.

The functions take NumPy arrays in `predict`, and traced ones in `apply`.
"""

from typing import Any, NamedTuple

import numpy as np

from cupid_jax import masks
from cupid_jax.novelty.units import usual
from cupid_jax.outputs.classes import log_odds_against

# A normal prior and bounds for the weights of: 1, the log odds against the class, the neighbours'
# doubt and the aleatoric score. With no errors to learn from, risk still follows the first two.
_PRIOR_MEAN, _PRIOR_PRECISION = np.array([0, 0.7, 3, 0]), np.array([0.1, 4, 0.25, 16])
_BOUNDS = [(None, None), (0.01, None), (0, None), (0, None)]
_USUAL_LOG_ODDS = 8  # The prior is for logits of this size. An overconfident model's are larger.
# Where `_USUAL_ERROR_RATE` of familiar rows are errors, q reaches one half `_REACH` deviations of
# novelty out, and its logit rises by `_SLOPE` with each deviation.
_SLOPE, _REACH, _USUAL_ERROR_RATE = 1.5, 3.75, 0.05
# Between these error rates q keeps in proportion, or it would swamp a very accurate model's p.
_ERROR_RATES = 0.01, 0.1
_NEVER = -1e4  # A logit of q that makes it 0.


class Risk(NamedTuple):
    """The (4,) weights of the evidence in p's logit, and the slope and offset of q's."""

    weights: Any
    slope: Any
    offset: Any


def evidence(logits: Any, doubt: Any, aleatoric: Any) -> Any:
    """(N, ..., 4), what p is a function of."""
    xp = logits.__array_namespace__()
    odds = log_odds_against(logits).min(axis=-1)
    doubt = masks.spread(doubt, odds.shape)
    return xp.stack([xp.ones_like(odds), odds, doubt, xp.log(4 * aleatoric + 1e-30)], axis=-1)


def chance(risk: Risk, evidence: Any, novelty: Any) -> Any:
    """The risk at each position."""
    xp = evidence.__array_namespace__()
    foreign = masks.spread(risk.slope * novelty + risk.offset, evidence.shape[:-1])
    hazard = xp.logaddexp(0, evidence @ risk.weights) + xp.logaddexp(0, foreign)
    return -xp.expm1(-hazard)


def fit(evidence: np.ndarray, novelties: np.ndarray | None, wrong: np.ndarray) -> Risk:
    """The most probable `Risk` for (n, 4) evidence. Without `novelties`, q is 0."""
    from scipy import optimize, special

    slope, offset = 0.0, _NEVER
    if novelties is not None:
        centre, spread = usual(novelties)
        slope = _SLOPE / float(spread)
        in_proportion = np.log(np.clip(wrong.mean(), *_ERROR_RATES) / _USUAL_ERROR_RATE)
        offset = in_proportion - _SLOPE * _REACH - slope * centre
    log_odds = np.median(np.abs(evidence[:, 1])) if len(wrong) else 0
    units = np.array([1, max(log_odds / _USUAL_LOG_ODDS, 1), 1, 1])
    evidence = evidence / units

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logit, pull = evidence @ weights, _PRIOR_PRECISION * (weights - _PRIOR_MEAN)
        value = np.logaddexp(0, logit).sum() - wrong @ logit + 0.5 * pull @ (weights - _PRIOR_MEAN)
        return value, (special.expit(logit) - wrong) @ evidence + pull

    weights = optimize.minimize(objective, _PRIOR_MEAN, jac=True, bounds=_BOUNDS).x
    return Risk(*(np.asarray(v, np.float32) for v in (weights / units, slope, offset)))
