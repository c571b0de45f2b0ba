"""Classification: the output's last axis holds a logit, or a log probability, for each class."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax import losses, masks
from cupid_jax.outputs.protocol import Shape, Units, Verdict
from cupid_jax.splitting import forms
from uq_jax import checks

# Logits are softened until the two leading classes are at most this far apart on average. They are
# never sharpened: Eq. 13 would find a timid model's errors better, but no longer follow the data.
_LARGEST_GAP = 10.0
# The plug-in's variance starts at this share of the mean Brier error, since the model's own
# probabilities explain most of that; and at a little more, for a model that never errs.
_UNEXPLAINED_SHARE, _LEAST_VARIANCE = 0.1, 1e-4
# Models rule a class out with -1e4, -1e9 or minus infinity, which would swamp every scale. A logit
# so far below the largest is read as lying just this gap below the others: as good as impossible.
MASKED_BELOW, MASKED_GAP = 5000, 30
_WILD = 10  # A row's logits count for at most this many typical sizes in a scale.
_TELLING_VALUES = 16  # So many logits seldom all lie between 0 and 1.


@dataclasses.dataclass(frozen=True)
class Classes:
    """One class for each set of logits. `Output` says what each method is for."""

    task = "classification"
    offers = ("risk", "label_set", "threshold", "deferral")

    def score_shape(self, output: Shape) -> Shape:
        return output[:-1]

    def read(self, raw: jax.Array) -> jax.Array:
        masked = raw < raw.max(axis=-1, keepdims=True) - MASKED_BELOW
        lowest = jnp.where(masked, jnp.inf, raw).min(axis=-1, keepdims=True)
        return jnp.where(masked, lowest - MASKED_GAP, raw)

    def check_sample(self, output: np.ndarray, y: np.ndarray) -> None:
        # The softmax of probabilities would be wrong without looking it.
        if output.size >= _TELLING_VALUES and not forms.outside(output).any():
            raise ValueError(
                "The model's outputs all lie between 0 and 1 here, though its last layer can give "
                "any number. To say that they are probabilities, end it in jnp.clip(output, 0, 1). "
                "If they are logits, end it in their softmax or sigmoid."
            )

    def prediction(self, raw: jax.Array) -> jax.Array:
        return jax.nn.softmax(self.read(raw))

    def verdict(self, output: Any) -> Verdict:
        _, _, second, rest = _leaders(output)
        odds, runner_up = rest[..., 0] - output.max(axis=-1), (second - rest)[..., 0]
        return Verdict(output.argmax(axis=-1).astype(np.int32), odds, runner_up)

    def check_targets(
        self, name: str, y: np.ndarray, counted: np.ndarray, output: Shape, offset: int
    ) -> np.ndarray:
        one_hot, classes = y.shape == output, output[-1]
        counted = counted[..., None] if one_hot else counted
        y = y if one_hot else checks.like(name, y, counted.shape)
        y = checks.numeric(name, np.where(counted, y, 0), offset=offset)
        if one_hot:
            bad = counted & (((y != 0) & (y != 1)) | (y.sum(axis=-1, keepdims=True) != 1))
            fault = "is not one-hot. Pass whole class numbers, or use task='multilabel'."
        else:
            bad = (y < 0) | (y >= classes) | (y % 1 != 0)
            fault = (
                f"has the label {y[bad][:1].tolist()}, but {classes} classes need whole "
                f"labels from 0 to {classes - 1}. Renumber them, or leave positions out with mask=."
            )
        if bad.any():
            raise ValueError(f"{name} in row {checks.first_row(bad) + offset} {fault}")
        return (y.argmax(axis=-1) if one_hot else y).astype(np.int32)

    def errors(self, output: np.ndarray, y: np.ndarray) -> np.ndarray:
        return output.argmax(axis=-1) != y

    def scored(self, y: np.ndarray) -> Any:
        return True

    def nonconformity(self, output: np.ndarray, y: np.ndarray, aleatoric: np.ndarray) -> np.ndarray:
        return np.take_along_axis(log_odds_against(output), y[..., None], axis=-1)[..., 0]

    def label_set(self, output: Any, limit: Any) -> Any:
        odds = log_odds_against(output)
        return (odds <= limit) | (odds == odds.min(axis=-1, keepdims=True))

    def classes(self, output: Shape, positions: Shape) -> Shape:
        return output[-1:]

    def class_numbers(self, y: np.ndarray, classes: Shape) -> np.ndarray:
        return y

    def units(self, output: jax.Array, y: jax.Array, counted: jax.Array, axes: Shape) -> Units:
        sizes = jnp.abs(output - output.mean(axis=-1, keepdims=True)).mean(axis=-1)
        leading, _ = jax.lax.top_k(output, 2)
        size, gap = (_tame_mean(a, counted) for a in (sizes, leading[..., 0] - leading[..., 1]))
        brier = masks.mean(losses.brier_error(output, y), counted)
        return Units(
            change=masks.deviation(size**2),
            error=masks.deviation(_UNEXPLAINED_SHARE * brier + _LEAST_VARIANCE),
            temperature=jnp.maximum(gap / _LARGEST_GAP, 1),
            floor=jnp.zeros(()),
        )

    def variance_floor(self, targets: Any) -> Any:
        return 0.0

    def change(self, output: jax.Array, perturbed: jax.Array) -> jax.Array:
        change = perturbed - output
        return change - change.mean(axis=-1, keepdims=True)  # A shift of all logits alters nothing.

    def distance(self, output: jax.Array, perturbed: jax.Array, units: Units) -> jax.Array:
        return losses.softmax_distance(output / units.temperature, perturbed / units.temperature)

    def linear_distance(self, output: jax.Array, change: jax.Array, units: Units) -> jax.Array:
        logits, change = output / units.temperature, change / units.temperature
        # The softmax's own derivative, p (dz - p . dz), about the top class so that it is exact.
        change -= jnp.take_along_axis(change, logits.argmax(axis=-1, keepdims=True), axis=-1)
        p = jnp.exp(losses.log_softmax(logits))
        return jnp.abs(p * (change - (p * change).sum(axis=-1, keepdims=True))).sum(axis=-1)

    def squared_error(self, output: jax.Array, y: jax.Array) -> jax.Array:
        return losses.brier_error(output, y)

    def log_aleatoric(self, output: jax.Array, log_variance: jax.Array, units: Units) -> jax.Array:
        # The plug-in learns only the noise that the model's own probabilities do not admit to.
        admitted = losses.label_variance(output / units.temperature)
        return jnp.log(admitted + jnp.exp(log_variance))

    def aleatoric_loss(
        self, output: jax.Array, y: jax.Array, log_aleatoric: jax.Array, units: Units
    ) -> jax.Array:
        return losses.weighted_aleatoric_loss(losses.brier_error(output, y), log_aleatoric)


def _tame_mean(values: jax.Array, counted: jax.Array) -> jax.Array:
    typical = masks.typical(values, counted, tuple(range(values.ndim)))
    return masks.mean(jnp.minimum(values, _WILD * typical), counted)


def log_odds_against(logits: Any) -> Any:
    """log((1 - p) / p) of every class, which stays exact where p rounds to 0 or 1."""
    xp = logits.__array_namespace__()
    (top, others, _, rest), first = _leaders(logits), logits.max(axis=-1, keepdims=True)
    shares = xp.exp(others - first)
    but_one = xp.log1p(xp.maximum(shares.sum(axis=-1, keepdims=True) - shares, 0))
    return xp.where(top, rest, first + but_one) - logits


def _leaders(logits: Any) -> tuple[Any, Any, Any, Any]:
    """Where the top logit is; the others; and their largest and their log sum, on an axis of 1."""
    xp = logits.__array_namespace__()
    classes = xp.broadcast_to(xp.arange(logits.shape[-1]), logits.shape)
    top = classes == logits.argmax(axis=-1, keepdims=True)
    others = xp.where(top, -xp.inf, logits)
    second = others.max(axis=-1, keepdims=True)
    return top, others, second, second + xp.log(xp.exp(others - second).sum(axis=-1, keepdims=True))
