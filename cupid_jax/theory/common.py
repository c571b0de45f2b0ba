"""The head as a function of the activation, and the deviations at which to probe it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from cupid_jax.fitted import Fitted
from cupid_jax.pure import model
from cupid_jax.pure.model import Params
from cupid_jax.rows.checks import check_x
from cupid_jax.splitting import Features, Split
from cupid_jax.splitting.parts import is_black_box
from uq_jax import checks


def rows_of(fitted: Fitted, x: Any) -> Any:
    """`x`, checked."""
    if not isinstance(fitted, Fitted):
        raise TypeError(f"fitted must be what cupid.fit returns, not {type(fitted).__name__}.")
    if is_black_box(fitted.parts):
        raise ValueError("The theory is about a network's layers, and a black box shows none.")
    return check_x("x", x)


def deviations(params: Params, parts: Split, features: Features) -> jax.Array:
    """(N, K, ...) the plug-in's m' - m."""
    result = model.forward(params, parts, features)
    return result.reconstruction - result.activation[:, None]


def probe(fitted: Fitted, x: Any, deviation: Any) -> tuple[Features, jax.Array]:
    """The backbone's features, and the given deviation or else the plug-in's first."""
    features = fitted.parts.backbone(rows_of(fitted, x))
    if (dtype := features.activation.dtype).itemsize < 4:
        raise ValueError(f"Rounding in {dtype} would hide a failure. Check the model in float32.")
    if deviation is None:
        return features, jax.jit(deviations)(fitted.params, fitted.parts, features)[:, 0]
    deviation = checks.numeric("deviation", deviation)
    return features, jnp.asarray(checks.like("deviation", deviation, features.activation.shape))


def head(parts: Split, features: Features) -> Callable[[jax.Array], jax.Array]:
    """F_l as a function of m alone."""
    return lambda m: model.run_head(parts, features.replace(activation=m))


def push(fn: Callable[[jax.Array], jax.Array], m: jax.Array, step: jax.Array) -> jax.Array:
    """The Jacobian of `fn` at `m`, times `step`."""
    m = m.astype(step.dtype)
    if "custom_vjp" not in str(jax.make_jaxpr(fn)(m)):
        return jax.jvp(fn, (m,), (step,))[1]
    # It has no forward mode, but its pullback is linear and can be pulled back in turn.
    output, pull = jax.vjp(fn, m)
    return jax.vjp(pull, jnp.zeros_like(output))[1]((step,))[0]


def norm(values: jax.Array, order: int = 1) -> jax.Array:
    """(N,) the norm of each row."""
    return jnp.linalg.norm(values.reshape(len(values), -1), order, axis=1)
