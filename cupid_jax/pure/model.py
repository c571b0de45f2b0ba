"""A plug-in between the halves of a frozen model: its forward pass, its loss and its scores."""

import dataclasses
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from cupid_jax import losses
from cupid_jax.outputs.layout import Layout, target_mask, token_mask
from cupid_jax.plugins import adapter
from cupid_jax.pure.scales import Scales
from cupid_jax.splitting import Features, Split

_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Params:
    """A plug-in with all that is needed to run it. Only `weights` has a gradient.

    Attributes:
        weights: The plug-in's parameters, omega.
        buffers: Its other variables, which stay as they were.
        scales: The units in which it works.
        plugin: Its structure: a linen module, or the graph of an NNX module.
        layout: How the activation and the output relate.
        preset: None, or "paper".
        lambda_1, lambda_2: The weights of Eq. 12 and Eq. 16.
    """

    weights: Any
    buffers: Any
    scales: Scales
    plugin: Any = dataclasses.field(metadata=_STATIC)
    layout: Layout = dataclasses.field(metadata=_STATIC)
    preset: str | None = dataclasses.field(metadata=_STATIC)
    lambda_1: float = dataclasses.field(metadata=_STATIC)
    lambda_2: float = dataclasses.field(metadata=_STATIC)

    def replace(self, **changes: Any) -> "Params":
        """A copy with other fields."""
        return dataclasses.replace(self, **changes)


class Frozen(NamedTuple):
    """The backbone's features with the head's output for them, so that neither runs again."""

    features: Features
    output: Any


class Forward(NamedTuple):
    """One pass through the plug-in and the head, with K reconstructions of each of N rows.

    Attributes:
        activation: m, (N, ...).
        reconstruction: m', (N, K, ...).
        output: The frozen model's F_l(m), (N, ...): logits, or its regression output.
        perturbed: F_l(m'), (N, K, ...) (Eq. 5).
        log_variance: s, in the scores' shape and in squared target units.
    """

    activation: jax.Array
    reconstruction: jax.Array
    output: jax.Array
    perturbed: jax.Array
    log_variance: jax.Array


class Info(NamedTuple):
    """The loss of Eq. 16 and its terms, each a mean over the batch."""

    loss: jax.Array
    epistemic: jax.Array
    aleatoric: jax.Array
    deviation: jax.Array
    extra: jax.Array


class Scores(NamedTuple):
    """The frozen model's prediction, with Eq. 9 and Eq. 13."""

    prediction: jax.Array
    aleatoric: jax.Array
    epistemic: jax.Array


def as_features(parts: Split, x: Any) -> Features:
    """`x` if it is what the backbone returns, else the backbone's result for it."""
    return x if isinstance(x, Features) else parts.backbone(x)


def as_frozen(parts: Split, x: Any) -> Frozen:
    """The features and the output for `x`, running only what it does not hold already."""
    features, output = x if isinstance(x, Frozen) else (as_features(parts, x), None)
    return Frozen(features, run_head(parts, features) if output is None else output)


def run_head(parts: Split, features: Features) -> jax.Array:
    """F_l, in at least single precision."""
    output = parts.head(features)
    return output.astype(jnp.promote_types(output.dtype, jnp.float32))


def as_target(layout: Layout, y: Any, output: jax.Array, mask: jax.Array | None) -> jax.Array:
    """`y` in the scores' shape, with something harmless where it is masked."""
    y, shape = jnp.asarray(y), layout.score_shape(output.shape)
    if y.shape == (*shape, 1) or (*y.shape, 1) == shape:
        y = y.reshape(shape)
    chex.assert_shape(y, shape, custom_message="y must have one target for each score")
    if (counted := target_mask(mask, shape)) is None:
        chex.assert_equal_shape_prefix([y, y if mask is None else mask], 1)
        return y
    return jnp.where(losses.spread(counted, shape), y, 0 if layout.classification else output)


