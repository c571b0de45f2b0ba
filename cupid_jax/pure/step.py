"""The state of training, and one step of it."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen, nnx

from cupid_jax import masks, outputs
from cupid_jax.outputs.layout import Layout
from cupid_jax.outputs.values import Values
from cupid_jax.plugins import adapter
from cupid_jax.pure import model, patches, presets, scales
from cupid_jax.pure.model import Forward, Info, Params
from cupid_jax.splitting import Split
from cupid_jax.splitting.parts import is_black_box
from uq_jax import checks

_GENERATOR = "threefry2x32"
# Among a few dozen held-out rows, one noisy row just inside a quiet region would stop training
# before that region is found. So there an error is an outlier from this many variances on.
_HELD_OUT_OUTLIER = 6.0
ExtraLoss = Callable[[Forward, jax.Array], jax.Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class State:
    """What `train_step` carries. The model's weights are not in it, and so cannot change."""

    params: Params
    opt_state: optax.OptState
    extra_loss: ExtraLoss | None
    optimizer: optax.GradientTransformation = dataclasses.field(metadata={"static": True})
    dtype: Any = dataclasses.field(default=None, metadata={"static": True})
    _seed: Any = None  # Of the next step's dropout, as plain numbers. Our plug-ins need none.


@dataclasses.dataclass(frozen=True)
class Options:
    """The keyword arguments of `init`, which `fit` takes too. Those of a wrong kind are refused."""

    task: str
    plugin: adapter.Plugin | None = None
    optimizer: optax.GradientTransformation | None = None
    extra_loss: ExtraLoss | None = None
    preset: str | None = None
    dtype: Any = None
    terms: Mapping[str, ExtraLoss] | None = None

    def __post_init__(self) -> None:
        checks.choice("task", self.task, outputs.TASKS)
        presets.of(self.preset)
        if not isinstance(plugin := self.plugin, linen.Module | nnx.Module | None):
            raise TypeError(f"plugin must be an instance of a linen or NNX module, not {plugin!r}.")
        if not isinstance(given := self.optimizer, optax.GradientTransformation | None):
            raise TypeError(f"optimizer must be such as optax.adam(1e-3) returns, not {given!r}.")
        if (extra := self.extra_loss) is not None and not callable(extra):
            raise TypeError(f"extra_loss must be a function of (forward, y), not {extra!r}.")
        if (dtype := self.dtype) not in (None, jnp.float32, jnp.bfloat16, "float32", "bfloat16"):
            raise ValueError(f"dtype must be None, jnp.float32 or jnp.bfloat16, not {dtype!r}.")
        if not isinstance(self.terms, Mapping | None):
            raise TypeError(f"terms must be such as {{'aleatoric': function}}, not {self.terms!r}.")
        for name, term in (self.terms or {}).items():
            checks.choice("a key of terms", name, model.TERMS)
            if not callable(term):
                raise TypeError(
                    f"terms[{name!r}] must be a function of (forward, y), not {term!r}."
                )


def lambdas(**given: Any) -> dict[str, Any]:
    """Those of the arguments `lambda_1` and `lambda_2` that were given, checked."""
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        array = value if isinstance(value, jax.core.Tracer) else np.asarray(value)
        is_number = array.ndim == 0 and array.dtype.kind in "fiu"
        if not is_number or (isinstance(array, np.ndarray) and not np.isfinite(array)):
            raise ValueError(
                f"{name} must be one finite number, not {value!r}. To train with several at once, "
                "call `init` and `train_step` under jax.vmap."
            )
    return {k: 1.0 * v if isinstance(v, jax.core.Tracer) else float(v) for k, v in given.items()}


def init(
    key: jax.Array,
    parts: Split,
    x: Any,
    y: Any,
    mask: jax.Array | None = None,
    *,
    task: str,
    plugin: adapter.Plugin | None = None,
    optimizer: optax.GradientTransformation | None = None,
    extra_loss: ExtraLoss | None = None,
    preset: str | None = None,
    dtype: Any = None,
    terms: Mapping[str, ExtraLoss] | None = None,
    lambda_1: Any = None,
    lambda_2: Any = None,
) -> State:
    """The state before training.

    Args:
        key: For the plug-in's first weights and its dropout. An NNX module's own weights are moved
            by a quarter of their deviation.
        parts: The frozen model.
        x, y, mask: As for `loss`: a sample of the training rows, which sets the scales.
            Given all of them, it is the start that `fit` makes.
        task: "classification", "multilabel" or "regression".
        plugin: A linen or NNX module from m (N, ..., C) to (m', log variance). By default one is
            chosen from the activation's shape.
        optimizer: By default Adam.
        extra_loss: A term to add to Eq. 16, from a `Forward` and `y`. Give it frozen weights of
            its own with `jax.tree_util.Partial(fn, weights)`, so that they are not compiled in.
        preset: "paper" for the paper's plug-in, losses and settings.
        dtype: `jnp.bfloat16` to train the plug-in in half precision on an accelerator. Its weights,
            the losses and all predictions keep single precision.
        terms: Functions like `extra_loss` that replace terms of the loss, by name. The loss is
            `inconsistency - lambda_1 * deviation + lambda_2 * aleatoric` (Eq. 12 and 16). Each
            function keeps the rows on the first axis, and its mean is taken where `mask` is true.
        lambda_1, lambda_2: In place of the preset's. They may be traced, as under `vmap`.
    """
    options = Options(task, plugin, optimizer, extra_loss, preset, dtype, terms)
    weights = lambdas(lambda_1=lambda_1, lambda_2=lambda_2)
    state = start(key, parts, (x, y, mask), options)
    return dataclasses.replace(state, params=state.params.replace(**weights))


