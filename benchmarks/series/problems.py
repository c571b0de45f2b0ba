"""Real series, and a black box's forecasts of each. Time runs down the rows throughout."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.data import r_packages
from benchmarks.models import black_boxes

BLOCK = 10  # Steps of time that are forecast before their truth arrives.
_MOST_STEPS = 4000
# The black box trains on the steps up to the first share, and intervals are fitted to the second.
_CUTS = (0.3, 0.6)
_RECENT_LAGS = 3


class Series(NamedTuple):
    """`read` gives (T,) values, or (T, S) for S series in one table. `periods` are in steps."""

    kind: str
    read: Callable[[Path], np.ndarray]
    periods: tuple[float, ...] = ()
    tuned_on: bool = True


def _values(package: str, name: str, *columns: int) -> Callable[[Path], np.ndarray]:
    def read(folder: Path) -> np.ndarray:
        found = r_packages.read(folder, package, name)
        found = found.iloc[:, list(columns)] if hasattr(found, "iloc") else found
        values = np.asarray(found, float)
        return values[:, list(columns)] if values.shape[1:] > (len(columns),) else values

    return read


def _returns(prices: Callable[[Path], np.ndarray]) -> Callable[[Path], np.ndarray]:
    return lambda folder: 100 * np.diff(np.log(prices(folder)), axis=0)


def _last(steps: int, values: Callable[[Path], np.ndarray]) -> Callable[[Path], np.ndarray]:
    return lambda folder: values(folder)[-steps:]


_YEAR = 365.25
SERIES = {
    "NYSE returns": Series("returns", _returns(_values("AER", "NYSESW"))),
    "gold price": Series("trend", _values("AER", "GoldSilver", 0)),
    "gas production": Series("trend, seasons", _values("forecast", "gas"), (12,)),
    "electricity demand": Series("seasons", _values("forecast", "taylor"), (48, 336)),
    "train riders": Series("seasons", _values("modeldata", "Chicago", 0), (7, _YEAR)),
    "river flow": Series("weather", _values("tseries", "ice.river", 1), (_YEAR,)),
    "wind at six stations": Series(
        "weather, several", _last(1500, _values("gstat", "wind", *range(3, 9))), (_YEAR,)
    ),
    "mark-pound returns": Series("returns", _values("AER", "MarkPound"), tuned_on=False),
    "Dow Jones index": Series("trend", _values("AER", "DJIA8012"), tuned_on=False),
    "bond yield": Series("trend", _values("tseries", "tcmd", 3), tuned_on=False),
    "infections": Series("seasons", _values("surveillance", "campyDE", 1), (52,), tuned_on=False),
    "air temperature": Series(
        "weather", _values("tseries", "ice.river", 3), (_YEAR,), tuned_on=False
    ),
    "sea temperature": Series("weather", _values("tseries", "nino", 0), (12,), tuned_on=False),
    "riders at six stations": Series(
        "seasons, several",
        _last(1500, _values("modeldata", "Chicago", *range(1, 7))),
        (7, _YEAR),
        tuned_on=False,
    ),
}


class Forecaster(NamedTuple):
    """A black box whose latest input is `lead` steps older than its target."""

    fit: Callable[[np.ndarray, np.ndarray, int], black_boxes.Regressor]
    lead: int


FORECASTERS = {
    "ridge, next step": Forecaster(black_boxes.ridge, 1),
    "trees, next step": Forecaster(black_boxes.boosted_trees, 1),
    "trees, 10 ahead": Forecaster(black_boxes.boosted_trees, BLOCK),
}


class Forecasts(NamedTuple):
    """(T, S, C) inputs, and (T, S) targets and predictions. The first `known` steps are to fit."""

    x: np.ndarray
    y: np.ndarray
    prediction: np.ndarray
    known: int

    def rows(self, steps: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those steps as a table, with a row for each step and series."""
        x = self.x[steps].reshape(-1, self.x.shape[-1])
        return x, self.y[steps].ravel(), self.prediction[steps].ravel()

    def blocks(self) -> list[slice]:
        """The steps that are scored, in the order in which their truth arrives."""
        return [slice(start, start + BLOCK) for start in range(self.known, len(self.y), BLOCK)]


def forecasts(folder: Path, series: Series, forecaster: Forecaster, seed: int) -> Forecasts:
    """The steps that follow the black box's own. It is never trained again."""
    values = series.read(folder)[-_MOST_STEPS:]
    x, y = _lagged(values.reshape(len(values), -1), series.periods, forecaster.lead)
    trained, known = (int(share * len(y)) for share in _CUTS)
    own = x[:trained].reshape(-1, x.shape[-1])
    scaled = ((x - own.mean(0)) / own.std(0)).reshape(-1, x.shape[-1])
    model = forecaster.fit(scaled[: len(own)], y[:trained].ravel(), seed)
    prediction = model.predict(scaled).reshape(y.shape)
    return Forecasts(x[trained:], y[trained:], prediction[trained:], known - trained)


def _lagged(
    values: np.ndarray, periods: tuple[float, ...], lead: int
) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and targets: past values, the place in each period, and which series a row is of."""
    lags = [lead + back for back in range(_RECENT_LAGS)]
    lags += [int(period * np.ceil(lead / period)) for period in periods if period != _YEAR]
    steps, count = np.arange(max(lags), len(values)), values.shape[1]
    columns = [values[steps - lag] for lag in sorted(set(lags))]
    for period in periods:
        columns += [
            wave(2 * np.pi * (steps[:, None] % period) / period) for wave in (np.sin, np.cos)
        ]
    if count > 1:
        columns += list(np.eye(count))
    return np.stack(np.broadcast_arrays(*columns), axis=-1), values[steps]
