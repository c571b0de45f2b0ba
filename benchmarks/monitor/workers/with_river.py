"""river's ADWIN, on the model's confidence."""

import pickle
from typing import Any

import numpy as np
from river.drift import ADWIN

PACKAGES = ("river",)
_DELTAS = 0.99, 0.7, 0.4, 0.2, 0.1, *10.0 ** -np.arange(2, 13)
_CLOCK = 8  # It looks every so many rows; by default 32.


def detect(file: str) -> dict[str, Any]:
    """At its defaults, and on standardised log odds with the largest delta that stays quiet."""
    case = dict(np.load(file))
    confidence = case["probabilities"].max(axis=1).astype(float)
    odds = np.log(confidence / (1 + 1e-7 - confidence))
    odds = (odds - odds[case["calibration"]].mean()) / odds[case["calibration"]].std()

    def quiet(delta: float) -> bool:
        found = (_first(ADWIN(delta, _CLOCK), odds[rows]) for rows in case["clean"])
        return not any(map(np.isfinite, found))

    delta = next(filter(quiet, _DELTAS), _DELTAS[-1])
    return {
        "default": _alarms(case, confidence),
        "tuned": _alarms(case, odds, delta=delta, clock=_CLOCK),
    }


def _alarms(case: dict[str, np.ndarray], values: np.ndarray, **options: Any) -> dict[str, Any]:
    false, states = [], []
    for rows in case["clean"]:
        detector, seen = ADWIN(**options), 0.0
        false.append(False)
        while seen < len(rows):
            seen += _first(detector, values[rows[int(seen) :]])
            false[-1] |= bool(np.isfinite(seen))
        states.append(pickle.dumps(detector))
    delays = [
        [
            _first(pickle.loads(state), values[rows])
            for state, rows in zip(states, each, strict=False)
        ]
        for each in case["shifted"]
    ]
    return {"false": false, "delays": delays}


def _first(detector: ADWIN, values: np.ndarray) -> float:
    for count, value in enumerate(values.tolist(), 1):
        detector.update(value)
        if detector.drift_detected:
            return count
    return np.inf
