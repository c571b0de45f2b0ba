"""The settings of every step of a fit, in rounds: warm up, train, wind down, refit the noise."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.pure.presets import Preset

ROUND = 20  # Steps that are queued on the device between two looks at the loss.
# Long and lenient enough for the mean's kernel to find the columns that matter: see `loss`.
_WARM_UP_ROUNDS, _WARM_UP_STRICTNESS = 2, 0.05
# The optimizer's rate falls between these while winding down.
_FIRST_WINDING_RATE, _LAST_WINDING_RATE = 0.7, 0.05
# On minibatches the natural step is shorter, and falls with that rate, so that it averages over
# several of them. It falls no further than lets the posteriors keep up with the kernels.
_MINIBATCH_STEP, _LEAST_WINDING_STEP = 0.8, 0.2
# A minibatch's loss is noisy, so it takes more rounds to tell that it has stalled, and to settle.
_MINIBATCH_PATIENCE, _MINIBATCH_WINDING_ROUNDS = 3, 2


class Step(NamedTuple):
    """The arguments of `train_step` that change during a fit."""

    step_size: Any
    rate: Any
    strictness: Any

    @classmethod
    def of(cls, step_size: float, rate: float = 1.0, strictness: float = 1.0) -> Self:
        """In float32, so that all steps share one compiled program."""
        return cls(np.float32(step_size), np.float32(rate), np.float32(strictness))

    def shortened(self, factor: float) -> Self:
        """With both the natural step and the optimizer's multiplied by `factor`."""
        return self.of(factor * self.step_size, factor * self.rate, self.strictness)


Round = list[Step]


class Plan(NamedTuple):
    """The rounds of one output's training.

    Attributes:
        rounds: All that may be taken, in order.
        main: The positions of those between warming up and winding down.
        patience, tolerance: The rest of `main` is skipped once the last `patience` rounds gain
            less than `tolerance`, in nats a row. With None it never is.
    """

    rounds: list[Round]
    main: range
    patience: int
    tolerance: float | None

    @classmethod
    def of(cls, preset: Preset, rows: int) -> Self:
        """For a table of so many `rows`."""
        minibatches = rows > preset.batch_size
        size = preset.step_size * (_MINIBATCH_STEP if minibatches else 1)
        lenient = [Step.of(size, strictness=_WARM_UP_STRICTNESS)] * ROUND
        first = [lenient] * _WARM_UP_ROUNDS if preset.warm_up else []
        middle = [[Step.of(size)] * ROUND] * math.ceil(preset.max_steps / ROUND)
        last = [*_winding(size, minibatches), _refit(size, minibatches)] if preset.wind_down else []
        return cls(
            rounds=first + middle + last,
            main=range(len(first), len(first) + len(middle)),
            patience=_MINIBATCH_PATIENCE if minibatches else 1,
            tolerance=preset.tolerance,
        )

    def after(self, position: int, losses: np.ndarray) -> int:
        """The position of the round that follows the one at `position`, given each one's loss."""
        seen = losses[self.main.start : position + 1]
        if self.tolerance is None or position not in self.main or len(seen) <= self.patience:
            return position + 1
        gain = seen[: -self.patience].min() - seen[-self.patience :].min()
        return self.main.stop if gain < self.tolerance else position + 1


def _winding(size: float, minibatches: bool) -> list[Round]:
    """Rounds whose rate falls nearly to nothing, so that the kernels settle."""
    count = ROUND * (_MINIBATCH_WINDING_ROUNDS if minibatches else 1)
    steps = [
        Step.of(size * max(rate, _LEAST_WINDING_STEP) if minibatches else size, rate)
        for rate in np.linspace(_FIRST_WINDING_RATE, _LAST_WINDING_RATE, count)
    ]
    return [steps[start : start + ROUND] for start in range(0, count, ROUND)]


def _refit(size: float, minibatches: bool) -> Round:
    """A round that moves only the posteriors, to take out noise that would be counted twice.

    The inducing points cannot describe all of the mean. Training counts the variance that they
    miss as noise, and a prediction adds it again as epistemic. A strictness of 0 stops the first.
    """
    # Steps of 1/2, 1/3, 1/4 and so on weigh all minibatches alike.
    sizes = size / np.arange(2, ROUND + 2) if minibatches else np.full(ROUND, size)
    return [Step.of(each, rate=0, strictness=0) for each in sizes]
