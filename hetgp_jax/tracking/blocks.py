"""What a tracker is told of a block of rows: its cues, its outcomes and the time that it takes."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

# Half-lives suit blocks of up to so many steps. A longer one is like that many longer steps: an
# average of its last few rows says nothing of the next block, and it tests a blend only once.
_LONGEST = 16
GAUSSIAN_SIZE = 2 * NormalDist().pdf(0)  # A Gaussian's mean absolute value, in deviations.
_NODES = (np.arange(16) + 0.5) / 16


class Cues(NamedTuple):
    """What is known of N rows before their truth, for one output. All are in the GP's units.

    Attributes:
        series: (N,) the number of each row's series.
        inputs: (N, K) a column of ones, then some scaled inputs and the scaled prediction.
        correction: (N,) what the GP adds to the prediction.
        aleatoric, epistemic: (N,) the GP's variances.
        unseen: (N,) 1 for rows that the GP was not fitted on, and 0 for its own. There it looks
            better than it is, so they must not decide how far it is trusted.
    """

    series: Any
    inputs: Any
    correction: Any
    aleatoric: Any
    epistemic: Any
    unseen: Any


class Between(NamedTuple):
    """N values that each lie from `low` to `high`. These are equal where a value is known.

    A count, or a target on a bound, gives only a range for its residual.
    """

    low: Any
    high: Any

    def spread_out(self, mean: np.ndarray, size: np.ndarray) -> np.ndarray:
        """(N, Q) equally likely values, if they are Gaussian with this mean absolute deviation.

        The answer's own distribution would not do. Where most targets are 0, the least mismatch
        between its width and `size` would be learned as the truth, again and again.
        """
        from scipy.special import ndtr, ndtri  # It is slow to import.

        low, high, mean = self.low[:, None], self.high[:, None], mean[:, None]
        deviation = size[:, None] / GAUSSIAN_SIZE
        first, last = (ndtr((end - mean) / deviation) for end in (low, high))
        levels = np.clip(first + _NODES * (last - first), 1e-12, 1 - 1e-12)
        return np.clip(mean + deviation * ndtri(levels), low, high)

    def share_below(self, points: np.ndarray) -> np.ndarray:
        """(K,) the share of values up to each of K `points`, if each is uniform in its range."""
        low, high = self.low[:, None], self.high[:, None]
        within = (points - low) / np.where(high > low, high - low, np.inf)
        return np.where(points >= high, 1, within.clip(0, 1)).mean(0)


class Span(NamedTuple):
    """The time that a block of rows takes.

    Attributes:
        steps: How many steps of time that is. All series of a table take a step together.
        pace: How many rows one series has in a step.
    """

    steps: float
    pace: float

    @property
    def slowing(self) -> float:
        """The factor on all half-lives, and the rows that count as one for a blend."""
        return max(self.steps / _LONGEST, 1)

    def kept(self, half_life: int) -> float:
        """The share of an average with this half-life, in steps, that outlasts the block."""
        return 0.5 ** (self.steps / self.slowing / half_life)

    def in_rows(self, *half_lives: int) -> np.ndarray:
        """Half-lives in steps, as rows of one series."""
        return self.pace * self.slowing * np.array(half_lives)
