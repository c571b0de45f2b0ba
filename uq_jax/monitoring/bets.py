"""The bins into which a signal is sorted, and the changes among them that are bet on.

A bet gives each bin a gain: how many times as likely it is after that change. No choice here can
break the bound on false alarms. It only decides which changes are found soonest.
"""

import functools
from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

# The share of calibration rows below each edge. The outer bins are narrow, since a row tells the
# more the rarer its bin is.
_LOWER_EDGES = np.array([1 / 128, 1 / 32, 3 / 32, 3 / 16, 1 / 3])
EDGES = np.concatenate([_LOWER_EDGES, [1 / 2], 1 - _LOWER_EDGES[::-1]])
BINS = len(EDGES) + 1

_WIDTHS = np.diff(EDGES, prepend=0, append=1)
_UNCHANGED = 0.02  # Each bet allows for this share of usual rows, so that one cannot ruin it.
_GRAIN = 2.0**-12  # Sums of such multiples are exact, and so do not depend on the batches.
# Moves, in deviations, with their stakes. A small move gains slowly, so a large stake saves it the
# most rows. Each is twice the last, which loses at most a ninth of the gain for those between.
_MOVES = {0.25: 4, 0.5: 3, 1: 2, 2: 1}
_SPREADS = {0.4: 1, 0.75: 2, 1.3: 2, 2: 1}  # Factors on the deviation, likewise.
_STUCK, _STUCK_STAKE = 0.6, 0.25  # This share of the rows falls into one bin.
_STRAYS = 0.04, 0.2  # These shares of the rows fall into an outermost bin.
_RISES = 1.5, 2.5  # Factors on the rate of the worst losses, such as wrong answers.


class Bet(NamedTuple):
    """A change: in a few `words`, as the (BINS,) `chances` of the bins, and the `stake` on it."""

    words: str
    chances: np.ndarray
    stake: float = 1


class Bets(NamedTuple):
    """B bets: their `words`, their (BINS, B) `gains`, and (B,) `stakes` that add up to 1."""

    words: tuple[str, ...]
    gains: np.ndarray
    stakes: np.ndarray


@functools.cache
def on_any_change() -> Bets:
    """For scores and columns, of which too low or too steady is as strange as too high."""
    bets = []
    for move, stake in _MOVES.items():
        bets += [Bet("higher", _normal(move, 1), stake), Bet("lower", _normal(-move, 1), stake)]
    for factor, stake in _SPREADS.items():
        words = "more spread out" if factor > 1 else "less spread out"
        bets.append(Bet(words, _normal(0, factor), stake))
    for share in _STRAYS:
        bets += [Bet("often very low", _into(0, share)), Bet("often very high", _into(-1, share))]
    places = "far lower", *["bunched together"] * (BINS - 2), "far higher"
    bets += [Bet(words, _into(k, _STUCK), _STUCK_STAKE) for k, words in enumerate(places)]
    return _table(bets)


@functools.cache
def on_a_rise() -> Bets:
    """For losses, whose fall breaks no promise."""
    bets = [Bet("higher", _normal(move, 1), stake) for move, stake in _MOVES.items()]
    for first in range(BINS // 2, BINS):
        for factor in _RISES:
            bets.append(Bet("higher", _WIDTHS * np.where(np.arange(BINS) < first, 1, factor)))
    bets += [Bet("often very high", _into(-1, share)) for share in (*_STRAYS, _STUCK)]
    return _table(bets)


def _normal(mean: float, deviation: float) -> np.ndarray:
    """The bins' chances for a signal that was standard normal, and now has these moments."""
    below = [NormalDist(mean, deviation).cdf(NormalDist().inv_cdf(edge)) for edge in EDGES]
    return np.diff(below, prepend=0, append=1)


def _into(place: int, share: float) -> np.ndarray:
    return (1 - share) * _WIDTHS + share * np.eye(BINS)[place]


def _table(bets: Iterable[Bet]) -> Bets:
    words, chances, stakes = zip(*bets, strict=True)
    gains = _UNCHANGED + (1 - _UNCHANGED) * np.transpose(chances / _WIDTHS)
    gains = np.ascontiguousarray(np.round(gains / _GRAIN) * _GRAIN)
    return Bets(words, gains, np.array(stakes) / sum(stakes))
