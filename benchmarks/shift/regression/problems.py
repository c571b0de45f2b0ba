"""Tables with a slab withheld, and the networks that are trained on the rest."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory

from benchmarks.data import r_packages, regression
from benchmarks.data.regression import Rows
from benchmarks.models import black_boxes

MAX_ROWS = 4000
SLAB, _LEAST_SLAB, _MOST_SLAB = 0.15, 0.08, 0.25  # Ties make the share inexact.
_LONGER = 4  # With an odd seed the network trains so many times as long, and memorises more.


class Source(NamedTuple):
    """A data set of an R package, its target, and the columns that predict it."""

    package: str
    name: str
    target: str
    columns: str


_HOUSE = (
    "Lot_Area Year_Built Year_Remod_Add Total_Bsmt_SF First_Flr_SF Second_Flr_SF Full_Bath "
    "Fireplaces Garage_Area Open_Porch_SF Longitude Latitude Bldg_Type"
)
_FROM_R = {
    "Ames prices": Source("modeldata", "ames", "Sale_Price", _HOUSE),
    "weekly wages": Source(
        "AER", "CPS1988", "wage", "education experience ethnicity smsa region parttime"
    ),
    "college scores": Source(
        "AER",
        "CollegeDistance",
        "score",
        "gender ethnicity fcollege mcollege urban unemp wage distance tuition education income",
    ),
    "violent crime": Source(
        "AER", "Guns", "violent", "prisoners afam cauc male population income density law"
    ),
    "Sacramento prices": Source(
        "modeldata", "Sacramento", "price", "beds baths sqft type latitude longitude"
    ),
    "biomass heat": Source("modeldata", "biomass", "HHV", "carbon hydrogen oxygen nitrogen sulfur"),
    "hourly wages": Source("carData", "SLID", "wages", "education age sex language"),
    "panel wages": Source(
        "AER",
        "PSID7682",
        "wage",
        "experience weeks occupation industry south smsa married gender union education",
    ),
    "train riders": Source(
        "modeldata",
        "Chicago",
        "ridership",
        "Austin Quincy_Wells Belmont Archer_35th Oak_Park Western temp humidity wind percip",
    ),
}
DEVELOPMENT = (
    *("autompg", "energy", "gas", "machine", "parkinsons", "protein"),
    *("Ames prices", "weekly wages", "college scores", "violent crime"),
)
NEVER_TUNED_ON = (
    *("concrete", "wine", "yacht"),
    *("Sacramento prices", "biomass heat", "hourly wages", "panel wages", "train riders"),
)


class Problem(NamedTuple):
    """Rows in units of the training rows' deviation, and the network's weights."""

    train: Rows
    calibration: Rows
    familiar: Rows
    slab: Rows
    variables: Any

    def predict(self, x: np.ndarray) -> np.ndarray:
        return black_boxes.TrainedMLP(self.variables).predict(x)


@functools.cache
def read(folder: Path, table: str) -> Rows:
    """The complete rows of a table, with text as indicators."""
    if table in regression.UCI:
        return regression.uci(folder, table)
    package, name, target, columns = _FROM_R[table]
    frame = r_packages.read(folder, package, name)[[target, *columns.split()]].dropna()
    x = pd.get_dummies(frame.drop(columns=target), drop_first=True)
    return Rows(x.to_numpy(float), frame[target].to_numpy(float))


def slab(rows: Rows, seed: int) -> np.ndarray:
    """(N,) true for the top of one column: for seed 0 the one most correlated with the target.

    Later seeds take the others in a random order. A flag has no top, and is never taken.
    """
    tops = {}
    for index, column in enumerate(rows.x.T):
        values, counts = np.unique(column, return_counts=True)
        above = 1 - counts.cumsum() / len(column)
        cut = np.abs(above - SLAB).argmin()
        if len(values) > 2 and _LEAST_SLAB <= above[cut] <= _MOST_SLAB:
            tops[index] = column > values[cut]
    first = max(tops, key=lambda index: abs(np.corrcoef(rows.x[:, index], rows.y)[0, 1]))
    order = [first, *np.random.default_rng(0).permutation([i for i in tops if i != first])]
    return tops[order[seed % len(order)]]


def prepare(folder: Path, table: str, seed: int, memory: Memory) -> Problem:
    """Outside the slab, half of the rows train, a quarter calibrate, and a quarter are scored."""
    whole = read(folder, table)
    rows = whole.take(np.random.default_rng(seed).permutation(len(whole.y))[:MAX_ROWS])
    withheld = slab(rows, seed)
    rest = np.flatnonzero(~withheld)
    parts = [*np.split(rest, [len(rest) // 2, 3 * len(rest) // 4]), np.flatnonzero(withheld)]
    x, y = rows.take(parts[0])
    spread = np.where(x.std(0) > 1e-12, x.std(0), 1.0)
    scaled = Rows(((rows.x - x.mean(0)) / spread).astype(np.float32), (rows.y - y.mean()) / y.std())
    train, calibration, familiar, top = map(scaled.take, parts)
    network = memory.cache(black_boxes.mlp)(*train, seed, _LONGER if seed % 2 else 1)
    return Problem(train, calibration, familiar, top, network.variables)
