"""The chance that a predicted class is wrong, from the logits, the plug-in and the bank.

With p a logistic function of the evidence, and q the chance that the example is of a kind that the
model has never seen, the risk is 1 - (1 - p)(1 - q). Clean held-out rows can teach p but not q,
which is therefore a fixed function of the novelty.

The functions take NumPy arrays in `predict`, and traced ones in `apply`.
"""

from typing import Any, NamedTuple

import numpy as np

from cupid_jax.novelty import bank as novelty

# The weights of: 1, the log odds against the class, the neighbours' doubt, the aleatoric score.
_PRIOR_MEAN, _PRIOR_PRECISION = np.array([0, 0.7, 3, 0]), np.array([0.1, 4, 0.25, 16])
# Where 5% of familiar rows are errors, q reaches one half 3.75 deviations of novelty out.
_SLOPE, _REACH = 1.5, 3.75


class Risk(NamedTuple):
    """The (4,) weights of the evidence in p's logit, and the slope and offset of q's."""

    weights: Any
    slope: Any
    offset: Any


def log_odds_against(logits: Any) -> Any:
    """log((1 - p) / p) of every class, which stays exact where p rounds to 0 or 1."""
    xp = logits.__array_namespace__()
    classes = xp.broadcast_to(xp.arange(logits.shape[-1]), logits.shape)
    top = classes == logits.argmax(axis=-1, keepdims=True)
    first, others = logits.max(axis=-1, keepdims=True), xp.where(top, -xp.inf, logits)
    second = others.max(axis=-1, keepdims=True)
    rest = second + xp.log(xp.exp(others - second).sum(axis=-1, keepdims=True))
    shares = xp.exp(others - first)
    but_one = xp.log1p(xp.maximum(shares.sum(axis=-1, keepdims=True) - shares, 0))
    return xp.where(top, rest, first + but_one) - logits


def evidence(logits: Any, doubt: Any, aleatoric: Any) -> Any:
    """(N, ..., 4), what p is a function of."""
    xp = logits.__array_namespace__()
    odds = log_odds_against(logits).min(axis=-1)
    doubt = xp.broadcast_to(doubt.reshape((-1,) + (1,) * (odds.ndim - 1)), odds.shape)
    return xp.stack([xp.ones_like(odds), odds, doubt, xp.log(4 * aleatoric + 1e-30)], axis=-1)


def chance(risk: Risk, evidence: Any, novelty: Any) -> Any:
    """The risk at each position."""
    xp = evidence.__array_namespace__()
    foreign = (risk.slope * novelty + risk.offset).reshape((-1,) + (1,) * (evidence.ndim - 2))
    hazard = xp.logaddexp(0, evidence @ risk.weights) + xp.logaddexp(0, foreign)
    return -xp.expm1(-hazard)


def fit(evidence: np.ndarray, novelties: np.ndarray | None, wrong: np.ndarray) -> Risk:
    """The most probable `Risk` for (n, 4) evidence. Without `novelties`, q is 0."""
    from scipy import optimize, special

    slope, offset = 0.0, -1e4
    if novelties is not None:
        # q keeps in proportion to the error rate, or it would swamp a very accurate model's p.
        centre, spread = novelty.usual(novelties)
        slope = _SLOPE / float(spread)
        offset = np.log(np.clip(wrong.mean(), 0.01, 0.1) / 0.05) - _SLOPE * _REACH - slope * centre
    # The prior is for logits of the usual size, and an overconfident model's are many times that.
    units = np.array([1, max(np.abs(evidence[:, 1]).sum() / max(len(wrong), 1) / 8, 1), 1, 1])
    evidence = evidence / units

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logit, pull = evidence @ weights, _PRIOR_PRECISION * (weights - _PRIOR_MEAN)
        value = np.logaddexp(0, logit).sum() - wrong @ logit + 0.5 * pull @ (weights - _PRIOR_MEAN)
        return value, (special.expit(logit) - wrong) @ evidence + pull

    bounds = [(None, None), (0.01, None), (0, None), (0, None)]
    weights = optimize.minimize(objective, _PRIOR_MEAN, jac=True, bounds=bounds).x
    return Risk(*(np.asarray(v, np.float32) for v in (weights / units, slope, offset)))
