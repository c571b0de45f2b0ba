"""The training state and one step: natural gradients for the posteriors, Adam for the rest."""

import dataclasses
import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
from tinygp.kernels import Kernel

from hetgp_jax.gp import sparse
from hetgp_jax.gp.natural import natural_gradient
from hetgp_jax.kernels import ColumnKernel, SquaredExponential
from hetgp_jax.likelihoods import Gaussian, Likelihood, LocalMixture, Mixture
from hetgp_jax.likelihoods.warp import Warp
from hetgp_jax.pure import model
from hetgp_jax.pure.model import Params
from hetgp_jax.pure.presets import INDUCING_POINTS, Preset

_FIRST_NOISE_LEVEL = -0.5  # The log of 0.6: most of a residual's variance is noise.
# A fit is a few hundred steps long, so Adam must forget far sooner than it does by default.
_ADAM_MEMORY = {"b1": 0.8, "b2": 0.95}
_INDUCING_RATE = 0.4  # As a share of the kernels': at their rate the points overshoot.
# The loss is exponential in the log noise, so a full natural step can overshoot there.
_NOISE_STEP, _NOISE_RADIUS = 0.5, 3.0
# A loss that rises by this many nats a row, plus so many deviations of sampling, is worse.
_WORSE_NATS, _WORSE_DEVIATIONS = 0.005, 4
# The pace then halves. It recovers over about seven steps, and never stops.
_SLOWER, _FASTER, _LEAST_PACE = 0.5, 1.1, 0.02


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """What one step hands to the next.

    Attributes:
        params: The model.
        optimizer_state: Of `optimizer`, which moves all of `params` but the two posteriors.
        pace: The share of the optimizer's step that is taken.
        last_loss: The loss a row at the step before.
    """

    params: Params
    optimizer_state: optax.OptState
    pace: Any
    last_loss: Any
    optimizer: optax.GradientTransformation = dataclasses.field(metadata={"static": True})


class Info(NamedTuple):
    """`loss` on the batch, before the step."""

    loss: jax.Array


@functools.cache  # A new optimizer object would make `jit` compile again.
def adam(learning_rate: float) -> optax.GradientTransformation:
    """Adam with the short memory that a short fit needs, and gentler on inducing points."""

    def slow_inducing_points(updates: Any, params: Any) -> Any:
        gps = {name: getattr(updates, name) for name in ("mean", "noise")}
        slowed = {
            name: gp._replace(inducing=_INDUCING_RATE * gp.inducing) for name, gp in gps.items()
        }
        return updates._replace(**slowed)

    # One flat vector compiles to far fewer loops than twenty leaves do.
    flat = optax.flatten(optax.adam(learning_rate, **_ADAM_MEMORY))
    return optax.chain(flat, optax.stateless(slow_inducing_points))


def init(
    key: jax.Array,
    x: jax.Array,
    *,
    inducing_points: int = INDUCING_POINTS,
    noise_inducing_points: int = Preset.noise_inducing_points,
    kernel: Kernel | None = None,
    noise_kernel: Kernel | None = None,
    likelihood: Likelihood | None = None,
    optimizer: optax.GradientTransformation | None = None,
) -> State:
    """The state before training, for centred inputs and residuals of about unit deviation.

    Args:
        key: Picks the rows at which the inducing points start.
        x: (N, C) inputs, or a sample of them.
        inducing_points: For the residual mean; at most N are used.
        noise_inducing_points: For the log noise; at most N are used.
        kernel: Of the residual mean: any tinygp kernel. By default a `ColumnKernel`.
        noise_kernel: The same, of the log noise.
        likelihood: By default a `LocalMixture`.
        optimizer: For the kernels, the likelihood and the inducing points. By default Adam.
    """
    chex.assert_rank(x, 2)
    rows = jnp.asarray(x, float)[jax.random.permutation(key, len(x))]
    parts = inducing_points, noise_inducing_points, kernel, noise_kernel, likelihood
    params = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), _first_params(rows, *parts))
    optimizer = adam(Preset.learning_rate) if optimizer is None else optimizer
    optimizer_state = optimizer.init(_with_posteriors(params, None, None))
    pace, last_loss = jnp.array([1, jnp.inf], float)
    return State(params, optimizer_state, pace, last_loss, optimizer)


