"""What the calibration rows say is usual: for each signal, some bins and how many rows each held.

The edges are calibration values of fixed ranks. Whatever a signal's distribution, the chances of
such bins follow a Dirichlet distribution, whose parameters are the gaps between those ranks. So the
few calibration rows' own sampling error is known exactly, and `evidence` allows for it.

That needs values without ties, and rounding must not move a whole tie across an edge. So every
value, old or new, is first blurred by a little noise. Nor is an edge then any row's own value.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from uq_jax.monitoring import bets
from uq_jax.monitoring.readings import Outcomes, Readings, Signals
from uq_jax.rows import batches, digests

FEWEST_ROWS = 20  # With fewer, hardly any change could gather enough evidence.
_MOST_ROWS = 20_000  # Half as many still put 78 rows in the narrowest bin, which is plenty.
_OUTER_ROWS = 5  # The fewest in an outermost bin, so that no edge gives an extreme value away.
# The width of the noise: in a score's own units, or as a share of a column's spread. It is also at
# least a hundred times single precision's rounding of a column's values.
_BLUR, _LEAST_BLUR = 0.05, 1e-5
_OF_ZEROS = 1e-30  # The width for a column that is always 0, in which any other value is news.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Usual:
    """The bins of S signals with these `names`.

    Attributes:
        edges: (S, BINS - 1), rising. Where rows are few some are equal, with an empty bin between.
        counts: (S, BINS) the gaps between the edges' ranks, which add up to the rows plus one.
        blur: (S,) the width of the uniform noise.
    """

    edges: Any
    counts: Any
    blur: Any
    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, signals: Signals, *, in_units: bool = False) -> Self:
        """From at least `FEWEST_ROWS` calibration rows, in any order."""
        values = np.sort(signals.values, axis=0)
        rows, count = values.shape
        blur = _blur_of_columns(values) if in_units else np.full(count, _BLUR)
        # The seed is not kept, and cannot be found without the rows.
        noise = np.random.default_rng(digests.of(values)).uniform(-0.5, 0.5, values.shape)
        ranks = np.round(bets.EDGES * (rows + 1)).astype(int)
        ranks = ranks.clip(_OUTER_ROWS, rows + 1 - _OUTER_ROWS)
        edges = np.sort(values + blur * noise, axis=0)[ranks - 1].T
        counts = np.tile(np.diff(ranks, prepend=0, append=rows + 1), (count, 1))
        return cls(edges, counts.astype(np.int32), blur, signals.names)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            np.concatenate([self.edges, other.edges]),
            np.concatenate([self.counts, other.counts]),
            np.concatenate([self.blur, other.blur]),
            self.names + other.names,
        )

    def bins(self, values: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """(N, S) the bin of each of `values`, given as many `uniform` random numbers."""
        blurred = values + self.blur * (uniform - 0.5)
        found = np.zeros(values.shape, np.int8)
        for edge in np.ascontiguousarray(self.edges.T):
            found += blurred > edge
        return found


class Reference(NamedTuple):
    """A pytree of host arrays, which is saved with a calibration.

    Attributes:
        scores, columns, answers, losses: As in `Readings` and `Outcomes`.
        error: The mean of the calibration rows' errors.
        factor: Turns `Readings.expected` into an error.
    """

    scores: Usual
    columns: Usual
    answers: Usual
    losses: Usual
    error: Any
    factor: Any

    @property
    def fingerprint(self) -> int:
        """Tells two calibrations apart, and outlasts a trip to a device in single precision."""
        with np.errstate(over="ignore"):
            edges = [np.asarray(usual.edges, np.float32) for usual in (self.scores, self.losses)]
        return digests.of(edges)


class Sample:
    """Gathers the signals of calibration rows as they pass, or of a uniform sample of many.

    No signal may have been fitted to those rows.
    """

    def __init__(self) -> None:
        self._rng, self._rows, self._share = np.random.default_rng(0), 0, 1.0
        self._kept: list[_Drawn] = []

    def add(self, readings: Readings, outcomes: Outcomes) -> None:
        """The next rows."""
        count = len(outcomes.errors)
        drawn = _Drawn(self._rows + np.arange(count), self._rng.random(count), readings, outcomes)
        self._kept.append(batches.take(drawn, drawn.draws < self._share))
        self._rows += count
        while self._rows * self._share > _MOST_ROWS:
            self._share /= 2
            self._kept = [batches.take(each, each.draws < self._share) for each in self._kept]

    def reference(self, fresh: np.ndarray, *, rescale: bool) -> Reference | None:
        """From the rows that are `fresh`, or None if they are too few.

        With `rescale`, the expected errors are brought to the size of those that were made.
        """
        kept = batches.join(self._kept)
        _, _, readings, outcomes = batches.take(kept, fresh[kept.places])
        if len(outcomes.errors) < FEWEST_ROWS:
            return None
        error, factor = np.mean(outcomes.errors), 1.0
        if rescale and (expected := np.mean(readings.expected)) > 0:
            factor = error / expected
        return Reference(
            scores=Usual.of(readings.scores),
            columns=Usual.of(readings.columns, in_units=True),
            answers=Usual.of(readings.answers, in_units=True),
            losses=Usual.of(outcomes.losses),
            error=np.asarray(error, float),
            factor=np.asarray(factor, float),
        )


class _Drawn(NamedTuple):
    places: np.ndarray
    draws: np.ndarray
    readings: Readings
    outcomes: Outcomes


def settings(reference: Reference | None) -> dict[str, Any] | None:
    """The names of the signals, as they are saved."""
    if reference is None:
        return None
    return {
        "scores": reference.scores.names,
        "columns": reference.columns.names,
        "answers": reference.answers.names,
        "losses": reference.losses.names,
    }


def stored_names(saved: dict[str, Any] | None) -> Reference | None:
    """A twin of the reference with these `settings`, with its stored name at each leaf."""
    if saved is None:
        return None
    scores, columns, answers, losses = (
        Usual(
            edges=f"reference/{part}/edges",
            counts=f"reference/{part}/counts",
            blur=f"reference/{part}/blur",
            names=tuple(saved[part]),
        )
        for part in ("scores", "columns", "answers", "losses")
    )
    return Reference(scores, columns, answers, losses, "reference/error", "reference/factor")


def _blur_of_columns(ordered: np.ndarray) -> np.ndarray:
    """By the quartiles or, where those tie as for a rare level, by the values that differ."""
    rows, count = ordered.shape
    low, middle, high = ordered[rows * np.array([1, 2, 3]) // 4]
    gaps = np.sort(np.abs(ordered - middle), axis=0)
    typical = gaps[rows - 1 - np.count_nonzero(gaps, axis=0) // 2, np.arange(count)]
    blur = np.maximum(_BLUR * np.where(high > low, high - low, typical), _LEAST_BLUR * abs(middle))
    # A power of two is no row's own number, and hardly depends on which rows were drawn.
    return 2 ** np.round(np.log2(np.where(blur > 0, blur, _OF_ZEROS)))
