"""How far training has come: the learning rate, the best weights so far, and when to stop."""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import numpy as np

from cupid_jax.pure.presets import Preset, Settings

_LONGEST_INTERVAL = 1000  # Steps between two looks at the held-out rows, however long an epoch is.
_CLEAR_FALL = 0.01  # A loss that falls by a smaller share than this has stalled.


class History(NamedTuple):
    """The losses on held-back rows, after each of `steps` steps."""

    steps: Any
    epistemic: Any
    aleatoric: Any

    @classmethod
    def empty(cls) -> Self:
        """That of no training."""
        return cls(np.zeros(0, int), np.zeros(0, np.float32), np.zeros(0, np.float32))


class Best(NamedTuple):
    """The `variables` with the least held-out `loss`. It last fell clearly at `step`, to `mark`."""

    variables: Any
    loss: Any = math.inf
    step: Any = 0
    mark: Any = math.inf

    def offered(self, loss: float, variables: Any, step: int) -> Self:
        best = self._replace(loss=loss, variables=variables) if loss < self.loss else self
        return (
            best._replace(step=step, mark=loss)
            if loss + _CLEAR_FALL * abs(loss) < self.mark
            else best
        )


class Progress(NamedTuple):
    """What a checkpoint holds beside the weights and the optimizer's state.

    Attributes:
        step: The number of steps taken.
        fall, last: The step at which the rate starts to fall, and that at which training ends.
        rest, noise: The best by the epistemic or the whole loss, and by the aleatoric one.
    """

    step: Any
    fall: Any
    last: Any
    rest: Best
    noise: Best
    history: History


@dataclasses.dataclass(frozen=True)
class Schedule:
    """For `rows` rows: a constant rate until the losses stall or most steps are spent, then a fall.

    A user's own optimizer sets its own rate, so only the default one is `annealed`.
    """

    preset: Preset
    settings: Settings
    rows: int
    annealed: bool

    @property
    def batch_size(self) -> int:
        return min(self.settings.batch_size, self.rows)

    @property
    def epoch(self) -> int:
        return math.ceil(self.rows / self.batch_size)

    @property
    def interval(self) -> int:
        return self.preset.look_every or min(self.epoch, _LONGEST_INTERVAL)

    @property
    def steps(self) -> int:
        """The most steps."""
        wanted = max(self.settings.epochs * self.epoch, self.settings.min_steps)
        return math.ceil(min(wanted, self.settings.max_steps))

    def start(self, variables: Any) -> Progress:
        fall = round((1 - self.preset.annealed_share) * self.steps)
        return Progress(0, fall, self.steps, Best(variables), Best(variables), History.empty())

    def rates(self, progress: Progress, count: int) -> np.ndarray:
        """The share of the optimizer's step to take, at each of the next `count` steps."""
        if not self.annealed:
            return np.ones(count)
        steps = progress.step + np.arange(count)
        rising = (steps + 1) / self.preset.warm_up
        falling = (progress.last - steps) / max(progress.last - progress.fall, 1)
        return np.minimum(rising, falling).clip(0, 1) * self.settings.decay ** (steps // self.epoch)

    def looked(self, progress: Progress, variables: Any, rest: float, info: Any) -> Progress:
        """`progress` after `variables` gave the held-out losses `info`, and `rest` among them."""
        step, line = progress.step, (progress.step, info.epistemic, info.aleatoric)
        progress = progress._replace(
            rest=progress.rest.offered(rest, variables, step),
            noise=progress.noise.offered(float(info.aleatoric), variables, step),
            history=History(*map(np.append, progress.history, line)),
        )
        patience = self.preset.patience * self.interval
        if step >= progress.fall or step - max(progress.rest.step, progress.noise.step) < patience:
            return progress
        last = round(step / (1 - self.preset.annealed_share))
        return progress._replace(fall=step, last=last)
