"""The steps from each version of the formats `cupid` and `cupid-export` to the next."""

from typing import Any

import numpy as np

from uq_jax.storage.formats import Contents


def from_1_to_2(contents: Contents) -> Contents:
    """Version 1 knew only logits and values, and a risk of four terms.

    It took each calibration score, even a pixel's or a token's, for a row of its own.
    """
    arrays, settings = dict(contents.arrays), dict(contents.settings)
    settings["shares"] = settings["decisions"] = False
    arrays.pop("bank/low", None)  # It decided no answer.
    if "calibration/scores/values" in arrays:
        arrays["calibration/scores/block"] = np.ones((), np.int32)
    if "calibration/risks" in arrays:
        arrays["calibration/class_blocks"] = np.ones((), np.int32)
        arrays["calibration/rows"] = np.arange(len(arrays["calibration/risks"]), dtype=np.int32)
        arrays["calibration/risk/weights"] = np.pad(arrays["calibration/risk/weights"], (0, 8))
        for name in ("knee", "familiar"):
            arrays[f"calibration/risk/{name}"] = np.full((), np.inf, np.float32)
        arrays["calibration/risk/factor"] = np.ones((), np.float32)
        for name in ("most", "slope", "offset"):
            arrays[f"calibration/risk/unseen/{name}"] = np.zeros((), np.float32)
    if "programs" in settings:
        settings["programs"] = [_with_output(each) for each in settings["programs"]]
        return Contents(arrays, settings)
    pooling = settings["pooling"] | {"inner": True, "ratios": False, "raw": True}
    settings |= {"pooling": pooling, "opinions": 0}
    for view in range(settings["views"]):  # Each point was its own key, along all its axes.
        points = arrays[f"bank/spaces/{view}/points"].astype(np.float32)
        arrays[f"bank/spaces/{view}/keys"] = np.column_stack([points, np.sum(points**2, axis=1)])
    arrays["bank/plainness/weights"] = np.zeros_like(arrays["bank/centre"])
    arrays["bank/plainness/offset"] = np.full((), -1e30, np.float32)  # Nothing was too plain.
    return Contents(arrays, _with_output(settings))


def _with_output(settings: dict[str, Any]) -> dict[str, Any]:
    layout = dict(settings["layout"])
    layout["output"] = "logits" if layout.pop("classification") else "values"
    return settings | {"layout": layout}
