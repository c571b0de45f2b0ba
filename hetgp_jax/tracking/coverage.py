"""Keeps the long-run coverage, by moving each quantile after the rows that it was given for.

A quantile that too many rows exceed moves up, as in adaptive conformal inference (Gibbs and Candès
2021). It is held as a normal score, which takes the gradient steps of quantile tracking
(Angelopoulos, Candès and Tibshirani 2023). The steps add up in sums that may cross, and answers use
the nearest scores that do not.

A sum cannot grow once its quantile lies beyond all errors. So if the errors are bounded, the steps
cancel, and the share of rows below each quantile tends to its level.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.answers.bending import LEVELS, SCORES
from hetgp_jax.tracking.blocks import Between, Span

# A step is this share of the way to the level: more at first, as for a plain average that began
# with so many steps. One block of rows moves a level by at most the last.
_RATE, _FIRST_STEPS, _FIRST_GAIN, _LONGEST_STEP = 0.005, 100, 2.0, 0.15
# Steps are in probability, and a normal density turns them into scores. Without its floor, one far
# row would throw the outermost quantile far out.
_DENSITY = np.maximum(np.exp(-(SCORES**2) / 2) / np.sqrt(2 * np.pi), 0.1)
# Neighbouring quantiles stay this share of their usual distance apart, so that a density remains.
_LEAST_GAP = 0.002
# Where targets tie, as in a series that stands still, even an interval of no width holds them all.
# The sums may cross only so far, or that surplus would later be paid back in misses.
_MOST_CROSSED = 0.25


class Coverage(NamedTuple):
    """The state of K quantiles.

    Attributes:
        sums: (K,) the scores that the steps add up to.
        scores: (K,) those to which the quantiles move.
        steps: How many steps of time were seen.
    """

    sums: Any
    scores: Any
    steps: Any

    @classmethod
    def first(cls) -> Self:
        return cls(SCORES, SCORES, np.zeros(()))

    def learned(self, ranks: Between, span: Span) -> Self:
        """With the (N,) `cdf` of the next targets, by the answers that were given for them."""
        from scipy.optimize import isotonic_regression  # It is slow to import.

        steps = self.steps + span.steps
        rate = min(span.steps * max(_RATE, _FIRST_GAIN / (steps + _FIRST_STEPS)), _LONGEST_STEP)
        sums = self.sums + rate * (LEVELS - ranks.share_below(LEVELS)) / _DENSITY

        gaps = _LEAST_GAP * SCORES
        scores = isotonic_regression(sums - gaps, weights=_DENSITY).x + gaps
        return type(self)(sums.clip(scores - _MOST_CROSSED, scores + _MOST_CROSSED), scores, steps)
