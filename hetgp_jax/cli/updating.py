"""`hetgp-jax update`."""

from argparse import Namespace

import numpy as np

from hetgp_jax import table_model
from hetgp_jax.cli import predicting, tables
from uq_jax.storage import folders
from uq_jax.warning import warn


def run(options: Namespace) -> None:
    """Teach the model the table's new rows in order of time, and save it."""
    model, out = table_model.load(options.model), options.out or options.model
    if (timing := model.timing) is None:
        raise ValueError(
            f"{options.model} was fitted without --time, so it follows no series. Fit again with "
            "--time COLUMN."
        )
    folders.refuse_foreign(out, table_model.FORMAT.name)
    reader = model._replace(spellings={**model.spellings, **timing.spellings})
    sheet = tables.open_sheet(options, list(reader.spellings), model.text_encoding)
    needed = [timing.target, model.prediction, timing.time]
    fate = "no target, prediction or time, and are left out"
    frame, _ = predicting.read(sheet, reader, options, needed, fate)
    y, prediction, time = (tables.as_numbers(frame[name]).to_numpy() for name in needed)

    rows = np.argsort(time, kind="stable")
    if not options.late and (old := time <= timing.latest).any():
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
        model.encoding.warn_of_surprises(frame.iloc[rows])
        model = model.updated(frame.iloc[rows], y[rows], prediction[rows])
        model = model._replace(timing=timing._replace(latest=float(time[rows[-1]])))
    model.save(out)
    print(f"Learned {len(rows):,} new row{'s' * (len(rows) != 1)}, and saved to {out}")
