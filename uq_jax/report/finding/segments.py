"""Finds the kinds of row on which something fails more often than chance can explain.

Every level and every run of ranges of every column is tested, and the chance of a false finding is
shared among them all (Bonferroni). The clearest is narrowed by a second column if that helps beyond
chance too. Its rows are then set aside, and the search goes on.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from uq_jax.report.estimates import Estimate
from uq_jax.report.finding.columns import Column

_CHANCE = 0.05  # Of a false finding, in each of a report's two searches.
# No method is exact, and enough rows would show that. So failures must be this many times as
# frequent as was claimed: 94% coverage for 95% is not named.
_MARGIN = 1.2
_FEWEST_ROWS = 10  # Fewer are too few to act on, and would make every identifier a candidate.


class Segment(NamedTuple):
    """A kind of row that a report names.

    Attributes:
        name: The condition that picks it, such as "town = Ely".
        where: (N,) true for its rows.
        figure: What is worse there: "coverage", "wrong" or "RMSE".
        here, elsewhere: That figure on its rows, and on all others.
    """

    name: str
    where: np.ndarray
    figure: str
    here: Estimate
    elsewhere: Estimate

    def __repr__(self) -> str:
        return (
            f"Segment({self.name!r}, rows={self.where.sum()}, {self.figure}={self.here.value:.3g})"
        )


class Trials(NamedTuple):
    """For independent rows: the share of each that `failed`, and the `claimed` chance of that.

    Without a claim, rows are only compared with each other.
    """

    failed: np.ndarray
    claimed: np.ndarray | None = None


class _Found(NamedTuple):
    column: Column
    name: str
    where: np.ndarray


def search(
    trials: Trials, columns: Sequence[Column], counted: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """The name and the rows of each segment among the rows `counted`, the clearest first."""
    left = counted
    while found := _clearest(trials, columns, left):
        others = [column for column in columns if column is not found.column]
        if narrower := _clearest(trials, others, found.where & left):
            name, where = f"{found.name} and {narrower.name}", found.where & narrower.where
        else:
            name, where = found.name, found.where
        yield name, where & counted
        left = left & ~where


def _clearest(trials: Trials, columns: Sequence[Column], among: np.ndarray) -> _Found | None:
    claimed = np.ones(len(among)) if trials.claimed is None else trials.claimed
    amounts = among * np.stack([np.ones(len(among)), trials.failed, claimed])
    all_rows, all_failed, all_claimed = amounts.sum(axis=1)
    tested, candidates = 0, []
    for column in columns:
        by_level = [np.bincount(column.codes, each, len(column.levels)) for each in amounts]
        sums, (start, stop) = np.pad(by_level, ((0, 0), (1, 0))).cumsum(axis=1), column.runs()
        rows, failed, expected = sums[:, stop] - sums[:, start]
        eligible = (rows >= _FEWEST_ROWS) & (rows <= all_rows - _FEWEST_ROWS)
        tested += eligible.sum()
        # Of all failures, more fall here than its share of the claims; and more than were claimed.
        share = expected / max(all_claimed, np.finfo(float).tiny)
        p_values = _tail(failed, all_failed, share)
        if trials.claimed is not None:
            p_values = np.maximum(p_values, _tail(failed, rows, _MARGIN * expected / rows.clip(1)))
        for run in np.flatnonzero(eligible & (p_values <= _CHANCE)):
            evidence = _evidence(failed[run], all_failed, share[run])
            candidates.append((p_values[run], evidence, column, start[run], stop[run]))
    passed = [each for each in candidates if each[0] <= _CHANCE / tested]
    if not passed:
        return None
    _, _, column, first, last = max(passed, key=lambda each: each[1])
    return _Found(
        column, column.named(first, last), (first <= column.codes) & (column.codes < last)
    )


def _tail(failures: np.ndarray, trials: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """The binomial chance of so many or more. Unequal chances of that mean make it no larger."""
    others = np.maximum(trials - failures, 0) + 1
    return special.betainc(np.maximum(failures, 1e-9), others, chance.clip(0, 1))


def _evidence(failed: float, of_all: float, share: float) -> float:
    """The log likelihood ratio of Kulldorff's scan, which still ranks where p-values underflow."""
    others = max(of_all - failed, 0)
    return special.rel_entr(
        [failed, others], [of_all * share, of_all * max(1 - share, 1e-12)]
    ).sum()
