"""The steps from each version of the formats `cupid` and `cupid-export` to the next."""

import numpy as np

from uq_jax.storage.formats import Contents


def from_1_to_2(contents: Contents) -> Contents:
    """Version 1 took each calibration score, even a pixel's or a token's, for a row of its own."""
    arrays = dict(contents.arrays)
    arrays.pop("bank/low", None)  # It decided no answer.
    if "calibration/scores/values" in arrays:
        arrays["calibration/scores/block"] = np.ones((), np.int32)
    if "calibration/risks" in arrays:
        arrays["calibration/class_blocks"] = np.ones((), np.int32)
        arrays["calibration/rows"] = np.arange(len(arrays["calibration/risks"]), dtype=np.int32)
    return Contents(arrays, contents.settings)
