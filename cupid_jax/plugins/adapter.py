"""One way to start and call a plug-in, whether it is a linen or an NNX module."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import linen, nnx

from cupid_jax.plugins import modes
from cupid_jax.plugins.standard import TokenPlugin

Plugin = linen.Module | nnx.Module
# An NNX module comes with its weights, and cannot be started again. So the key moves each array by
# this share of its deviation: enough for another run, and too little to undo a chosen start.
_JITTER = 0.25


class Variables(NamedTuple):
    """A plug-in's parameters, and its other variables, such as batch statistics."""

    weights: Any
    buffers: Any


def init(plugin: Plugin, key: jax.Array, shape: tuple[int, ...]) -> tuple[Any, Variables]:
    """The plug-in's hashable structure, and its first variables."""
    if isinstance(plugin, nnx.Module):
        structure, (weights, buffers) = outline(plugin, shape)
        return structure, Variables(_jittered(weights, key), buffers)
    plugin = _hashable(plugin)
    variables = dict(_variables(plugin, (1, *shape[1:]), key))
    return plugin, Variables(variables.pop("params", {}), variables)


def outline(plugin: Plugin, shape: tuple[int, ...]) -> tuple[Any, Variables]:
    """`init` with shapes in place of a linen module's values, which need no compilation."""
    if isinstance(plugin, linen.Module):
        return _hashable(plugin), jax.eval_shape(lambda: init(plugin, jax.random.key(0), shape)[1])
    plugin = nnx.clone(plugin)
    plugin.eval()
    return nnx.graphdef(plugin), _of_nnx(plugin)


def call(
    structure: Any,
    variables: Variables,
    m: jax.Array,
    mask: jax.Array | None,
    dtype: Any,
    key: jax.Array | None,
    where: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array, Any]:
    """K reconstructions (N, K, ..., C) of `m`, the log variance, and the buffers after the call.

    They are worked out in `dtype`. With a `key` the plug-in runs in training mode. `where` is for
    a `ConvPlugin` that is given a patch.
    """
    lowered = m if dtype is None else m.astype(dtype)
    cast = variables._replace(weights=optax.tree.cast(variables.weights, dtype))
    run = _call_linen if isinstance(structure, linen.Module) else _call_nnx
    arguments = (lowered, mask) if isinstance(structure, TokenPlugin) else (lowered,)
    arguments = arguments if where is None else (lowered, where)
    result, buffers = run(structure, cast, arguments, key)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("plugin must return a pair: the reconstruction and the log variance.")
    rebuilt, log_variance = (jnp.asarray(array, m.dtype) for array in result)
    several = rebuilt[:, None] if rebuilt.shape == m.shape else rebuilt
    if several.shape[:1] + several.shape[2:] != m.shape:
        raise ValueError(
            f"plugin returned a reconstruction of shape {rebuilt.shape} for an activation of shape "
            f"{m.shape}. Return that shape, or several reconstructions stacked on axis 1."
        )
    return several, log_variance, optax.tree.cast_like(buffers, variables.buffers)


def _call_linen(
    module: linen.Module, variables: Variables, arguments: Any, key: jax.Array | None
) -> tuple[Any, Any]:
    held = {"params": variables.weights, **variables.buffers}
    with modes.of_linen(training=key is not None):
        if key is None:
            return module.apply(held, *arguments), variables.buffers
        # Flax derives any other stream, such as that of dropout, from this one.
        return module.apply(held, *arguments, rngs={"params": key}, mutable=[*variables.buffers])


def _call_nnx(
    structure: Any, variables: Variables, arguments: Any, key: jax.Array | None
) -> tuple[Any, Any]:
    module = nnx.merge(structure, *variables, copy=True)
    mode = modes.arguments(module.__call__, training=key is not None)
    if key is None:
        return module(*arguments, **mode), variables.buffers
    module.train()
    streams = nnx.state(module, nnx.RngKey)
    seeds = optax.tree.split_key_like(key, streams)
    nnx.update(module, jax.tree.map(_key_like, seeds, streams))
    return module(*arguments, **mode), _of_nnx(module).buffers


def _of_nnx(module: nnx.Module) -> Variables:
    _, weights, rest = nnx.split(module, nnx.Param, ...)  # type: ignore[misc]
    return Variables(weights, jax.tree.map(_plain, rest))  # As plain numbers, keys can be saved.


def _key_like(seed: jax.Array, plain: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(jax.random.bits(seed, plain.shape, plain.dtype))


@jax.jit
def _jittered(weights: Any, key: jax.Array) -> Any:
    noise = optax.tree.random_like(key, weights)
    return jax.tree.map(lambda w, n: w + _JITTER * w.std() * n, weights, noise)


def _hashable(plugin: linen.Module) -> linen.Module:
    """A jitted step must hash the module, and a list of widths is a common field."""
    fields = {field.name: getattr(plugin, field.name) for field in dataclasses.fields(plugin)}
    lists: Any = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return plugin.clone(**lists) if lists else plugin


def _plain(leaf: Any) -> Any:
    is_key = isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(leaf) if is_key else leaf


@jax.jit(static_argnums=(0, 1))
def _variables(plugin: linen.Module, shape: tuple[int, ...], key: jax.Array) -> Any:
    # The default generator compiles to a long program for each layer, and this one does not.
    data = jnp.resize(jax.random.key_data(key), (4,)) + jnp.arange(1, 5, dtype=jnp.uint32)
    seed = jax.random.wrap_key_data(data, impl="unsafe_rbg")
    with modes.of_linen(training=False):
        return plugin.init(seed, jnp.zeros(shape))
