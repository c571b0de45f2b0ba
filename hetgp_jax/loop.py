"""The training loop of `fit`: batches of few shapes, a stopping rule, and backing off."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from hetgp_jax import training
from hetgp_jax.compiling import quick_jit
from hetgp_jax.kernels import SquaredExponential
from hetgp_jax.likelihoods import Gaussian
from hetgp_jax.model import Params
from hetgp_jax.presets import Preset
from uq_jax import batches

ROUND = 20  # Steps that run on the device between two looks at the loss.
_WIND_DOWN_ROUNDS = 2
_MINIBATCH_STEP = 0.4
_MAX_BACK_OFFS = 6

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]


def start(key: jax.Array, inducing: jax.Array, preset: Preset) -> training.State:
    """The first state of `preset`, with its inducing points among the rows of `inducing`."""
    paper_kernel = None if preset.column_kernel else SquaredExponential()
    return training.init(
        key,
        inducing,
        inducing_points=preset.inducing_points,
        noise_inducing_points=preset.noise_inducing_points,
        kernel=paper_kernel,
        noise_kernel=paper_kernel,
        likelihood=None if preset.learned_noise_shape else Gaussian(),
        optimizer=training.adam(preset.learning_rate),
    )


_start = quick_jit(start, static_argnums=2)


@quick_jit
def _round(state: training.State, steps: Any) -> tuple[training.State, training.Info]:
    def step(state: training.State, each: Any) -> tuple[training.State, training.Info]:
        batch, step_size, rate = each
        return training.train_step(state, *batch, step_size=step_size, rate=rate)

    return jax.lax.scan(step, state, steps)


def train(
    key: jax.Array,
    x: np.ndarray,
    residual: np.ndarray,
    inducing: np.ndarray,
    preset: Preset,
    bar: tqdm,
) -> Params:
    """The parameters for scaled (N, C) `x` and (N,) `residual`, from (M, C) `inducing` points."""
    state = _start(key, inducing, preset)
    rounds = _rounds(x, residual, preset.batch_size, generator(key))
    step_size = preset.step_size * (1 if len(x) <= preset.batch_size else _MINIBATCH_STEP)
    caution = 1.0

    def advance(rate: np.ndarray) -> float:
        """Take one round, again with shorter steps if it diverges. Returns its loss a row."""
        nonlocal state, caution
        while caution > 0.5**_MAX_BACK_OFFS:
            # A full batch has no sampling noise to average away, so its natural step stays long.
            natural = np.ones(ROUND) if len(x) <= preset.batch_size else rate
            sizes = np.float32(caution * step_size * natural), np.float32(caution * rate)
            moved, info = jax.device_get(_round(state, (next(rounds), *sizes)))
            if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((moved, info))):
                state, loss = moved, float(info.loss.mean()) / len(x)
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update(ROUND)
                return loss
            caution /= 2
        raise FloatingPointError(
            "Training diverged even with much shorter steps. Use the default preset, or fewer "
            "inducing points."
        )

    state = jax.device_get(state)
    budget = -(-preset.max_steps // ROUND)
    wind_down = 0 if preset.tolerance is None else min(_WIND_DOWN_ROUNDS, budget // 2)
    before = np.inf
    for _ in range(budget - wind_down):
        loss = advance(np.ones(ROUND))
        if preset.tolerance is not None and before - loss < preset.tolerance:
            break
        before = loss
    for rate in np.linspace(0.7, 0.03, wind_down * ROUND).reshape(-1, ROUND):
        advance(rate)
    return state.params


def generator(key: jax.Array) -> np.random.Generator:
    """A NumPy generator that `key` decides, for shuffling on the host."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def _rounds(
    x: np.ndarray, residual: np.ndarray, batch_size: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """For ever, the inputs, residuals and weights of the next `ROUND` batches."""
    rows = len(x)
    if rows <= batch_size:
        size = min(batch_size, max(128, batches.bucket(rows)))
        index = np.tile(np.arange(size), (ROUND, 1))
        whole = x[index % rows], residual[index % rows], np.float32(index < rows)
        while True:
            yield whole
    weight = np.full((ROUND, batch_size), rows / batch_size, np.float32)
    queue = np.zeros(0, int)
    while True:
        # A batch may span two passes over the rows, so none is short.
        while len(queue) < weight.size:
            queue = np.concatenate([queue, rng.permutation(rows)])
        index, queue = queue[: weight.size].reshape(weight.shape), queue[weight.size :]
        yield x[index], residual[index], weight
