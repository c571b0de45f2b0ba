"""Tells what a model's output is: probabilities, their logarithms, or any numbers.

A few rows' values cannot tell one logit from one probability. So the input of the last layer is
pushed far in several directions, and the output shows whether it has bounds.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.splitting.halves import Arrays, Halves

Meaning = Literal["shares", "probabilities", "log probabilities", "numbers"]
SLACK = 1e-3  # By which rounding may take a probability past 0 or 1.
_SUM_SLACK = 0.02  # Probabilities in bfloat16 add up to 1 only this closely.
# The push is this many times the activation's size, either way along so many random directions.
_PUSH, _DIRECTIONS = 100, 4


class Form(NamedTuple):
    """What a model's output is like.

    Attributes:
        shape: Of one row's.
        scale: The size of the largest value, by which rounding is judged.
        meaning: "shares" are probabilities that add up to 1 along the last axis.
    """

    shape: tuple[int, ...]
    scale: float
    meaning: Meaning


def are_shares(output: Any) -> Any:
    """Whether each row of `output` is two or more shares of 1, along its last axis."""
    sums, several = output.astype(np.float32).sum(axis=-1), output.ndim > 1 and output.shape[-1] > 1
    return several & (output.min() >= 0) & (abs(sums - 1).max() <= _SUM_SLACK)


def outside(output: np.ndarray) -> np.ndarray:
    """True for the values that are no probability."""
    return (output < -SLACK) | (output > 1 + SLACK)


def meaning(output: np.ndarray, pushed: Callable[[], np.ndarray | None]) -> Meaning:
    """Of an `output` that is not shares. `pushed` gives `reach`, and is called only if it must."""
    if outside(output).any() and (output > SLACK).any():
        return "numbers"
    if (reached := pushed()) is None:
        return "numbers"
    values = np.r_[output.ravel(), reached]
    if not outside(values).any():
        return "probabilities"
    levels_off_at_zero = abs(np.nanmax(values)) <= SLACK
    return "log probabilities" if levels_off_at_zero else "numbers"


def reach(last: Halves, weights: Arrays, x: Any) -> np.ndarray:
    """The extreme outputs, when the activations of rows `x` at the `last` cut go wild."""

    @jax.jit
    def extremes(weights: Arrays, inputs: Arrays, direction: jax.Array) -> jax.Array:
        (m, *carry), _ = last.backbone(weights, inputs, taps=False)
        moved = m + _PUSH * (1 + jnp.abs(m).max()) * direction
        output = last.head(weights, (moved.astype(m.dtype), *carry))
        return jnp.stack([jnp.nanmin(output), jnp.nanmax(output)]).astype(jnp.float32)

    inputs, rng = tuple(jax.tree.leaves(x)), np.random.default_rng(0)
    shape = len(inputs[0]), *last.shapes[0]
    directions = (rng.standard_normal(shape, np.float32) for _ in range(_DIRECTIONS))
    with jax.debug_nans(False):
        return np.ravel([extremes(weights, inputs, s * d) for d in directions for s in (1, -1)])
