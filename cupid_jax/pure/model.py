"""A plug-in between the halves of a frozen model: its forward pass, its loss and its scores."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from cupid_jax import losses, masks
from cupid_jax.outputs.layout import Layout
from cupid_jax.outputs.protocol import Output, Shape
from cupid_jax.plugins import adapter
from cupid_jax.pure import presets
from cupid_jax.pure.scales import Scales
from cupid_jax.splitting import Features, Split
from cupid_jax.splitting.parts import head_is_by_token

_STATIC = {"static": True}
# Rows that the model never gets wrong would drive the log variance to minus infinity.
_LOG_VARIANCE_BOUND = 20
TERMS = ("inconsistency", "deviation", "aleatoric")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Params:
    """A plug-in with all that is needed to run it. Only `weights` has a gradient.

    Attributes:
        weights: The plug-in's parameters, omega.
        buffers: Its other variables, such as batch statistics.
        scales: The units in which it works.
        plugin: Its structure: a linen module, or the graph of an NNX module.
        layout: The kind of output, and how it relates to the activation.
        preset: The name of its preset: None, or "paper".
        lambda_1, lambda_2: The weights of Eq. 12 and Eq. 16. They are leaves, so they can be
            mapped over, and other values need no new compilation.
    """

    weights: Any
    buffers: Any
    scales: Scales
    plugin: Any = dataclasses.field(metadata=_STATIC)
    layout: Layout = dataclasses.field(metadata=_STATIC)
    preset: str | None = dataclasses.field(metadata=_STATIC)
    lambda_1: Any
    lambda_2: Any
    _extra_loss: Any = None
    _terms: Any = None

    def replace(self, **changes: Any) -> "Params":
        """A copy with other fields."""
        return dataclasses.replace(self, **changes)


class Frozen(NamedTuple):
    """The backbone's features with the head's raw output for them, so that neither runs again."""

    features: Features
    output: Any


class Forward(NamedTuple):
    """One pass through the plug-in and the head, with K reconstructions of each of N rows.

    Attributes:
        activation: m, (N, ...).
        reconstruction: m', (N, K, ...).
        output: The frozen model's F_l(m), (N, ...): its regression output, or else logits with a
            last axis of classes. One logit, and each of many labels, gives two.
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


def layout_of(kind: Output, parts: Split, features: Features, output: Shape) -> Layout:
    """For such `features`, and an `output` of this shape."""
    layout = Layout.of(kind, features.activation.shape, output, parts.channel_axis)
    # Labels that are as many as the tokens, or a multiple of them, need not be those tokens' own.
    may_be_labels = layout.per_position and len(output) == 2 and "label_set" in kind.offers
    if may_be_labels and not head_is_by_token(parts, features):
        return Layout(kind, per_position=False, channels_first=layout.channels_first)
    return layout


def as_target(y: Any, shape: Shape, output: jax.Array, mask: jax.Array | None) -> jax.Array:
    """`y` in the scores' `shape`, with something harmless where it is masked."""
    y = jnp.asarray(y)
    if y.shape == (*shape, 1) or (*y.shape, 1) == shape:
        y = y.reshape(shape)
    chex.assert_shape(y, shape, custom_message="y must have one target for each score")
    if (counted := masks.of_targets(mask, shape)) is None:
        chex.assert_equal_shape_prefix([y, y if mask is None else mask], 1)
        return y
    harmless = output if output.shape == shape else 0  # No error at all, or the first class.
    return jnp.where(masks.spread(counted, shape), y, harmless)


def forward(params: Params, parts: Split, x: Any, mask: jax.Array | None = None) -> Forward:
    """Eq. 4 and 5, for inputs or for the backbone's `Features`."""
    return forward_in_mode(params, parts, x, mask, None, None)[0]


def forward_in_mode(
    params: Params, parts: Split, x: Any, mask: jax.Array | None, dtype: Any, key: jax.Array | None
) -> tuple[Forward, Any]:
    """`forward` in `dtype` and, given a `key`, in training mode; with the buffers after it."""
    parts = jax.lax.stop_gradient(parts)
    frozen = as_frozen(parts, x)
    *made, buffers = run_plugin(params, frozen.features, frozen.output.shape, mask, dtype, key)
    return run_heads(params, parts, frozen, *made), buffers


def run_plugin(
    params: Params,
    features: Features,
    output: Shape,
    mask: jax.Array | None,
    dtype: Any = None,
    key: jax.Array | None = None,
    where: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array, Any]:
    """Eq. 4: m' and s as in `Forward`, for an `output` of this shape; and the buffers after it."""
    layout, scales = params.layout, jax.lax.stop_gradient(params.scales)
    m = (layout.channels_last(features.activation) - scales.centre) / scales.spread
    variables = adapter.Variables(params.weights, jax.lax.stop_gradient(params.buffers))
    tokens = masks.of_tokens(mask, m.shape)
    rebuilt, log_variance, buffers = adapter.call(
        params.plugin, variables, m, tokens, dtype, key, where
    )

    def in_own_units(one: jax.Array) -> jax.Array:
        return layout.as_activation(one * scales.spread + scales.centre, features.activation.shape)

    log_variance = layout.as_scores(log_variance, output)
    log_variance = _LOG_VARIANCE_BOUND * jnp.tanh(log_variance / _LOG_VARIANCE_BOUND)
    log_variance = jnp.log(scales.floor + (1 - scales.floor) * jnp.exp(log_variance))
    return _for_each(in_own_units, rebuilt), log_variance + 2 * jnp.log(scales.error), buffers


