"""The training loop of `fit`: a plan of rounds, a stopping rule, and backing off.

All that decides the next round is in a `Progress`, so a checkpoint of it resumes exactly.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from hetgp_jax.kernels import SquaredExponential
from hetgp_jax.likelihoods import Gaussian
from hetgp_jax.pure import step as training
from hetgp_jax.pure.presets import Preset
from uq_jax.hardware.compiling import quick_jit
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches

ROUND = 20  # Steps that are queued on the device between two looks at the loss.
_WARM_UP_ROUNDS, _WARM_UP_STRICTNESS = 2, 0.05
_MINIBATCH_STEP = 0.8
_MAX_BACK_OFFS = 6


class Progress(NamedTuple):
    """How far one output's training has come, in host arrays.

    Attributes:
        state: After the last round that ended well.
        position: Of the next round in the plan.
        steps: Taken so far, which picks the next batch.
        back_offs: How often a round diverged. Each halves the steps.
        losses: The mean loss a row of each round in the plan; infinite until it is taken.
    """

    state: training.State
    position: int
    steps: int
    back_offs: int
    losses: np.ndarray


class Plan(NamedTuple):
    """`settings` is (rounds, ROUND, 3): each step's `step_size`, `rate` and `strictness`.

    The rounds in `main` are cut short once `patience` of them gain less than `tolerance`.
    """

    settings: np.ndarray
    main: range
    patience: int
    tolerance: float | None

    @classmethod
    def of(cls, preset: Preset, rows: int) -> "Plan":
        full_batch = rows <= preset.batch_size

        def one(rate: Any = 1.0, strictness: float = 1.0, averaging: Any = 1.0) -> np.ndarray:
            # Shorter natural steps average over minibatches. A full batch has nothing to average.
            size = preset.step_size * (1 if full_batch else _MINIBATCH_STEP * averaging)
            return np.stack([np.full(ROUND, value) for value in (size, rate, strictness)], axis=1)

        rounds = [one(strictness=_WARM_UP_STRICTNESS)] * (_WARM_UP_ROUNDS * preset.warm_up)
        main = range(len(rounds), len(rounds) + math.ceil(preset.max_steps / ROUND))
        rounds += [one()] * len(main)
        if preset.wind_down:
            rates = np.linspace(0.7, 0.05, (1 if full_batch else 2) * ROUND).reshape(-1, ROUND)
            rounds += [one(rate, averaging=np.maximum(rate, 0.2)) for rate in rates]
            # The bound charges the noise for variance that the inducing points leave unexplained,
            # and the predictive adds it again. With the kernels held, refit without the charge.
            rounds += [one(rate=0, strictness=0, averaging=1 / np.arange(2, ROUND + 2))]
        return cls(np.array(rounds, np.float32), main, 1 if full_batch else 3, preset.tolerance)

    def after(self, position: int, losses: np.ndarray) -> int:
        """The round that follows the one at `position`."""
        seen = losses[self.main.start : position + 1]
        if self.tolerance is None or position not in self.main or len(seen) <= self.patience:
            return position + 1
        gain = seen[: -self.patience].min() - seen[-self.patience :].min()
        return self.main.stop if gain < self.tolerance else position + 1


def start(inducing: np.ndarray, preset: Preset) -> training.State:
    """The first state of `preset` on the host, with inducing points at the first of `inducing`."""
    paper_kernel = None if preset.column_kernel else SquaredExponential()
    params = training.first_params(
        inducing,
        preset.inducing_points or len(inducing),
        preset.noise_inducing_points,
        paper_kernel,
        paper_kernel,
        None if preset.learned_noise_shape else Gaussian(),
    )
    return training.host_state(params, preset.learning_rate)


def begin(inducing: np.ndarray, preset: Preset, plan: Plan) -> Progress:
    """The progress before the first step."""
    return Progress(start(inducing, preset), 0, 0, 0, np.full(len(plan.settings), np.inf))


@functools.partial(quick_jit, donate_argnums=0, static_argnums=3)
def step(
    state: training.State, batch: Any, settings: Any, devices: Devices
) -> tuple[training.State, training.Info]:
    """The one program that training compiles."""
    size, rate, strictness = settings
    moved = training.train_step(state, *batch, step_size=size, rate=rate, strictness=strictness)
    return devices.whole(moved)


def rounds(
    progress: Progress, plan: Plan, batch: Callable[[int], Any], rows: int, devices: Devices
) -> Iterator[Progress]:
    """The progress after each remaining round. `batch` gives a step's rows, on the devices."""
    saved, losses = progress.state, progress.losses.copy()
    position, steps, back_offs = (
        int(progress.position),
        int(progress.steps),
        int(progress.back_offs),
    )
    while position < len(plan.settings):
        if back_offs == _MAX_BACK_OFFS:
            raise FloatingPointError(
                "Training diverged even with much shorter steps. Use the default preset, or fewer "
                "inducing points."
            )
        # The steps overwrite their state in place, so they get a copy of the one to fall back on.
        state, infos = devices.replicate(jax.tree.map(np.array, saved)), []
        for settings in plan.settings[position] * np.array([0.5**back_offs] * 2 + [1], "f"):
            state, info = step(state, batch(steps), settings, devices)  # Queued: see `ROUND`.
            infos.append(info.loss)
            steps += 1
        state, infos = jax.device_get((state, infos))
        if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((state, infos))):
            saved, losses[position] = state, np.mean(infos) / rows
            position = plan.after(position, losses)
        else:
            back_offs += 1
        yield Progress(saved, position, steps, back_offs, losses)


def batcher(
    rows_at: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    rows: int,
    batch_size: int,
    seed: int,
    devices: Devices,
) -> Callable[[int], Any]:
    """From a step's number to its inputs, residuals and weights, divided among the devices."""
    size = min(batch_size, max(128, batches.bucket(rows)))
    share = devices.share(size)
    own = devices.process * share + np.arange(share)
    if rows <= batch_size:
        whole = devices.shard((*rows_at(own % rows), np.float32(own < rows)))
        return lambda step: whole
    weight = devices.shard(np.float32((own < size) * rows / size))

    @functools.lru_cache(2)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(rows)

    def batch(step: int) -> Any:
        # A batch may span two passes over the rows, so none is short.
        epoch, first = divmod(step * size, rows)
        index = order(epoch)[first : first + size]
        if len(index) < size:
            index = np.concatenate([index, order(epoch + 1)[: size - len(index)]])
        chosen = rows_at(index[own % size])
        return *(chosen if devices.mesh is None else devices.shard(chosen)), weight

    return batch
