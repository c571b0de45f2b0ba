"""The chance that a predicted class is wrong, on clean inputs and on shifted ones.

An answer can be wrong in three ways, and the risk is 1 - (1 - p)(1 - q)(1 - r).

- p, a logistic function of the evidence, is taught by held-out rows and their spoiled copies.
- q is for foreign inputs. It rises to 1 with the novelty, beyond all that the model survived.
- r is for classes that the model has never seen, which lie a little far out in most views. No row
  can teach it, so it is small: enough to rank such a row behind the sure familiar ones.

The functions take NumPy arrays in `predict`, and traced ones in `apply`.
"""

from typing import Any, NamedTuple

from cupid_jax import masks
from cupid_jax.answers.clues import Clues

_USUAL_NOVELTY = 2  # The soft maximum of a few standard scores. Far from it, p follows a logarithm.
_TAIL = 0.5  # Past the knee, log odds grow only as this multiple of a logarithm.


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
    by_input: Any
    by_all: Any
    remote: Any


class Unseen(NamedTuple):
    """r is `most` times the sigmoid of a line in `Evidence.remote`."""

    most: Any
    slope: Any
    offset: Any


class Risk(NamedTuple):
    """What is learned.

    Attributes:
        weights, knee: Of the `Evidence` in p's logit, and of its odds.
        slope, offset: Of the novelty in q's logit.
        unseen: Of r.
        familiar: The largest novelty at which a deferral rule accepts an answer.
        factor: Multiplies the odds of the whole risk.
    """

    weights: Any
    knee: Any
    slope: Any
    offset: Any
    unseen: Unseen
    familiar: Any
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
        by_input=clues.by_input,
        by_all=clues.by_all,
        remote=clues.remote,
    )
    return Evidence(*(masks.spread(term, aleatoric.shape) for term in found))


def chance(risk: Risk, evidence: Evidence) -> Any:
    """The risk at each position."""
    xp, terms = evidence.odds.__array_namespace__(), bent(evidence, risk.knee)
    logit = sum(weight * term for weight, term in zip(risk.weights, terms, strict=True))
    foreign = risk.slope * evidence.novelty + risk.offset
    remote = risk.unseen.slope * evidence.remote + risk.unseen.offset
    unseen = risk.unseen.most * xp.exp(-xp.logaddexp(0, -remote))
    hazard = xp.logaddexp(0, logit) + xp.logaddexp(0, foreign) - xp.log1p(-unseen)
    wrong = -risk.factor * xp.expm1(-hazard)
    return wrong / (wrong + xp.exp(-hazard))


def cautious(risk: Risk, chances: Any, novelty: Any) -> Any:
    """`chances`, but 1 for rows so novel that no bound from clean rows says anything of them."""
    xp = chances.__array_namespace__()
    return xp.where(masks.spread(novelty, chances.shape) > risk.familiar, 1, chances)


def bent(evidence: Evidence, knee: Any) -> Evidence:
    """The terms as they enter p's logit."""
    xp = evidence.odds.__array_namespace__()
    beyond = xp.maximum(-evidence.odds - knee, 0)
    odds = xp.maximum(evidence.odds, -knee) - _TAIL * xp.log1p(beyond)
    return evidence._replace(odds=odds, novelty=xp.arcsinh(evidence.novelty - _USUAL_NOVELTY))
