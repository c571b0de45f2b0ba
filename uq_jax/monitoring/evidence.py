"""Evidence of a change, which may be looked at after every row for ever.

While nothing changes, a signal's bins are drawn as from a Polya urn: by `reference`, the chance of
the next one is exactly its share p of all the rows so far, those of calibration among them. A bet
with the gains g multiplies its wealth by

    g[bin] / sum(p * g),

whose mean is therefore 1. One unit of money is staked in all, spread over the bets and over the
rows at which a change might start (Shin, Ramdas and Rinaldo 2022). The wealth and the money not yet
staked add up to a martingale, as in Vovk et al. 2021, so by Ville's inequality the wealth ever
reaches 1 / a with a chance of at most a.

Each signal is a martingale only given its own past: another's past tells more about its next bin.
So their wealths must not be added or multiplied. Each has a share of the false alarms instead.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from uq_jax.monitoring.bets import Bets

# After t rows, (1 + t / _EARLY_ROWS) ** -_DECAY of the money is left. So the evidence that a change
# needs grows as 1.25 log t. Half is staked on the first 1,500 rows, and a tenth after a million.
_EARLY_ROWS, _DECAY = 100, 0.25
# Wealth past so many times the limit is given up. It cannot overflow, and falls after a fault ends.
_MOST = 1e20


class Crossing(NamedTuple):
    """(S,) each, from when a signal's wealth first reached its limit; -1 while it has not.

    Attributes:
        row: The row that took it there.
        began: The mean of the rows at which the change may have begun, weighted by their wealth.
        bet: The bet that had won most.
    """

    row: Any
    began: Any
    bet: Any


class Evidence(NamedTuple):
    """For S signals and B bets.

    Attributes:
        rows: How many have been bet on.
        counts: (S, BINS) the urn.
        wealth: (S, B) summed over the starts.
        dated: (S, B) the same sum, with each start's wealth times the number of its row.
    """

    rows: Any
    counts: Any
    wealth: Any
    dated: Any
    crossing: Crossing

    @classmethod
    def start(cls, counts: np.ndarray, bets: Bets) -> Self:
        """Before any row, from the calibration rows' `counts`."""
        nothing, never = np.zeros((len(counts), len(bets.stakes))), np.full(len(counts), -1)
        crossing = Crossing(never, never, never)
        return cls(np.zeros((), int), counts.astype(int), nothing, nothing, crossing)

    def after(
        self, bins: np.ndarray, places: np.ndarray, bets: Bets, limit: float
    ) -> tuple[Self, np.ndarray]:
        """The evidence after (N, S) `bins`, and (N, S) each signal's wealth after each row.

        `places` are the (N,) numbers by which the rows are dated.
        """
        wealth, dated, counts = self.wealth.copy(), self.dated.copy(), self.counts.copy()
        crossing = Crossing(*map(np.copy, self.crossing))
        total, weighted = counts.sum(axis=1, keepdims=True).astype(float), counts @ bets.gains
        bar = np.where(crossing.row < 0, limit, _MOST * limit)
        stakes = _staked(self.rows + np.arange(len(bins)))[:, None] * bets.stakes
        sums, ones = np.empty(bins.shape), np.ones(len(bets.stakes))
        for row, place, stake, summed in zip(bins, places, stakes, sums, strict=True):
            gain = bets.gains.take(row, axis=0)
            factor = gain * total
            factor /= weighted
            weighted += gain
            total += 1
            wealth += stake
            wealth *= factor
            dated += stake * place
            dated *= factor
            if len(rich := np.flatnonzero(np.dot(wealth, ones, out=summed) >= bar)):
                new = rich[crossing.row[rich] < 0]
                crossing.row[new], crossing.bet[new] = place, wealth[new].argmax(axis=1)
                crossing.began[new] = np.round(dated[new].sum(axis=1) / summed[new])
                bar[new] = _MOST * limit
                kept = np.minimum(bar[rich] / summed[rich], 1)[:, None]
                wealth[rich] *= kept
                dated[rich] *= kept
        np.add.at(counts, (np.arange(len(counts)), bins), 1)
        result = type(self)(self.rows + len(bins), counts, wealth, dated, crossing)
        return result, np.minimum(sums, _MOST * limit)


def _staked(rows: np.ndarray) -> np.ndarray:
    """The money that is put on a change starting after so many rows."""
    left = (1 + rows / _EARLY_ROWS) ** -_DECAY
    return -left * np.expm1(-_DECAY * np.log1p(1 / (_EARLY_ROWS + rows)))
