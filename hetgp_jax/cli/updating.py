"""`hetgp-jax update`."""

from argparse import Namespace

import numpy as np

from hetgp_jax.cli import models
from hetgp_jax.storage import fits
from uq_jax.storage import folders
from uq_jax.warning import warn

_ROLES = "prediction", "target", "time"


def run(options: Namespace) -> None:
    """Teach the model the table's new rows in order of time, and save it."""
    (model, sheet), out = models.load(options, _ROLES), options.out or options.model
    folders.refuse_foreign(out, fits.FORMAT.name)
    fate = "no target, prediction or time, and are left out"
    frame, numbers, _ = models.read(sheet, model, options, _ROLES, fate)
    prediction, y, time = (numbers[role] for role in _ROLES)

    rows, latest = np.argsort(time, kind="stable"), model.notes.latest
    if latest is None and not options.late:
        raise ValueError(
            f"{options.model} last learned in Python, and does not know the time of its last row. "
            "If all of these are new to it, pass --late this once."
        )
    if not options.late and (old := time <= latest).any():
        first = sheet.where(frame.index[old.argmax()])
        warn(
            f"{old.sum():,} of {len(old):,} rows are no later than the last that the model "
            f"learned, and are passed over. The first is at {first}. If it has not seen them, "
            "pass --late."
        )
        rows = rows[~old[rows]]
    if (support := model.given_support) and len(outside := rows[support.excludes(y[rows])]):
        raise ValueError(
            f"{sheet.where(frame.index[outside[0]])}: the target is {y[outside[0]]:.12g}, but "
            f"--support said {support}. Correct the cell, or fit again."
        )
    if len(rows):
        gp = model.gp.update(frame.iloc[rows], y[rows], prediction[rows])
        model = models.Model(gp, model.notes._replace(latest=float(time[rows[-1]])))
    model.save(out)
    print(f"Learned {len(rows):,} new row{'s' * (len(rows) != 1)}, and saved to {out}")
