"""What `risk` goes by at each position: the model's own verdict, and what lies around it."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from cupid_jax import masks
from cupid_jax.novelty.bank import Judgement
from cupid_jax.outputs.protocol import Shape, Verdict

_STEPS = -2, -1, 1, 2  # A position's neighbours lie so far off along each axis.
_SLIGHT = 0.01  # Chances of error below this, around a position, count as about the same.


class Clues(NamedTuple):
    """Each has the scores' shape, or only its leading axes. The last three are 0 for a lone score.

    Attributes:
        label, odds, runner_up: The `Verdict`.
        doubt: The bank's, about that label.
        by_input, by_all: The second opinions' log odds against it, or 0 where there are none.
        remote: The median distance over the views; 0 for a row with many scores.
        near, whole: How unsure the model is at the neighbours, and on average over the example.
        edge: The share of the neighbours that get another label.
    """

    label: Any
    odds: Any
    runner_up: Any
    doubt: Any
    by_input: Any
    by_all: Any
    remote: Any
    near: Any
    whole: Any
    edge: Any


def alone(verdict: Verdict, doubt: Any) -> Clues:
    """With no second opinion, and nothing known of other positions."""
    nothing = doubt.__array_namespace__().zeros_like(doubt)
    return Clues(*verdict, doubt, *[nothing] * 6)


def with_bank(clues: Clues, judged: Judgement) -> Clues:
    """For rows of one class each."""
    by_input, by_all = judged.against.T
    return clues._replace(
        doubt=judged.doubt, by_input=by_input, by_all=by_all, remote=judged.remote
    )


def of(verdict: Verdict, positions: Shape, tokens: jax.Array | None) -> Clues:
    """For scores with these axes of `positions`. `tokens` is false for padding, if there is any."""
    shape = verdict.odds.shape
    clues = alone(verdict, jnp.zeros(shape[:1], jnp.float32))
    if len(shape) == 1:
        return clues
    chance = jax.nn.sigmoid(verdict.odds)
    real = jnp.ones(shape, bool) if tokens is None else masks.spread(tokens, shape)
    clues = clues._replace(whole=_unsure(masks.mean(chance, real, tuple(range(1, len(shape))))))
    if not positions:
        return clues
    count = near = edge = jnp.zeros(shape)
    for axis, step in itertools.product(positions, _STEPS):
        there = _shifted(real, axis, step)
        count += there
        near += jnp.where(there, _shifted(chance, axis, step), 0)
        edge += there & (_shifted(verdict.label, axis, step) != verdict.label)
    count = jnp.maximum(count, 1)
    return clues._replace(near=_unsure(near / count), edge=edge / count)


def _unsure(chance: jax.Array) -> jax.Array:
    return jnp.log1p(chance / _SLIGHT)


def _shifted(array: jax.Array, axis: int, step: int) -> jax.Array:
    """`array` moved along an axis, with zeros coming in."""
    padding = [(step, -step, 0) if each == axis else (0, 0, 0) for each in range(array.ndim)]
    return jax.lax.pad(array, jnp.zeros((), array.dtype), padding)
