"""A monitor's saved state goes on as it did when it was written.

The file is never written again. A change to the bins, the bets or the stakes needs a new version.
"""

import sys
from pathlib import Path

import numpy as np
import pytest

from uq_jax.monitoring import Monitor, readings
from uq_jax.monitoring.readings import Readings, Signals
from uq_jax.monitoring.reference import Reference, Usual

USUAL = Usual(np.linspace(-1, 1, 13)[None, 1:-1], np.full((1, 12), 25), np.ones(1) / 16, ("size",))
REFERENCE = Reference(USUAL, USUAL, USUAL, USUAL, error=0.1, factor=1.0)


def fed(monitor, rows, move):
    values = Signals((np.arange(rows) * 0.618034 % 1 * 2 - 1 + move)[:, None], USUAL.names)
    read = Readings(values, values, values, np.full(rows, 0.1 + move))
    return monitor._after(read, readings.Outcomes(values, read.expected), np.ones(rows, bool))


def first():
    return fed(fed(Monitor._started(None, REFERENCE, 0.01, None), 100, 0), 10, 0.5)


def test_a_state_of_version_1_goes_on_as_a_monitor_that_never_stopped():
    resumed = Monitor._started(None, REFERENCE, None, Path(__file__).with_name("monitor_1.json"))
    assert (resumed.rows, resumed.alarm, resumed.false_alarm) == (110, False, 0.01)
    found, expected = (fed(each, 60, 0.5).report() for each in (resumed, first()))
    assert found.alarm and repr(found) == repr(expected)
    evidence = [[change.evidence for change in each.changes] for each in (found, expected)]
    assert evidence[0] == pytest.approx(evidence[1])


if __name__ == "__main__":
    first().save(sys.argv[1])
