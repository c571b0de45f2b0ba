"""NannyML's confidence-based performance estimation (CBPE) of the accuracy."""

import os
from typing import Any

import numpy as np
import pandas as pd

PACKAGES = ("nannyml",)


def estimate(file: str) -> dict[str, Any]:
    """From the calibration rows that were drawn again, and from the problem's own."""
    case = dict(np.load(file))
    return {part: _estimate(case, case[part]) for part in ("calibration", "held_out")}


def _estimate(case: dict[str, np.ndarray], usual: np.ndarray) -> dict[str, Any]:
    """Each row's chance of being right, whose mean is a chunk's estimate; and its limits."""
    os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"  # It would report each call to its makers.
    import nannyml
    from nannyml.performance_estimation.confidence_based import cbpe

    probabilities = case["probabilities"].astype(float)
    predicted, size = probabilities.argmax(axis=1), len(usual) // 10  # Its default is ten chunks.
    # It refuses a class that the calibration rows lack.
    names = {k: f"p{k}" for k in np.unique(case["y"][usual]).tolist()}
    frame = pd.DataFrame({name: probabilities[:, k] for k, name in names.items()})
    frame["y"], frame["predicted"] = case["y"], predicted
    binary = probabilities.shape[1] == 2
    estimator = nannyml.CBPE(
        metrics=["accuracy"],
        y_pred="predicted",
        y_pred_proba=names[1] if binary else names,
        y_true="y",
        problem_type="classification_binary" if binary else "classification_multiclass",
        chunk_size=size,
    ).fit(frame.iloc[usual].reset_index(drop=True))

    if binary:
        chance = frame[names[1]].to_numpy()
        chance = estimator.calibrator.calibrate(chance) if estimator.needs_calibration else chance
        right = np.where(predicted == 1, chance, 1 - chance)
    else:
        fitted = cbpe._calibrate_predicted_probabilities(frame, "y", names, estimator._calibrators)
        right = sum(fitted[name].to_numpy() * (predicted == k) for k, name in names.items())
    told = estimator.estimate(frame.iloc[-size:].drop(columns="y").reset_index(drop=True))
    chunk = told.filter(period="analysis").to_df()["accuracy"].iloc[0]
    np.testing.assert_allclose(right[-size:].mean(), chunk["value"], atol=1e-6)
    limits = [chunk["lower_threshold"], chunk["upper_threshold"]]
    return {"right": right.tolist(), "chunk": size, "limits": np.array(limits, float).tolist()}