def start(key: jax.Array, parts: Split, sample: Any, options: Options, share: Any = 1.0) -> State:
    """`init` from a `sample` (x, y, mask) that is this `share` of the training rows."""
    (x, y, mask), preset = sample, presets.of(options.preset)
    frozen = model.as_frozen(parts, x)
    activation, output = frozen.features.activation, frozen.output.shape
    layout = model.layout_of(outputs.of(options.task, parts), parts, frozen.features, output)
    shape = jax.eval_shape(layout.channels_last, activation).shape
    settings, plugin, optimizer = preset.settings(layout, shape), options.plugin, options.optimizer
    if plugin is None:
        # Values cannot be read under jit, where the linear ending suits either sign.
        readable = preset.reads_signs and not isinstance(activation, jax.core.Tracer)
        plugin = preset.plugin(layout, shape, output, not readable or bool((activation < 0).any()))
    if optimizer is None:
        optimizer = presets.adam(settings.learning_rate, preset.adam_b2)
    structure, (weights, buffers) = adapter.init(plugin, key, shape)
    extra_loss = None if options.extra_loss is None else _as_pytree(options.extra_loss)
    units = scales.unit()
    if preset.standardises:
        units = _measure(layout, is_black_box(parts), (frozen, y, mask), share)
    params = Params(
        weights=weights,
        buffers=buffers,
        scales=units,
        plugin=structure,
        layout=layout,
        preset=options.preset,
        lambda_1=settings.lambda_1,
        lambda_2=settings.lambda_2,
        _extra_loss=extra_loss,
        _terms={name: _as_pytree(term) for name, term in (options.terms or {}).items()} or None,
    )
    seed = None if options.plugin is None else jax.random.bits(key, (2,), jnp.uint32)
    dtype = None if options.dtype is None else jnp.dtype(options.dtype)
    return State(params, _init_optimizer(optimizer, weights), extra_loss, optimizer, dtype, seed)


def evaluate(state: State, parts: Split, x: Any, y: Any, mask: jax.Array | None = None) -> Info:
    """The loss by which training stops: that of `train_step`, but in evaluation mode."""
    layout = state.params.layout
    if isinstance(layout.kind, Values) and not layout.per_position:
        layout = dataclasses.replace(layout, kind=Values(_HELD_OUT_OUTLIER))
        state = dataclasses.replace(state, params=state.params.replace(layout=layout))
    return _terms(state, state.params.weights, parts, (x, y, mask), None)[0]


@jax.jit
def train_step(
    state: State,
    parts: Split,
    x: Any,
    y: Any,
    mask: jax.Array | None = None,
    *,
    rate: jax.Array | float = 1.0,
) -> tuple[State, Info]:
    """One step of the optimizer on a batch, as for `loss`. `rate` multiplies it, to anneal it.

    The plug-in runs in training mode: its dropout is on, and its batch statistics move.
    """
    key = None if state._seed is None else jax.random.wrap_key_data(state._seed, impl=_GENERATOR)
    key, following = (None, None) if key is None else jax.random.split(key)

    def objective(weights: Any) -> tuple[jax.Array, tuple[Info, Any]]:
        info, buffers = _terms(state, weights, parts, (x, y, mask), key)
        return info.loss, (info, buffers)

    weights = state.params.weights
    gradient, (info, buffers) = jax.grad(objective, has_aux=True)(weights)
    updates, opt_state = state.optimizer.update(gradient, state.opt_state, weights)
    weights = optax.apply_updates(weights, optax.tree.scale(rate, updates))
    params = state.params.replace(weights=weights, buffers=buffers, _extra_loss=state.extra_loss)
    seed = None if following is None else jax.random.key_data(following)
    return dataclasses.replace(state, params=params, opt_state=opt_state, _seed=seed), info


def _as_pytree(function: ExtraLoss) -> jax.tree_util.Partial:
    is_one = isinstance(function, jax.tree_util.Partial)
    return cast(jax.tree_util.Partial, function) if is_one else jax.tree_util.Partial(function)


def _terms(
    state: State, weights: Any, parts: Split, batch: Any, key: jax.Array | None
) -> tuple[Info, Any]:
    """The loss at these `weights`, and the buffers after it. A `key` means training mode."""
    x, y, mask = batch
    params = state.params.replace(weights=weights, _extra_loss=state.extra_loss)
    if isinstance(x, patches.Patched):
        return model.terms(
            params, *patches.forward(params, parts, batch, state.dtype)
        ), params.buffers
    result, buffers = model.forward_in_mode(params, parts, x, mask, state.dtype, key)
    return model.terms(params, result, y, mask), buffers


@jax.jit(static_argnums=0)
def _init_optimizer(optimizer: optax.GradientTransformation, weights: Any) -> optax.OptState:
    return optimizer.init(weights)


@jax.jit(static_argnums=(0, 1))
def _measure(layout: Layout, columns: bool, sample: Any, share: Any) -> scales.Scales:
    (features, raw), y, mask = sample
    m, output = layout.channels_last(features.activation), layout.kind.read(raw)
    y = model.as_target(y, layout.kind.score_shape(raw.shape), output, mask)
    found = scales.measure(layout, m, output, y, mask, columns)
    # The targets in one row's table are no more evidence than one is; those of a map are.
    targets = y.size if layout.per_position else len(y)
    if (counted := masks.of_targets(mask, y.shape)) is not None:
        targets *= counted.mean()
    return found._replace(floor=jnp.asarray(layout.kind.variance_floor(targets / share), "f"))