def forward(
    params: Params, parts: Split, x: Any, mask: jax.Array | None = None, dtype: Any = None
) -> Forward:
    """Eq. 4 and 5, for inputs or for the backbone's `Features`, with the plug-in in `dtype`."""
    parts = jax.lax.stop_gradient(parts)
    features, output = as_frozen(parts, x)
    layout, scales = params.layout, jax.lax.stop_gradient(params.scales)
    m = (layout.channels_last(features.activation) - scales.centre) / scales.spread
    buffers, tokens = jax.lax.stop_gradient(params.buffers), token_mask(mask, m.shape)
    rebuilt, log_variance = adapter.call(params.plugin, params.weights, buffers, m, tokens, dtype)

    def through_head(one: jax.Array) -> tuple[jax.Array, jax.Array]:
        one = layout.as_activation(one * scales.spread + scales.centre, features.activation.shape)
        return one, run_head(parts, features.replace(activation=one))

    if rebuilt.shape[1] == 1:
        rebuilt, perturbed = (array[:, None] for array in through_head(rebuilt[:, 0]))
    else:
        rebuilt, perturbed = jax.vmap(through_head, in_axes=1, out_axes=1)(rebuilt)
    # Rows that the model never gets wrong would drive the log variance to minus infinity.
    log_variance = 20 * jnp.tanh(layout.as_scores(log_variance, output.shape) / 20)
    log_variance = jnp.log(scales.floor + (1 - scales.floor) * jnp.exp(log_variance))
    log_variance += 2 * jnp.log(scales.error)
    return Forward(features.activation, rebuilt, output, perturbed, log_variance)


def apply(params: Params, parts: Split, x: Any, mask: jax.Array | None = None) -> Scores:
    """The prediction and both scores.

    Args:
        params: From `init(...).params`, trained.
        parts: The frozen model.
        x: A batch of inputs, or `parts.backbone` of it.
        mask: (N, T), true for the tokens that are not padding.
    """
    return scores(params, forward(params, parts, x, mask))


def scores(params: Params, result: Forward) -> Scores:
    """Eq. 9 and Eq. 13, the latter averaged over the reconstructions."""
    output = jnp.broadcast_to(result.output[:, None], result.perturbed.shape)
    aleatoric = jnp.exp(_log_aleatoric(params, result))
    if not params.layout.classification:
        return Scores(result.output, aleatoric, jnp.abs(result.perturbed - output).mean(axis=1))
    temperature = params.scales.temperature
    epistemic = losses.softmax_distance(output / temperature, result.perturbed / temperature)
    return Scores(jax.nn.softmax(result.output), aleatoric, epistemic.mean(axis=1))


def loss(params: Params, parts: Split, x: Any, y: Any, mask: jax.Array | None = None) -> jax.Array:
    """Eq. 16 on a batch. `x` is as for `apply`; `y` holds integer labels, or targets.

    `mask` is true for what counts: rows (N,), positions of `y`, or tokens (N, T).
    """
    return terms(params, forward(params, parts, x, mask), y, mask).loss


def terms(params: Params, result: Forward, y: Any, mask: jax.Array | None) -> Info:
    """Eq. 16 and its terms, from a forward pass."""
    params = params.replace(scales=jax.lax.stop_gradient(params.scales))
    layout, scales = params.layout, params.scales
    y = as_target(layout, y, result.output, mask)
    targets = target_mask(mask, y.shape)

    change = result.perturbed - result.output[:, None]
    if layout.classification and params.preset is None:
        change -= change.mean(axis=-1, keepdims=True)  # A shift of all logits changes nothing.
    inconsistency = losses.mean(jnp.abs(change).mean(axis=1) / scales.output, targets)
    moved = jnp.abs(result.reconstruction - result.activation[:, None]).mean(axis=1)
    moved = layout.channels_last(moved) / scales.spread
    rows = mask if mask is not None and mask.ndim == 1 else token_mask(mask, moved.shape)
    deviation = losses.mean(moved, rows)

    epistemic = losses.epistemic_loss(inconsistency, deviation, params.lambda_1)
    aleatoric = losses.mean(_aleatoric_terms(params, result, y), targets)
    total = losses.total_loss(epistemic, aleatoric, params.lambda_2)
    return Info(total, epistemic, aleatoric, deviation, jnp.zeros(()))


def _log_aleatoric(params: Params, result: Forward) -> jax.Array:
    if params.preset == "paper" or not params.layout.classification:
        return result.log_variance
    # The plug-in learns only the noise that the model's own probabilities do not admit to.
    admitted = losses.label_variance(result.output / params.scales.temperature)
    return jnp.log(admitted + jnp.exp(result.log_variance))


def _aleatoric_terms(params: Params, result: Forward, y: jax.Array) -> jax.Array:
    log_variance, classification = _log_aleatoric(params, result), params.layout.classification
    if params.preset == "paper":
        about = result.perturbed.mean(axis=1)
        squared = losses.brier_error(about, y) if classification else (y - about) ** 2
        return losses.aleatoric_loss(squared, log_variance)
    # Errors are the frozen model's, since its prediction is the one that users get.
    if classification:
        return losses.weighted_aleatoric_loss(losses.brier_error(result.output, y), log_variance)
    error = params.scales.error
    squared = jnp.clip((y - result.output) / error, -1e12, 1e12) ** 2
    return losses.robust_aleatoric_loss(squared, log_variance - 2 * jnp.log(error))
