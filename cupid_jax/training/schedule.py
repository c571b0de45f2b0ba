"""How far training has come: the learning rate, the best weights so far, and when to stop."""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import numpy as np

from cupid_jax.pure.presets import Settings

INTERVAL = 25  # Steps between two looks at the held-out rows.
_WARM_UP, _PATIENCE = 20, 300  # Steps.
_ANNEALED_SHARE = 0.4


class History(NamedTuple):
    """The losses on held-back rows, after each of `steps` steps."""

    steps: np.ndarray
    epistemic: np.ndarray
    aleatoric: np.ndarray


class Best(NamedTuple):
    """The `weights` with the least held-out `loss`, whose last clear fall was at `step`."""

    weights: Any
    loss: Any = math.inf
    step: Any = 0
    mark: Any = math.inf

    def offered(self, loss: float, weights: Any, step: int) -> Self:
        best = self._replace(loss=loss, weights=weights) if loss < self.loss else self
        return best._replace(step=step, mark=loss) if loss + 0.01 * abs(loss) < self.mark else best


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

    The `paper`'s has no such fall, and looks at the held-out rows once an epoch.
    """

    settings: Settings
    rows: int
    paper: bool

    @property
    def epoch(self) -> int:
        return math.ceil(self.rows / self.settings.batch_size)

    @property
    def interval(self) -> int:
        return min(self.epoch, 1000) if self.paper else INTERVAL

    @property
    def steps(self) -> int:
        """The most steps."""
        wanted = max(self.settings.epochs * self.epoch, self.settings.min_steps)
        return math.ceil(min(wanted, self.settings.max_steps))

    def start(self, weights: Any) -> Progress:
        fall = self.steps if self.paper else round((1 - _ANNEALED_SHARE) * self.steps)
        history = History(np.zeros(0, int), np.zeros(0, np.float32), np.zeros(0, np.float32))
        return Progress(0, fall, self.steps, Best(weights), Best(weights), history)

    def rates(self, progress: Progress, count: int) -> np.ndarray:
        """The share of the optimizer's step to take, at each of the next `count` steps."""
        steps = progress.step + np.arange(count)
        if self.paper:
            return self.settings.decay ** (steps // self.epoch)
        falling = (progress.last - steps) / max(progress.last - progress.fall, 1)
        return np.minimum((steps + 1) / _WARM_UP, falling).clip(0, 1)

    def looked(self, progress: Progress, weights: Any, rest: float, info: Any) -> Progress:
        """`progress` after `weights` gave the held-out losses `info`, and `rest` among them."""
        step, line = progress.step, (progress.step, info.epistemic, info.aleatoric)
        progress = progress._replace(
            rest=progress.rest.offered(rest, weights, step),
            noise=progress.noise.offered(float(info.aleatoric), weights, step),
            history=History(*map(np.append, progress.history, line)),
        )
        patience = 10 * self.interval if self.paper else _PATIENCE
        if step >= progress.fall or step - max(progress.rest.step, progress.noise.step) < patience:
            return progress
        last = step if self.paper else round(step / (1 - _ANNEALED_SHARE))
        return progress._replace(fall=step, last=last)
