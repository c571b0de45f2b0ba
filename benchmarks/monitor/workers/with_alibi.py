"""alibi-detect's online MMD detector, on the inputs."""

from typing import Any

import numpy as np
import torch
from alibi_detect.cd import MMDDriftOnline

PACKAGES = ("alibi-detect", "torch")
# It has no defaults for the mean rows between false alarms and the window. Its default of 1,000
# bootstrap samples cannot vouch for a much longer run.
_RUN, _WINDOW = 500, 20
_STREAMS = 3  # It takes one row at a time, and slowly.


def detect(file: str) -> dict[str, Any]:
    """Its first alarms, and for one window its statistic with the rows that went into it."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    case = dict(np.load(file))
    x, usual = case["inputs"], case["calibration"]
    detector = MMDDriftOnline(x[usual], _RUN, _WINDOW, backend="pytorch", verbose=False)

    def first(rows: np.ndarray) -> float:
        detector.reset_state()
        alarms = (detector.predict(row)["data"]["is_drift"] for row in x[rows])
        return next((count for count, alarm in enumerate(alarms, 1) if alarm), np.inf)

    false = [bool(np.isfinite(first(rows))) for rows in case["clean"][:_STREAMS]]
    delays = [[first(rows) for rows in each[:_STREAMS]] for each in case["shifted"]]
    window = case["shifted"][0, 0, :_WINDOW]
    sample = {
        "statistic": [detector.score(row) for row in x[window]][-1],
        "window": window.tolist(),
        "usual": usual[detector._detector.ref_inds.numpy()].tolist(),
        "width": float(detector._detector.kernel.sigma),
    }
    return {"default": {"false": false, "delays": delays}, "sample": sample}
