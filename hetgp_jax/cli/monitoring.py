"""`hetgp-jax monitor`."""

import base64
import json
import sys
import warnings
import zlib
from argparse import Namespace
from typing import NamedTuple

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


class _Table(NamedTuple):
    """One that was passed before. `used` packs which targets were; None once it has grown."""

    rows: int
    checksum: int
    used: str | None

    @classmethod
    def of(cls, values: np.ndarray, used: np.ndarray) -> "_Table":
        packed = base64.b64encode(zlib.compress(np.packbits(used).tobytes())).decode()
        return cls(len(values), zlib.crc32(values.tobytes()), packed)

    def used_targets(self) -> np.ndarray:
        if self.used is None:
            return np.ones(self.rows, bool)
        packed = np.frombuffer(zlib.decompress(base64.b64decode(self.used)), np.uint8)
        return np.unpackbits(packed, count=self.rows).astype(bool)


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
    values = np.column_stack([reading.cells(model.encoding, rows.frame), prediction])
    tables = [_Table(*each) for each in notes.get("tables", [])]
    used, notes["tables"] = _known(values, ~np.isnan(y), tables)
    if known := len(used):
        warn(
            f"The first {known:,} rows of {sheet.source} were seen before. Only their new targets "
            "are used."
        )
    old = np.arange(len(y)) < (len(y) if options.late else known)
    newly_labelled = ~np.isnan(y) & ~np.pad(used, (0, len(y) - known))
    for late, chosen in ((True, old & newly_labelled), (False, ~old)):
        if chosen.any():
            monitor = monitor.update(rows.frame[chosen], prediction[chosen], y=y[chosen], late=late)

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


def _known(
    values: np.ndarray, labelled: np.ndarray, tables: list[_Table]
) -> tuple[np.ndarray, list[_Table]]:
    """Which targets were used, of the leading rows that were one of `tables`; and the new list.

    A job may be run twice, or on a log that grows and whose targets fill in. Counting a row or a
    target twice would raise false alarms.
    """
    values = np.where(np.isnan(values), np.inf, values)  # NaN has many spellings in bytes.
    same = [each for each in tables if zlib.crc32(values[: each.rows].tobytes()) == each.checksum]
    longest = max(same, default=_Table(0, 0, None), key=lambda each: each.rows)
    used = longest.used_targets()
    if len(values) < _FEWEST_ROWS:
        return used, tables
    if longest.rows == len(values) and longest.used is None:  # An old state of a longer log.
        return used, tables
    now = np.pad(used, (0, len(values) - len(used))) | labelled
    outgrown = [each._replace(used=None) for each in same if each.rows < len(values)]
    others = [each for each in tables if each not in same]
    return used, [*others, *outgrown, _Table.of(values, now)][-_TABLES:]