def run_heads(
    params: Params, parts: Split, frozen: Frozen, rebuilt: jax.Array, log_variance: jax.Array
) -> Forward:
    """Eq. 5: the head on each reconstruction."""
    read, (features, raw) = params.layout.kind.read, frozen
    perturbed = _for_each(lambda m: read(run_head(parts, features.replace(activation=m))), rebuilt)
    return Forward(features.activation, rebuilt, read(raw), perturbed, log_variance)


def _for_each(fn: Callable[[jax.Array], jax.Array], several: jax.Array) -> jax.Array:
    """`fn` of each reconstruction on axis 1. A lone one is quicker without `vmap`."""
    if several.shape[1] == 1:
        return fn(several[:, 0])[:, None]
    return jax.vmap(fn, in_axes=1, out_axes=1)(several)


def apply(params: Params, parts: Split, x: Any, mask: jax.Array | None = None) -> Scores:
    """The prediction and both scores.

    Args:
        params: From `init(...).params`, trained.
        parts: The frozen model.
        x: A batch of inputs, or `parts.backbone` of it.
        mask: (N, T), true for the tokens that are not padding.
    """
    frozen = as_frozen(jax.lax.stop_gradient(parts), x)
    found = uncertainties(params, forward(params, parts, frozen, mask))
    return Scores(params.layout.kind.prediction(frozen.output), *found)


def uncertainties(params: Params, result: Forward) -> tuple[jax.Array, jax.Array]:
    """Eq. 9 and Eq. 13, the latter averaged over the reconstructions."""
    kind = params.layout.kind
    output = jnp.broadcast_to(result.output[:, None], result.perturbed.shape)
    epistemic = kind.distance(output, result.perturbed, params.scales.units).mean(axis=1)
    return jnp.exp(_log_aleatoric(params, result)), epistemic


def loss(params: Params, parts: Split, x: Any, y: Any, mask: jax.Array | None = None) -> jax.Array:
    """What `train_step` minimises on a batch: Eq. 16, with any `terms` and `extra_loss`.

    `x` is as for `apply`, and `y` holds integer labels or targets. `mask` is true for what counts:
    rows (N,), positions of `y`, or tokens (N, T). The plug-in runs in evaluation mode.
    """
    return terms(params, forward(params, parts, x, mask), y, mask).loss


def terms(params: Params, result: Forward, y: Any, mask: jax.Array | None) -> Info:
    """Eq. 16 and its terms, from a forward pass."""
    params = params.replace(scales=jax.lax.stop_gradient(params.scales))
    lambda_1, lambda_2 = jax.lax.stop_gradient((params.lambda_1, params.lambda_2))
    y = as_target(y, result.log_variance.shape, result.output, mask)
    targets = masks.of_targets(mask, y.shape)
    means = {
        "inconsistency": masks.mean(_inconsistency(params, result), targets),
        "deviation": _mean_deviation(params, result, mask),
        "aleatoric": masks.mean(_aleatoric_loss(params, result, y), targets),
    }
    for name, term in (params._terms or {}).items():
        means[name] = _mean_of_term(name, jnp.asarray(term(result, y)), len(y), mask)
    deviation, aleatoric = means["deviation"], means["aleatoric"]
    epistemic = losses.epistemic_loss(means["inconsistency"], deviation, lambda_1)
    total = losses.total_loss(epistemic, aleatoric, lambda_2)
    extra_loss = params._extra_loss
    extra = jnp.zeros(()) if extra_loss is None else jnp.mean(extra_loss(result, y))
    return Info(total + extra, epistemic, aleatoric, deviation, extra)


def _mean_of_term(name: str, values: jax.Array, rows: int, mask: jax.Array | None) -> jax.Array:
    """The mean of a user's term, over the positions that count or else the rows that have any."""
    if values.shape[:1] != (rows,):
        raise ValueError(
            f"terms[{name!r}] returned shape {values.shape} for {rows} rows. Keep the rows on the "
            "first axis, and take no mean over them, so that a mask can apply."
        )
    if mask is not None and masks.of_targets(mask, values.shape) is None:
        mask = mask.reshape(rows, -1).any(axis=1)
    return masks.mean(values, mask)


def _inconsistency(params: Params, result: Forward) -> jax.Array:
    """|y - y'| of Eq. 12, in the output's shape."""
    output = result.output[:, None]
    if presets.of(params.preset).ignores_shifts:
        change = params.layout.kind.change(output, result.perturbed)
    else:
        change = result.perturbed - output
    return jnp.abs(change).mean(axis=1) / params.scales.output


def _mean_deviation(params: Params, result: Forward, mask: jax.Array | None) -> jax.Array:
    """|m' - m| of Eq. 12."""
    moved = jnp.abs(result.reconstruction - result.activation[:, None]).mean(axis=1)
    moved = params.layout.channels_last(moved) / params.scales.spread
    is_of_rows = mask is not None and mask.ndim == 1
    return masks.mean(moved, mask if is_of_rows else masks.of_tokens(mask, moved.shape))


def _log_aleatoric(params: Params, result: Forward) -> jax.Array:
    if presets.of(params.preset).printed_variance:
        return result.log_variance
    return params.layout.kind.log_aleatoric(result.output, result.log_variance, params.scales.units)


def _aleatoric_loss(params: Params, result: Forward, y: jax.Array) -> jax.Array:
    kind, log_aleatoric = params.layout.kind, _log_aleatoric(params, result)
    if presets.of(params.preset).printed_variance:
        squared = kind.squared_error(result.perturbed.mean(axis=1), y)
        return losses.aleatoric_loss(squared, log_aleatoric)
    return kind.aleatoric_loss(result.output, y, log_aleatoric, params.scales.units)
