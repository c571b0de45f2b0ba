"""What a tracker is told of a block of rows, and how much it forgets for each."""

from typing import Any, NamedTuple

import numpy as np


class Cues(NamedTuple):
    """What is known of N rows before their truth, for one output. All are in the GP's units.

    Attributes:
        series: (N,) the number of each row's series.
        inputs: (N, K) a column of ones, then some scaled inputs and the scaled prediction.
        correction: (N,) what the GP adds to the prediction.
        aleatoric, epistemic: (N,) the GP's variances.
        unseen: 1 for rows that the GP was not fitted on, and 0 for its own. There it looks better
            than it is, so they must not decide how far it is trusted.
    """

    series: Any
    inputs: Any
    correction: Any
    aleatoric: Any
    epistemic: Any
    unseen: float


class Span(NamedTuple):
    """The time that a block of rows takes.

    Attributes:
        steps: How many steps of time that is. All series of a table take a step together.
        pace: How many rows one series has in a step.
    """

    steps: float
    pace: float

    def kept(self, half_life: int) -> float:
        """The share of an average with this half-life, in steps, that outlasts the block."""
        return 0.5 ** (self.steps / half_life)

    def in_rows(self, *half_lives: int) -> np.ndarray:
        """Half-lives in steps, as rows of one series."""
        return self.pace * np.array(half_lives)
