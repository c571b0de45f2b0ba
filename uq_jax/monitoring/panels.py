"""The tests of one kind of signal, with the randomness that they need."""

from typing import Any, NamedTuple, Self

import numpy as np

from uq_jax.monitoring import bets
from uq_jax.monitoring.bets import Bets
from uq_jax.monitoring.evidence import Evidence
from uq_jax.monitoring.reference import Reference, Usual

# The wealth of the bets shows which bins came last, and for a table those would outline a row. So
# each column's bins wait in a pool of so many, and leave it at random, each on its own.
_POOL = 5


class Kind(NamedTuple):
    """A kind of signal: its `name`, its `share` of the false alarms, and the size of its `pool`."""

    name: str
    share: float
    pool: int = 0

    @property
    def bets(self) -> Bets:
        return bets.on_a_rise() if self.name == "losses" else bets.on_any_change()

    def usual(self, reference: Reference) -> Usual:
        return getattr(reference, self.name)

    def worth(self, signals: int) -> float:
        """The share of the false alarms that each of so many signals has."""
        return self.share / max(signals, 1)


SCORES = Kind("scores", 0.45)
COLUMNS = Kind("columns", 0.25, _POOL)
ANSWERS = Kind("answers", 0.1)
LOSSES = Kind("losses", 0.2)
KINDS = SCORES, COLUMNS, ANSWERS, LOSSES


class Panel(NamedTuple):
    """The state of S signals of one kind.

    Attributes:
        rows: How many it has been given.
        waiting: (S, pool) bins that are not yet bet on, sorted. -1 is an empty place.
    """

    rows: Any
    waiting: Any
    evidence: Evidence

    @classmethod
    def start(cls, kind: Kind, usual: Usual) -> Self:
        """Before any row."""
        waiting = np.full((len(usual.names), kind.pool), -1, np.int8)
        return cls(np.zeros((), int), waiting, Evidence.start(usual.counts, kind.bets))

    def after(
        self, kind: Kind, usual: Usual, values: Any, places: Any, limit: float, seed: int
    ) -> tuple[Self, np.ndarray]:
        """`Evidence.after` for (N, S) `values`, with noise that only the `seed` and row decide."""
        if not values.size:
            return self, np.zeros(values.shape)
        rows, count = values.shape
        bits = np.random.PCG64([seed, KINDS.index(kind)]).advance(2 * count * int(self.rows))
        noise, picks = np.random.Generator(bits).random((rows, 2, count)).swapaxes(0, 1)
        bins, waiting = usual.bins(values, noise), self.waiting
        filling = min(max(kind.pool - int(self.rows), 0), len(bins))
        if kind.pool:
            waiting, bins = _through_pool(waiting, bins, picks, filling)
        evidence, wealth = self.evidence.after(bins[filling:], places[filling:], kind.bets, limit)
        wealth = np.concatenate([np.zeros((filling, count)), wealth])
        return type(self)(self.rows + rows, waiting, evidence), wealth


def _through_pool(
    waiting: np.ndarray, bins: np.ndarray, uniform: np.ndarray, filling: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pool after each row of `bins` has joined it and one has left, and (N, S) those that left.

    Which leaves does not depend on the bins, so they are still drawn as from the urn. For the first
    `filling` rows an empty place leaves.
    """
    count, size = waiting.shape
    pool, left = np.column_stack([waiting, bins[0]]), np.empty_like(bins)
    picks = (uniform * (size + 1)).astype(int)
    picks[:filling] = 0
    picks += (size + 1) * np.arange(count)
    free = size + (size + 1) * np.arange(count)
    for row, pick, leaving in zip(bins, picks, left, strict=True):
        pool.put(free, row)
        pool.sort(axis=1)
        pool.take(pick, out=leaving)
        free = pick
    pool.put(free, bets.BINS)
    return np.sort(pool, axis=1)[:, :size], left
