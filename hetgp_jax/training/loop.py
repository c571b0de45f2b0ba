"""The training loop of `fit`: one output after another, round by round.

All that decides an output's next round is in its `Progress`, so a checkpoint resumes exactly.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from hetgp_jax.answers.fading import Fading
from hetgp_jax.hiding.closeness import Closeness
from hetgp_jax.pure.model import Params
from hetgp_jax.pure.step import Info, State, init_on_host, train_step
from hetgp_jax.rows.sampling import Sample
from hetgp_jax.rows.scaled import Scaled
from hetgp_jax.rows.scaling import Scaling
from hetgp_jax.rows.sources import Source
from hetgp_jax.settings import Settings
from hetgp_jax.training import finishing
from hetgp_jax.training.batches import Batch, batcher
from hetgp_jax.training.plan import ROUND, Plan, Step
from uq_jax.hardware.compiling import quick_jit
from uq_jax.hardware.devices import Devices
from uq_jax.storage import folders

_MAX_BACK_OFFS = 6  # Steps that diverge at a 32nd of their length will not be mended by less.


class Progress(NamedTuple):
    """How far one output's training has come, in host arrays.

    Attributes:
        state: After the last round that ended well.
        position: Of the next round in the plan.
        steps: Taken so far, which picks the next batch.
        back_offs: How often a round diverged. Each halves the steps.
        losses: The mean loss a row of each round in the plan; infinite until it is taken.
    """

    state: State
    position: int
    steps: int
    back_offs: int
    losses: np.ndarray


class Model(NamedTuple):
    """What training gives. Every array has a first axis over the outputs."""

    params: Params
    fading: Fading


class Training:
    """The training of all outputs on a sample, from the start or from the settings' checkpoint.

    Args:
        source: Of the sample. A checkpoint may need to read it again.
    """

    def __init__(self, sample: Sample, settings: Settings, source: Source) -> None:
        preset, rows = settings.preset, len(sample.rows.x)
        call = sample.total, rows, settings.seed, repr((preset, sample.layout))
        saved = settings.checkpoint.open(call, sample.digest, [source.reader])
        self.settings, self.plan = settings, Plan.of(preset, rows)
        self.scaling = Scaling.of(*sample.rows, preset)
        if saved:  # A loader that shuffles may have given another sample this time.
            self.scaling = folders.fill(self.scaling, saved, "scaling")
        self.scaled = Scaled.of(sample.rows, self.scaling, settings.seed)
        self.runs = [
            Progress(init_on_host(points, preset), 0, 0, 0, np.full(len(self.plan.rounds), np.inf))
            for points in self.scaled.inducing_points(preset)
        ]
        if saved:
            self.runs = folders.fill(self.runs, saved, "runs")

    def as_it_stands(self) -> Model:
        """The model before `run`, which has the shapes of the one after it."""
        params = _stacked([run.state.params for run in self.runs])
        return Model(params, Fading.never(len(self.runs), params.mean.inducing.shape[-1]))

    def run(self) -> Model:
        """Take every round that is left, and finish."""
        checkpoint, hidden = self.settings.checkpoint, None if self.settings.progress else True
        steps = sum(int(run.steps) for run in self.runs)
        # A CPU's Cholesky factors come from SciPy's BLAS, whose idle threads spin against XLA's.
        with (
            _thread_pools().limit(limits=1, user_api="blas"),
            tqdm(desc="HetGP", unit=" steps", leave=False, disable=hidden) as bar,
        ):
            for output in range(len(self.runs)):
                for progress in self._rounds(output):
                    self.runs[output] = progress
                    if checkpoint.due(steps, steps + ROUND):
                        checkpoint.save({"scaling": self.scaling, "runs": self.runs})
                    steps += ROUND
                    bar.update(ROUND)
            checkpoint.finish()
            return self.settings.devices.first(self._finished())

    def _finished(self) -> Model:
        closeness = Closeness(self.scaled.x, self.scaled.orders[0])
        each = []
        for output, run in enumerate(self.runs):
            rng = np.random.default_rng(self.settings.seed)
            each.append(finishing.finished(run.state.params, self.scaled, output, closeness, rng))
        return Model(*_stacked(each))

    def _rounds(self, output: int) -> Iterator[Progress]:
        """One output's progress after each round that it has left."""
        settings, plan, rows = self.settings, self.plan, len(self.scaled.x)
        rows_at, devices = functools.partial(self.scaled.rows_at, output), settings.devices
        batch_at = batcher(rows_at, rows, settings.preset.batch_size, settings.seed, devices)
        run = self.runs[output]
        sound, losses = run.state, run.losses.copy()
        position, steps, back_offs = int(run.position), int(run.steps), int(run.back_offs)
        while position < len(plan.rounds):
            if back_offs == _MAX_BACK_OFFS:
                raise FloatingPointError(
                    "Training diverged even with much shorter steps. Use the default preset, or "
                    "fewer inducing points."
                )
            # Steps overwrite their state in place, so they get a copy of the one to fall back on.
            state, step_losses = devices.replicate(jax.tree.map(np.array, sound)), []
            for step in plan.rounds[position]:
                state, info = train(state, batch_at(steps), step.shortened(0.5**back_offs), devices)
                step_losses.append(info.loss)
                steps += 1
            state, step_losses = jax.device_get((state, step_losses))
            if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((state, step_losses))):
                sound, losses[position] = state, np.mean(step_losses) / rows
                position = plan.after(position, losses)
            else:
                back_offs += 1
            yield Progress(sound, position, steps, back_offs, losses)


@functools.partial(quick_jit, donate_argnums=0, static_argnums=3)
def train(state: State, batch: Batch, step: Step, devices: Devices) -> tuple[State, Info]:
    """The one program that training compiles."""
    return devices.whole(train_step(state, *batch, **step._asdict()))


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Only a library that is loaded can be found.

    return ThreadpoolController()
