"""Watches a deployed model's rows for a change. Both methods' `monitor` is built on it.

A method reads some signals from each row: its own scores, the row's columns and, once there is a
label, its losses. `reference` sorts each signal into bins by the calibration rows, `evidence` bets
against the bins staying as likely as they were, and `Monitor` raises the alarm.
"""

from uq_jax.monitoring.findings import Findings
from uq_jax.monitoring.monitor import Monitor

__all__ = ["Findings", "Monitor"]
