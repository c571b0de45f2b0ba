"""CUPID's monitor on a case's streams. Many are run at once, as more signals of one panel."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

import cupid_jax as cupid
from benchmarks.monitor.cases import SHIFTED_ROWS, Case
from benchmarks.monitor.judging import Paths, figures
from uq_jax.monitoring.monitor import FALSE_ALARM
from uq_jax.monitoring.panels import KINDS, LOSSES, Kind, Panel
from uq_jax.monitoring.readings import Outcomes, Readings
from uq_jax.monitoring.reference import Usual
from uq_jax.rows import batches

LONG_ROWS, CLEAN_STREAMS, FEW_ROWS = 100_000, 200, 300
REPEATS = 0.1, 0.5  # The chances that a row is the one before it again.
DEPENDENT_STREAMS, DEPENDENT_ROWS, THINNING = 40, 10_000, 10
_STARTS, _BATCH = 3, 50  # Shifted streams after each start, and their rows in one update.
AT_ONCE, _BLOCK_VALUES = 20, 2**20


class Scored(NamedTuple):
    """A new `monitor`, and what it reads from each row of a pool."""

    monitor: cupid.Monitor
    readings: Readings
    outcomes: Outcomes

    @classmethod
    def of(cls, fitted: cupid.Fitted, case: Case, calibration: Any, rows: Any) -> Self:
        calibrated = fitted.calibrate(case.x[calibration], case.y[calibration])
        monitor, x, y = calibrated.monitor(), case.x[rows], case.y[rows]
        u, counted = calibrated.predict(x), np.ones(len(y), bool)
        return cls(monitor, monitor._readings(x, u, counted), monitor._outcomes(u, y, counted))

    def values(self, kind: Kind) -> np.ndarray:
        return getattr(self.outcomes if kind is LOSSES else self.readings, kind.name).values


class Many(NamedTuple):
    """The tests of one `kind` for several streams, each with its own calibration."""

    kind: Kind
    usual: Usual
    pools: np.ndarray
    panel: Panel

    @classmethod
    def start(cls, kind: Kind, scored: Sequence[Scored]) -> Self:
        usual = functools.reduce(operator.add, (kind.usual(s.monitor._reference) for s in scored))
        return cls(
            kind, usual, np.stack([s.values(kind) for s in scored]), Panel.start(kind, usual)
        )

    def after(self, streams: np.ndarray) -> tuple[Self, np.ndarray]:
        """With (streams, rows) more rows, and the evidence after each."""
        count, _, signals = self.pools.shape
        worth, panel, found = self.kind.worth(signals), self.panel, []
        size = max(_BLOCK_VALUES // max(count * signals, 1), 1)
        for rows in np.split(streams.T, range(size, streams.shape[1], size)):
            values = self.pools[np.arange(count), rows].reshape(len(rows), -1)
            limit, places = 1 / (FALSE_ALARM * worth), np.zeros(len(rows), int)
            panel, wealth = panel.after(self.kind, self.usual, values, places, limit, 0)
            found.append(worth * wealth.reshape(len(rows), count, -1).max(axis=2, initial=0))
        return self._replace(panel=panel), np.concatenate(found).T


def fit(case: Case) -> cupid.Fitted:
    parts = cupid.split(case.model, case.x[:2])
    return cupid.fit(parts, *case.train, task="classification", progress=False)


def measure(case: Case, long_rows: int) -> dict[str, Any]:
    """The delays, with each kind of signal and with all, and the estimates of the error."""
    fitted = fit(case)
    scored, each = Scored.of(fitted, case, case.calibration, slice(None)), {}
    for kind in (kind for kind in KINDS if kind is not LOSSES):
        started, clean = Many.start(kind, [scored] * len(case.clean)).after(case.clean)
        each[kind.name] = Paths(clean, np.stack([started.after(rows)[1] for rows in case.shifted]))
    paths = Paths(*(np.max(arrays, axis=0) for arrays in zip(*each.values(), strict=True)))
    long = np.random.default_rng(1).choice(case.familiar, long_rows)
    waited = scored.monitor._after(batches.take(scored.readings, long))

    rows = case.test, *case.shifts.values()
    own = Scored.of(fitted, case, case.held_out, slice(None))
    before = own.monitor._after(batches.take(own.readings, case.test))
    after = [before._after(batches.take(own.readings, shift)) for shift in rows[1:]]
    return {
        "default": paths.at(1 / FALSE_ALARM),
        "tuned": paths.tuned(),
        "alone": {name: found.at(1 / FALSE_ALARM) for name, found in each.items()},
        "at once": _after(scored.monitor, scored.readings, case),
        "after long": _after(waited, scored.readings, case),
        "error": [monitor.error for monitor in (before, *after)],
    }


def _after(start: cupid.Monitor, readings: Readings, case: Case) -> dict[str, Any]:
    """Of the monitor itself, from its `start`. After a false alarm, no shift counts as caught."""
    delays, misdated = np.full((len(case.shifts), _STARTS), np.inf), []
    for shift, stream in np.ndindex(delays.shape if not start.alarm else (0, 0)):
        monitor = start
        for rows in np.split(case.shifted[shift, stream], SHIFTED_ROWS // _BATCH):
            monitor = monitor._after(batches.take(readings, rows))
            if alarm := monitor._state.alarm:
                delays[shift, stream] = alarm.row + 1 - start.rows
                misdated.append(abs(alarm.began - start.rows))
                break
    return figures([start.alarm], delays) | {"misdated": misdated and np.median(misdated)}


def false_alarms(fitted: cupid.Fitted, case: Case, seed: int, rows: int) -> dict[str, Any]:
    """Which of some clean streams, each calibrated afresh and with every label, raise an alarm."""
    rng, pool = np.random.default_rng(seed), case.familiar
    scored = [Scored.of(fitted, case, rng.choice(pool, FEW_ROWS), pool) for _ in range(AT_ONCE)]
    truth = case.error_rate(pool)
    streams = rng.choice(pool, (AT_ONCE, rows))
    found = {
        "independent": _raised(scored, streams),
        "miss": [
            s.readings.expected[last].mean() - truth
            for s, last in zip(scored, streams[:, -512:], strict=True)
        ],
    }
    if seed < DEPENDENT_STREAMS // AT_ONCE:
        for chance in REPEATS:
            fresh = rng.random(streams[:, :DEPENDENT_ROWS].shape) >= chance
            repeated = np.take_along_axis(streams, np.cumsum(fresh, axis=1) - fresh, axis=1)
            found[f"repeats {chance}"] = _raised(scored, repeated)
        found["thinned"] = _raised(scored, repeated[:, ::THINNING])
    return found


def _raised(scored: Sequence[Scored], streams: np.ndarray) -> Any:
    peaks = [Many.start(kind, scored).after(streams)[1].max(axis=1) for kind in KINDS]
    return np.max(peaks, axis=0) >= 1 / FALSE_ALARM
