"""Real tables whose target is a count, an amount that is often zero, or a bounded score."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.baselines.boosters import Task
from benchmarks.data import r_packages
from benchmarks.models.black_boxes import BLACK_BOXES

MAX_ROWS = 5000
# Each seed has a black box of its own.
SEEDS_BLACK_BOX = ("boosted trees", "forest", "ridge")
Kind = Literal["count", "amount", "score"]


class Source(NamedTuple):
    """A data set of an R package. Columns that would give the target away are `dropped`."""

    kind: Kind
    package: str
    name: str
    target: str
    dropped: str = ""
    kept: str = ""


_HOUSE = (
    "Lot_Area Year_Built Year_Remod_Add Total_Bsmt_SF First_Flr_SF Second_Flr_SF Full_Bath "
    "Fireplaces Garage_Area Open_Porch_SF Sale_Price Longitude Latitude Bldg_Type"
)
_OTHER_CARE = "nvisits ovisits novisits emergency hospital"
DEVELOPMENT = {
    "office visits": Source("count", "AER", "NMES1988", "visits", _OTHER_CARE),
    "doctor visits": Source("count", "AER", "DoctorVisits", "visits"),
    "queued jobs": Source("count", "modeldata", "hpc_data", "num_pending", "class"),
    "card spending": Source("amount", "AER", "CreditCard", "expenditure", "share card"),
    "hours worked": Source("amount", "AER", "PSID1976", "hours", "participation wage repwage"),
    "debt": Source("amount", "modeldata", "credit_data", "Debt"),
    "deck area": Source("amount", "modeldata", "ames", "Wood_Deck_SF", kept=_HOUSE),
    "chemistry grade": Source("score", "mlmRev", "Chem97", "score", "lea school student gcsecnt"),
    "coursework mark": Source("score", "mlmRev", "Gcsemv", "course", "school student"),
}
NEVER_TUNED_ON = {
    "articles": Source("count", "pscl", "bioChemists", "art"),
    "boating trips": Source("count", "AER", "RecreationDemand", "trips"),
    "children": Source("count", "AER", "GSS7402", "kids", "agefirstbirth"),
    "assets": Source("amount", "modeldata", "credit_data", "Assets"),
    "veneer area": Source("amount", "modeldata", "ames", "Mas_Vnr_Area", kept=_HOUSE),
    "job satisfaction": Source("score", "modeldata", "stackoverflow", "CareerSatisfaction"),
}
TABLES = DEVELOPMENT | NEVER_TUNED_ON


class Problem(NamedTuple):
    """The held-out and test rows, with the black box's prediction as their last column."""

    task: Task
    test_y: np.ndarray


def read(folder: Path, table: str) -> tuple[np.ndarray, np.ndarray]:
    """The standardised columns, with text as indicators, and the targets of the complete rows."""
    source = TABLES[table]
    frame = r_packages.read(folder, source.package, source.name)
    frame = frame[[source.target, *source.kept.split()]] if source.kept else frame
    frame = frame.drop(columns=source.dropped.split()).dropna()
    x = pd.get_dummies(frame.drop(columns=source.target), drop_first=True).to_numpy(float)
    x = x[:, x.std(0) > 0]
    return (x - x.mean(0)) / x.std(0), frame[source.target].to_numpy(float)


def prepare(folder: Path, table: str, seed: int) -> Problem:
    """40% of the rows train the black box, 35% are held out for every method, and 25% test."""
    x, y = read(folder, table)
    order = np.random.default_rng(seed).permutation(len(y))[:MAX_ROWS]
    train, held_out, test = np.split(order, [int(0.4 * len(order)), int(0.75 * len(order))])
    model = BLACK_BOXES[SEEDS_BLACK_BOX[seed]](x[train], y[train], seed)
    columns = np.column_stack([x, model.predict(x)])
    return Problem(Task(columns[held_out], y[held_out], columns[test]), y[test])
