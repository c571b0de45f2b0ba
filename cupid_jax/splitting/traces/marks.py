"""Leave the names of tags and layers in a trace, without changing what it computes."""

import contextlib
import contextvars
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import linen
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import get_opaque_trace_state

Tree = TypeVar("Tree")

_TAG = "cupid:"
_SCOPE = re.compile(r"cupid<(.*?)>")
_open_layers: contextvars.ContextVar[tuple[str, ...]] = contextvars.ContextVar("open", default=())
# JAX's caches of traces do not see interceptors: a cached `jit` would skip the marks, or hand them
# on to the user's own calls. They do see this context, so each trace runs under a new value of it.
_cache_partition = jax.make_user_context(default_value=None)


def tag(value: Tree, name: str) -> Tree:
    """Mark `value` as a cut point called `name`, and return it unchanged, at no cost.

    Use what it returns: `h = tag(h, "hidden")`. Then `split(model, x, at="hidden")` cuts there.
    The arrays of a tuple or dict are called `name[0]` or `name[key]`.
    """
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {type(name).__name__}: tag(value, 'name')")
    if not name or name == "input" or "#" in name:
        raise ValueError(f"name must not be empty, be 'input' or contain '#', got {name!r}")
    return _marked(value, name)


def name_of(mark: str) -> str | None:
    """The cut point's name in a mark of ours; None for a name that the model uses for itself."""
    return mark.removeprefix(_TAG) if mark.startswith(_TAG) else None


def layer_of(scope: str) -> str:
    """The path of the innermost layer in an operation's scope; empty outside every layer."""
    return ["", *_SCOPE.findall(scope)][-1]


def key_suffix(path: jax.tree_util.KeyPath) -> str:
    """`[0][mask]` for the leaf `tree[0]["mask"]`."""
    return "".join(f"[{jax.tree_util.keystr((key,), simple=True)}]" for key in path)


@contextlib.contextmanager
def marking() -> Iterator[None]:
    """While tracing in this context, every linen submodule marks its output."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_cache_partition(object()))
        latest_trace = None

        def intercept(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
            nonlocal latest_trace
            # `nn.jit` shares one trace between like modules, and with it the first one's path.
            # So once a module has run in an inner trace, all later ones get a new partition.
            if (trace := get_opaque_trace_state()) != latest_trace:
                latest_trace = trace
                stack.enter_context(_cache_partition(object()))
            return _call_linen(context.module, context.method_name, lambda: method(*args, **kwargs))

        with linen.intercept_methods(intercept):
            yield


def mark_module(module: Any, path: str) -> None:
    """Make an NNX or Equinox module, which must be our own copy, mark its output.

    The path lives in a subclass, since the class is all that is sure to survive the flattening
    and rebuilding of a module by a transformation.
    """
    if callable(module):
        object.__setattr__(module, "__class__", _marking_class(module.__class__, path))


@functools.cache
def _marking_class(base: Any, path: str) -> type:
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _call_layer(path, path, lambda: base.__call__(self, *args, **kwargs))

    return type(base)(base.__name__, (base,), {"__call__": call, "__module__": base.__module__})


def _call_linen(module: linen.Module, method: str, call: Callable[[], Any]) -> Any:
    if method == "setup" or module.scope is None or not module.path:
        return call()
    path = "/".join(module.path)
    return _call_layer(path, path if method == "__call__" else f"{path}.{method}", call)


def _call_layer(path: str, name: str, call: Callable[[], Any]) -> Any:
    if path in _open_layers.get():  # a module calling its own methods is still one call
        return call()
    token = _open_layers.set((*_open_layers.get(), path))
    try:
        with jax.named_scope(f"cupid<{name}>"):
            return _marked(call(), name)
    finally:
        _open_layers.reset(token)


def _marked(tree: Tree, name: str) -> Tree:
    def is_activation(leaf: Any) -> bool:
        return isinstance(leaf, jax.core.Tracer) and jnp.issubdtype(leaf.dtype, jnp.number)

    def mark(path: jax.tree_util.KeyPath, leaf: Any) -> Any:
        return (
            checkpoint_name(leaf, _TAG + name + key_suffix(path)) if is_activation(leaf) else leaf
        )

    if not any(map(is_activation, jax.tree.leaves(tree))):
        return tree
    return jax.tree.map_with_path(mark, tree)
