"""`hetgp-jax monitor`."""

import json
import sys
import warnings
import zlib
from argparse import Namespace
from typing import Any

import numpy as np

from hetgp_jax.cli import models
from hetgp_jax.cli.files import destination
from hetgp_jax.cli.files.sheet import Sheet
from hetgp_jax.cli.models import Model, Rows
from uq_jax.frames import reading
from uq_jax.monitoring import files
from uq_jax.warning import warn

ALARM_STATUS = 3  # Python itself ends with 1 after a crash, and bad input gives 2.
# So many of the latest tables are known again by a checksum. One of fewer rows is not, since its
# checksum could confirm a guess at them.
_TABLES, _FEWEST_ROWS = 100, 5


def run(options: Namespace) -> None:
    """Add the table's new rows to the state, report, and end with `ALARM_STATUS` on an alarm."""
    destination.check("--state", state := options.state, options.table, options.model)
    files.refuse_foreign(state)
    if options.plot:
        destination.check("--plot", options.plot, options.table, options.model)
    asked = options.target or options.late
    model, sheet = models.load(options, ("prediction", "target") if asked else ("prediction",))
    if model.gp._calibration is None:
        raise ValueError(
            f"{options.model} is not calibrated, so the monitor has nothing to compare with. First "
            f"run `hetgp-jax calibrate {options.model} TABLE`, on rows that nothing was fitted on."
        )
    resumed = state.exists() and state.stat().st_size > 0
    monitor = model.gp.monitor(options.false_alarm, resume=state if resumed else None)
    notes = files.load(state, monitor._reference).notes if resumed else {}

    rows = models.read(sheet, model, options, ["prediction"], "no prediction, and are left out")
    y, prediction = _targets(sheet, model, options, rows), rows.numbers["prediction"]
    chosen = np.flatnonzero(~np.isnan(y)) if options.late else np.arange(len(y))
    values = np.column_stack([reading.cells(model.encoding, rows.frame), prediction])[chosen]
    kind = "labels" if options.late else "rows"
    known, notes[kind] = _known(values, notes.get(kind, []))
    if known:
        warn(f"The first {known:,} {kind} of {sheet.source} were seen before, and are passed over.")
    if len(new := chosen[known:]):
        monitor = monitor.update(rows.frame.iloc[new], prediction[new], y=y[new], late=options.late)

    found = monitor.report()
    if options.plot and found.rows:  # First, so that a failure leaves the rows to be passed again.
        from matplotlib import pyplot

        with destination.replacing(options.plot) as file:
            (figure := found.plot()).savefig(file, format=options.plot.suffix[1:].lower(), dpi=130)
        pyplot.close(figure)
    files.save(state, monitor._terms, monitor._state, notes)
    print(json.dumps(found.to_dict()) if options.json else found, flush=True)
    if found.alarm:
        sys.exit(ALARM_STATUS)


def _targets(sheet: Sheet, model: Model, options: Namespace, rows: Rows) -> np.ndarray:
    """(N,) with NaN for the rows that have none. The table need not have their column."""
    y = np.full(len(rows.frame), np.nan)
    if options.target or options.late or model.notes.target in sheet.names:
        with warnings.catch_warnings():  # The other columns have been read before.
            warnings.simplefilter("ignore")
            some = models.read(sheet, model, options, ["prediction", "target"], "")
        y[rows.frame.index.get_indexer(some.frame.index)] = some.numbers["target"]
    return y


def _known(values: np.ndarray, tables: list[Any]) -> tuple[int, list[Any]]:
    """How many leading rows were one of the earlier `tables`, and those with this one added.

    A job may be run twice, or on a log that grows. Counting rows twice would raise false alarms.
    """
    values = np.where(np.isnan(values), np.inf, values)  # NaN has many spellings in bytes.
    same = [each for each in tables if zlib.crc32(values[: each[0]].tobytes()) == each[1]]
    known = max((count for count, _ in same), default=0)
    if len(values) > known and len(values) >= _FEWEST_ROWS:
        tables = [*tables, [len(values), zlib.crc32(values.tobytes())]][-_TABLES:]
    return known, tables
