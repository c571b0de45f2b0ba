"""The training loop of `fit`: one output after another, round by round.

All that decides an output's next round is in its `Progress`, so a checkpoint resumes exactly.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm.auto import tqdm

from hetgp_jax.answers.fading import Fading
from hetgp_jax.hiding.closeness import Closeness
from hetgp_jax.pure.model import Params
from hetgp_jax.pure.step import Info, State, init_on_host, train_step
from hetgp_jax.rows import scaled, screening
from hetgp_jax.rows.sampling import Sample
from hetgp_jax.rows.scaled import Output
from hetgp_jax.rows.scaling import Scaling
from hetgp_jax.rows.sources import Source
from hetgp_jax.settings import Settings
from hetgp_jax.supports.link import Link
from hetgp_jax.supports.support import Support
from hetgp_jax.training import finishing
from hetgp_jax.training.batches import Batch, batcher
from hetgp_jax.training.plan import ROUND, Plan, Step
from uq_jax.hardware.compiling import once_jit, quick_jit
from uq_jax.hardware.devices import Devices
from uq_jax.storage import folders

_MAX_BACK_OFFS = 6  # Steps that diverge at a 32nd of their length will not be mended by less.
# Code that is not optimised compiles in a quarter of the time, and a step takes twice as long. That
# pays if all the steps that may be taken come to fewer rows than this, as 256 rows do by default.
_BRIEF_ROWS = 2**17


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
    """What training gives. Every array has a first axis over the outputs.

    `link` is None if all of them can be any number.
    """

    params: Params
    fading: Fading
    scaling: Scaling
    link: Link | None


class Training:
    """The training of all outputs on a sample, from the start or from the settings' checkpoint.

    Args:
        source: Of the sample. A checkpoint may need to read it again.
    """

    def __init__(self, sample: Sample, settings: Settings, source: Source) -> None:
        preset, rows = settings.preset, len(sample.rows.x)
        call = sample.total, rows, settings.seed, repr((preset, sample.layout, sample.supports))
        saved = settings.checkpoint.open(call, sample.digest, [source.reader])
        self.settings, self.linked = settings, set(sample.supports) != {Support()}
        self.scaling = Scaling.of(sample.rows, sample.weights, preset)
        if saved:  # A loader that shuffles may have given another sample this time.
            self.scaling = folders.fill(self.scaling, saved, "scaling")
        self.outputs = scaled.outputs(sample, self.scaling, settings.seed)
        starts = scaled.inducing_points(self.outputs, preset)
        self.runs = [self._start(*pair) for pair in zip(self.outputs, starts, strict=True)]
        if saved:
            self.runs = folders.fill(self.runs, saved, "runs")
            cuttings = folders.fill([each.cutting for each in self.outputs], saved, "cuttings")
            self.outputs = [
                o._replace(cutting=c) for o, c in zip(self.outputs, cuttings, strict=True)
            ]

    def as_it_stands(self) -> Model:
        """The model before `run`, whose GPs have the shapes of those after it."""
        params = _stacked([run.state.params._replace(warp=None) for run in self.runs])
        fading = Fading.never(len(self.runs), params.mean.inducing.shape[-1])
        return Model(params, fading, self.scaling, None)

    def run(self) -> Model:
        """Take every round that is left, and finish."""
        checkpoint, hidden = self.settings.checkpoint, None if self.settings.progress else True
        steps = sum(int(run.steps) for run in self.runs)
        with tqdm(desc="HetGP", unit=" steps", leave=False, disable=hidden) as bar:
            for output in range(len(self.runs)):
                for progress in self._rounds(output):
                    self.runs[output] = progress
                    if checkpoint.due(steps, steps + ROUND):
                        checkpoint.save(self._kept())
                    steps += ROUND
                    bar.update(ROUND)
            checkpoint.finish()
            return self.settings.devices.first(self._finished())

    def _start(self, output: Output, points: np.ndarray) -> Progress:
        preset, first = self.settings.preset, slice(screening.ROWS)
        relevance = screening.log_relevance(
            output.inputs_at(first), output.residual[output.order[first]]
        )
        state = init_on_host(points, preset, relevance, output.cutting.first)
        rounds = len(Plan.of(preset, len(output.order)).rounds)
        return Progress(state, 0, 0, 0, np.full(rounds, np.inf))

    def _kept(self) -> dict[str, Any]:
        cuttings = [output.cutting for output in self.outputs]
        return {"scaling": self.scaling, "cuttings": cuttings, "runs": self.runs}

    def _finished(self) -> Model:
        closeness, each = Closeness(self.outputs[0].x, self.outputs[0].order), []
        for output, run in zip(self.outputs, self.runs, strict=True):
            rng = np.random.default_rng(self.settings.seed)
            each.append(finishing.finished(run.state.params, output, closeness, rng))
        params, fading, link, offset = _stacked(each)
        scaling = self.scaling._replace(offset=offset)
        return Model(params, fading, scaling, link if self.linked else None)

    def _rounds(self, output: int) -> Iterator[Progress]:
        """One output's progress after each round that it has left."""
        settings, own = self.settings, self.outputs[output]
        devices = settings.devices.for_steps(min(settings.preset.batch_size, len(own.order)))
        plan, rows = Plan.of(settings.preset, len(own.order)), own.weight.sum()
        batch_at = batcher(
            own.rows_at, len(own.order), settings.preset.batch_size, settings.seed, devices
        )
        visited = (
            len(self.outputs)
            * len(plan.rounds)
            * ROUND
            * min(len(own.x), settings.preset.batch_size)
        )
        run, brief = self.runs[output], visited < _BRIEF_ROWS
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
                shortened = step.shortened(0.5**back_offs)
                state, info = train(state, batch_at(steps), shortened, devices, brief)
                step_losses.append(info.loss)
                steps += 1
            # Every process uses the first one's values, so that rounding cannot part them.
            state, step_losses = settings.devices.first(jax.device_get((state, step_losses)))
            if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((state, step_losses))):
                sound, losses[position] = state, np.mean(step_losses) / rows
                position = plan.after(position, losses)
            else:
                back_offs += 1
            yield Progress(sound, position, steps, back_offs, losses)


def train(
    state: State, batch: Batch, step: Step, devices: Devices, brief: bool = False
) -> tuple[State, Info]:
    """The one program that training compiles: in haste, for a fit that is `brief`."""
    return (_hasty_step if brief else _quick_step)(state, batch, step, devices)


def _step(state: State, batch: Batch, step: Step, devices: Devices) -> tuple[State, Info]:
    return devices.whole(train_step(state, *batch, **step._asdict()))


_hasty_step, _quick_step = (
    jit(_step, donate_argnums=0, static_argnums=3) for jit in (once_jit, quick_jit)
)


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
