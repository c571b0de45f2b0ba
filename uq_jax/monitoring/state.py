"""All that a monitor has gathered, and how rows and labels add to it."""

from typing import Any, NamedTuple, Self

import numpy as np

from uq_jax.monitoring.history import Recent, Trace
from uq_jax.monitoring.panels import ANSWERS, COLUMNS, KINDS, LOSSES, SCORES, Kind, Panel
from uq_jax.monitoring.readings import Outcomes, Readings, Signals
from uq_jax.monitoring.reference import Reference


class Terms(NamedTuple):
    """What stays the same for as long as a monitor runs."""

    reference: Reference
    false_alarm: float


class Alarm(NamedTuple):
    """The `row` that raised it, about where the change `began`, and the `signal` that showed it."""

    row: int
    began: int
    kind: Kind
    signal: int


class State(NamedTuple):
    """A pytree of host arrays, whose sizes never change.

    Attributes:
        scores, columns, answers, losses: The tests.
        expected: Of the latest rows, the error that is expected.
        observed: Of the latest labelled rows, the error and the coverage.
    """

    scores: Panel
    columns: Panel
    answers: Panel
    losses: Panel
    expected: Recent
    observed: Recent
    trace: Trace

    @classmethod
    def start(cls, reference: Reference) -> Self:
        """Before any row."""
        scores, columns, answers, losses = (Panel.start(k, k.usual(reference)) for k in KINDS)
        histories = Recent.start(1), Recent.start(2), Trace.start(len(KINDS))
        return cls(scores, columns, answers, losses, *histories)

    @property
    def rows(self) -> int:
        return int(self.expected.rows)

    @property
    def alarm(self) -> Alarm | None:
        """The first time that any signal's evidence reached its limit."""
        found = []
        for kind in KINDS:
            rows, began, _ = self.panel(kind).evidence.crossing
            for signal in np.flatnonzero(rows >= 0).tolist():
                start = max(int(began[signal]) - kind.pool, 0)  # That is the mean wait in a pool.
                found.append(Alarm(int(rows[signal]), start, kind, signal))
        return min(found, default=None)

    def panel(self, kind: Kind) -> Panel:
        return getattr(self, kind.name)

    def with_rows(self, terms: Terms, readings: Readings) -> Self:
        """After at least one more row."""
        places = self.rows + np.arange(len(readings.expected))
        expected = terms.reference.factor * readings.expected
        state = self._replace(
            expected=self.expected.after(expected[:, None], places),
            trace=self.trace.with_room(places[-1] + 1).with_expected(places, expected),
        )
        state = state._tested(terms, SCORES, readings.scores, places)
        state = state._tested(terms, COLUMNS, readings.columns, places)
        return state._tested(terms, ANSWERS, readings.answers, places)

    def with_labels(self, terms: Terms, outcomes: Outcomes, places: np.ndarray) -> Self:
        """After at least one more label. They are dated by the row numbers `places`."""
        covered = np.zeros(len(places)) if outcomes.covered is None else outcomes.covered
        state = self._replace(
            observed=self.observed.after(np.column_stack([outcomes.errors, covered]), places),
            trace=self.trace.with_observed(places, outcomes.errors),
        )
        return state._tested(terms, LOSSES, outcomes.losses, places)

    def _tested(self, terms: Terms, kind: Kind, signals: Signals, places: np.ndarray) -> Self:
        usual = kind.usual(terms.reference)
        if signals.values.shape[1] != len(usual.names):
            raise ValueError(
                f"These rows have {signals.values.shape[1]} {kind.name}, and those of `calibrate` "
                f"had {len(usual.names)}. Pass rows of the same shape."
            )
        worth, seed = kind.worth(len(usual.names)), terms.reference.fingerprint
        limit = 1 / (terms.false_alarm * worth)
        panel, wealth = self.panel(kind).after(kind, usual, signals.values, places, limit, seed)
        strongest = worth * wealth.max(axis=1, initial=0)
        trace = self.trace.with_evidence(KINDS.index(kind), places, strongest)
        changes: dict[str, Any] = {"trace": trace, kind.name: panel}
        return self._replace(**changes)
