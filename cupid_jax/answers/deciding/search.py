"""Finds a rule that accepts much, among those whose bounds the calibration rows can vouch for.

A rule accepts an answer whose `cost` is within a limit. The rows that taught the risk choose the
weights in that cost, the limits to try and the first of them. The other rows then test those limits
in rising order, until one fails. A limit passes only if every bound does, so the bounds need not
share the confidence (split fixed-sequence testing, in Learn then Test, Angelopoulos et al. 2021).
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from cupid_jax.answers.deciding import choices
from cupid_jax.answers.deciding.choices import Decisions
from uq_jax import thresholds
from uq_jax.rows import batches

# From a miss that counts as any other error, to one beside which no other error counts.
_WEIGHTS = (0.0, *(2.0**power for power in range(-1, 13)))
_SWEEPS = 2  # Over the named classes, each of whose weights is chosen with the others held.
_LIMITS = 200  # Each accepts another half a percent of the answers.
# The plan counts an answer's error partly by its risk, which varies less by chance than its
# outcome, and partly by its outcome, which shows where the model's probabilities are wrong.
_TRUST_IN_RISK = 0.5
_ROUNDING = 1e-4  # A batch of another size rounds a cost otherwise, and ties must stay together.
_SURE = 1e-12  # A p-value is taken for no nearer to 0 or 1, so that it has a normal score.
_HIGHEST = 0.1 / _SURE  # Of a limit, so that no rule accepts a risk of 1.


class Bounds(NamedTuple):
    """The arguments of `Fitted.deferral`."""

    max_error: float | None
    max_miss: Any
    confidence: float


class _Plan(NamedTuple):
    """Rising `limits` to test, and the share of answers that the test is `expected` to accept."""

    weights: dict[int, float]
    limits: np.ndarray
    expected: float


def cost(risk: Any, chosen: Any, weights: Mapping[int, float]) -> Any:
    """The odds of an error, in which missing a named class counts 1 + its weight times.

    Up to the odds, that is the Lagrangian of the bounds, whose level sets are the best rules. The
    odds keep their order when the risk is levelled, which the vouching rows help to do.
    """
    stakes = 1 + sum(weight * choices.share(chosen, named) for named, weight in weights.items())
    return risk / (1 - risk + _SURE) * stakes


def best(decisions: Decisions, bounds: Bounds) -> tuple[dict[int, float], float | None]:
    """The weights of the named classes, and the largest limit that passes, if any does."""
    guide, judge = (batches.take(decisions, decisions.vouches == side) for side in (False, True))
    weights = dict.fromkeys(bounds.max_miss, 0.0)
    if not (len(guide.risk) and len(judge.risk)):
        return weights, None
    # Positions of one row err together, so the plan takes each row for one answer.
    worth = len(np.unique(judge.row)) / len(guide.row)
    plan = _plan(guide, worth, weights, bounds)
    for named in list(weights) * min(len(weights), _SWEEPS):
        tried = (_plan(guide, worth, plan.weights | {named: w}, bounds) for w in _WEIGHTS)
        plan = max(tried, key=lambda each: each.expected)

    costs, found = cost(judge.risk, judge.choices, plan.weights), None
    for limit in plan.limits:
        if max(_p_values(judge, costs <= limit, bounds)) > 1 - bounds.confidence:
            break
        found = float(limit)
    return plan.weights, found


def _p_values(judge: Decisions, accepted: np.ndarray, bounds: Bounds) -> Iterator[float]:
    """For each bound, of the claim that a rule which accepts these answers breaks it."""
    missed = accepted & (judge.choices.predicted != judge.true)
    if bounds.max_error is not None:
        block = np.bincount(judge.row).max()
        yield thresholds.p_value(missed[accepted], judge.row[accepted], block, bounds.max_error)
    for named, bound in bounds.max_miss.items():
        own = judge.true == named
        block = np.bincount(judge.row[own]).max(initial=1)
        yield thresholds.p_value(missed[own], judge.row[own], block, bound)


def _plan(guide: Decisions, worth: float, weights: dict[int, float], bounds: Bounds) -> _Plan:
    """The test of a cost with these `weights`, if each answer of `guide` stands for `worth`."""
    costs = cost(guide.risk, guide.choices, weights)
    order = np.argsort(costs)
    places = np.linspace(0, len(costs) - 1, _LIMITS).astype(int)
    limits = np.unique(costs[order[places]].clip(max=_HIGHEST)) * (1 + _ROUNDING)
    accepted = np.searchsorted(costs[order], limits, side="right")

    def normal_score(chance: Any, outcome: Any, among: Any, bound: float) -> np.ndarray:
        blend = _TRUST_IN_RISK * chance + (1 - _TRUST_IN_RISK) * outcome
        failures = worth * np.cumsum(blend[order])[accepted - 1]
        p_value = special.betainc(
            np.maximum(worth * among - failures, _SURE), failures + 1, 1 - bound
        )
        return special.ndtri(p_value.clip(_SURE, 1 - _SURE))

    wrong, scores = guide.choices.predicted != guide.true, []
    if bounds.max_error is not None:
        scores.append(normal_score(guide.risk, wrong, accepted, bounds.max_error))
    for named, bound in bounds.max_miss.items():
        own, chance = guide.true == named, guide.risk * choices.share(guide.choices, named)
        scores.append(normal_score(chance, wrong & own, max(own.sum(), 1), bound))
    worst = np.max(scores, axis=0)
    first = int(np.argmin(worst))  # The surest start: one that fails would end the sequence.
    reached = special.ndtr(
        special.ndtri(1 - bounds.confidence) - np.maximum.accumulate(worst[first:])
    )
    gains = np.diff(accepted[first:], prepend=0) / len(costs)
    return _Plan(weights, limits[first:], float(gains @ reached))
