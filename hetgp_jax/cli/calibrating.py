"""`hetgp-jax calibrate`."""

from argparse import Namespace

from hetgp_jax.cli import models
from hetgp_jax.storage import fits
from uq_jax import conformal
from uq_jax.storage import folders
from uq_jax.warning import warn

_ROLES = "prediction", "target"


def run(options: Namespace) -> None:
    """Make the model's intervals conformal on the table's rows, and save it."""
    (model, sheet), out = models.load(options, _ROLES), options.out or options.model
    folders.refuse_foreign(out, fits.FORMAT.name)
    rows = models.read(
        sheet, model, options, _ROLES, "no target or no prediction, and are left out"
    )
    y, prediction = rows.numbers["target"], rows.numbers["prediction"]
    if not len(y):
        raise ValueError(f"{sheet.source} has no row with both a target and a prediction.")
    if models.digest(prediction) == model.notes.digest:
        raise ValueError(
            f"{sheet.source} holds the rows that `fit` was given, so they prove nothing. Calibrate "
            "on rows that neither `fit` nor your model has seen."
        )
    if conformal.rank(len(y), model.notes.level) > len(y):
        warn(
            f"{len(y)} rows are too few for a level of {model.notes.level}: intervals are infinite."
        )
    strata = models.strata(sheet, rows, options.strata)
    model._replace(gp=model.gp.calibrate(rows.frame, y, prediction, strata=strata)).save(out)
    print(f"Calibrated on {len(y):,} rows, and saved to {out}")