def _first_params(
    rows: Any,
    inducing_points: int,
    noise_inducing_points: int,
    kernel: Kernel | None,
    noise_kernel: Kernel | None,
    likelihood: Likelihood | None,
) -> Params:
    default = ColumnKernel.create(rows)
    kernel, noise_kernel = (default if each is None else each for each in (kernel, noise_kernel))
    return Params(
        sparse.init(kernel, rows[:inducing_points]),
        sparse.init(noise_kernel, rows[:noise_inducing_points]),
        np.array(_FIRST_NOISE_LEVEL),
        LocalMixture.create(rows.shape[1]) if likelihood is None else likelihood,
    )


def init_on_host(
    rows: np.ndarray, preset: Preset, log_relevance: Any = 0.0, warp: Warp | None = None
) -> State:
    """`init` with the choices of `preset`, for shuffled `rows`, in NumPy: nothing is compiled."""
    kernel: Kernel = SquaredExponential()
    if preset.column_kernel:
        # Columns that start with more weight lengthen all distances, and the reach grows to match.
        started = ColumnKernel.create(rows * np.exp(log_relevance))
        kernel = dataclasses.replace(started, log_relevance=started.log_relevance + log_relevance)
    likelihood: Likelihood | None = Gaussian()
    if preset.learned_noise_shape:
        likelihood = None if preset.local_noise_shape else Mixture.create()
    sizes = preset.inducing_points or len(rows), preset.noise_inducing_points
    params = _first_params(rows, *sizes, kernel, kernel, likelihood)._replace(warp=warp)
    dtype, optimizer = jax.dtypes.canonicalize_dtype(float), adam(preset.learning_rate)
    params = jax.tree.map(lambda leaf: np.asarray(leaf, dtype), params)
    moments = jax.eval_shape(optimizer.init, _with_posteriors(params, None, None))
    moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), moments)
    return State(params, moments, np.array(1, dtype), np.array(np.inf, dtype), optimizer)


def train_step(
    state: State,
    x: jax.Array,
    residual: jax.Array,
    weight: jax.Array | float = 1.0,
    *,
    step_size: jax.Array | float = 0.5,
    rate: jax.Array | float = 1.0,
    strictness: jax.Array | float = 1.0,
) -> tuple[State, Info]:
    """A natural step on both posteriors, then a step of the optimizer on everything else.

    The second gradient is taken at the new posteriors. At the old ones it would mostly measure how
    far they lag behind the kernels. Both gradients share the kernel matrices.

    Args:
        state: From `init`, or the step before.
        x, residual, weight, strictness: As for `loss`.
        step_size: Of the natural step, at most 1. Minibatches need less than a full batch.
        rate: Multiplies the optimizer's step, to anneal it.
    """
    rest = _with_posteriors(state.params, None, None)
    priors, pull_back = jax.vjp(lambda rest: model.priors(rest, x), rest)
    posteriors = model.posteriors(state.params)

    value, (_, gradients) = _gradients(priors, posteriors, residual, weight, strictness)
    steps = {
        "mean": natural_gradient(step_size),
        "noise": natural_gradient(_NOISE_STEP * step_size, _NOISE_RADIUS),
    }
    natural = optax.partition(steps, ("mean", "noise"))
    updates, _ = natural.update(gradients, natural.init(posteriors), posteriors)
    moved: Any = optax.apply_updates(posteriors, updates)

    _, (gradients, _) = _gradients(priors, moved, residual, weight, strictness)
    (gradients,) = pull_back(gradients)
    updates, optimizer_state = state.optimizer.update(gradients, state.optimizer_state, rest)
    weights = jnp.broadcast_to(weight, len(x))
    pace = _pace(state, value / weights.sum(), weights)
    params = _with_posteriors(
        optax.apply_updates(rest, optax.tree.scale(rate * pace, updates)), *moved
    )
    return State(params, optimizer_state, pace, value / weights.sum(), state.optimizer), Info(value)


# Traced once for both uses. The compiler drops the half that each does not read.
_gradients = jax.jit(jax.value_and_grad(model.negative_bound, (0, 1)))


def _pace(state: State, row_loss: jax.Array, weights: jax.Array) -> jax.Array:
    """Halve the pace when the loss rises by more than sampling explains, and else restore it.

    Where the noise is small beside the signal, an ordinary step on the kernel can undo the fit.
    """
    sampling = jnp.sqrt(jnp.maximum(jnp.sum(weights * (weights - 1)), 0)) / weights.sum()
    worse = row_loss > state.last_loss + _WORSE_NATS + _WORSE_DEVIATIONS * sampling
    return jnp.clip(state.pace * jnp.where(worse, _SLOWER, _FASTER), _LEAST_PACE, 1)


def _with_posteriors(params: Any, mean: Any, noise: Any) -> Params:
    return params._replace(
        mean=params.mean._replace(posterior=mean), noise=params.noise._replace(posterior=noise)
    )
