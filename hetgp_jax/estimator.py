"""`fit`: checks, scales, trains one HetGP for each output, and says when it has doubts."""

import dataclasses
import warnings
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from hetgp_jax import inputs, loop
from hetgp_jax.fitted import FittedGP
from hetgp_jax.presets import PRESETS, Preset
from hetgp_jax.scaling import Scaling
from uq_jax import batches, checks

_MEND = (
    "The black box may have memorised these rows. Fit on rows that it was not trained on, or on "
    "out-of-fold predictions, as from sklearn.model_selection.cross_val_predict."
)


def fit(
    x: Any,
    y: Any,
    prediction: Any,
    *,
    key: Any = None,
    validation: tuple[Any, Any, Any] | None = None,
    preset: str | Preset = "default",
    progress: bool = True,
) -> FittedGP:
    """Model the residuals `y - prediction` of a black box.

    Args:
        x: (N, C) or (N,) inputs, in any units.
        y: (N,) or (N, D) targets. Each output gets a model of its own.
        prediction: The black box's output at `x`, in the shape of `y`. Use rows that it was not
            trained on: on its own rows its errors are too small.
        key: A random key or a seed. The same key gives the same fit, in any order of rows.
        validation: `(x, y, prediction)` for other rows that the black box has not seen. They are
            not trained on. If the intervals cover too few of them, `fit` warns.
        preset: "default", "paper" or a `Preset`.
        progress: Whether to show a progress bar, on a terminal or in a notebook.
    """
    if not isinstance(preset, Preset):
        preset = PRESETS[checks.choice("preset", preset, PRESETS)]
    key, names = checks.key(key), inputs.column_names(x)
    output_shape = checks.array("y", y).shape[1:]
    x, y, prediction = inputs.training_rows(x, y, prediction)
    if validation is not None:
        validation = _checked_validation(validation, x.shape[1], output_shape, names)
    _warn_if_exact(y, prediction)
    if preset.inducing_points is None:
        preset = dataclasses.replace(preset, inducing_points=128 if len(x) <= 6000 else 256)

    scaling = Scaling.of(x, y, prediction, preset)
    columns, outputs = batches.join(
        scaling.inputs(x[start : start + 65_536], prediction[start : start + 65_536])
        for start in range(0, len(x), 65_536)
    )
    residuals = scaling.residuals(y, prediction)
    orders = [_shuffle(key, columns, *pair) for pair in zip(outputs.T, residuals.T, strict=True)]
    inducing = _inducing_points(columns, outputs, orders, preset)

    fits = []
    with tqdm(desc="HetGP", unit=" steps", leave=False, disable=None if progress else True) as bar:
        for output, order in enumerate(orders):
            scaled = np.column_stack([columns, outputs[:, output]])[order]
            residual = residuals[order, output]
            fits.append(loop.train(key, scaled, residual, inducing[output], preset, bar))
    params = jax.tree.map(lambda *leaves: np.stack(leaves), *fits)
    fitted = FittedGP(params, scaling, np.ones(len(fits)), None, preset, output_shape, names)
    if preset.learned_noise_shape:
        sample = batches.take((x, y, prediction), orders[0][:8192])
        fitted = dataclasses.replace(fitted, correction_share=_correction_share(fitted, *sample))
    if validation is not None:
        _warn_if_narrow(fitted, *validation)
    return fitted


def _shuffle(key: jax.Array, x: np.ndarray, output: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """A random order of the rows that does not depend on the order they came in."""
    rng = batches.generator(key)
    direction = rng.normal(size=x.shape[1] + 2)
    position = np.einsum("nc,c->n", x, direction[2:]) + direction[0] * output
    return np.argsort(position + direction[1] * residual)[rng.permutation(len(x))]


def _inducing_points(
    x: np.ndarray, outputs: np.ndarray, orders: list[np.ndarray], preset: Preset
) -> list[np.ndarray]:
    """For each output, the same number of distinct rows at which inducing points start."""
    wanted = max(preset.inducing_points or 0, preset.noise_inducing_points)
    distinct = []
    for output, order in zip(outputs.T, orders, strict=True):
        sample = order[: 32 * wanted]
        rows = np.column_stack([x[sample], output[sample]])
        distinct.append(rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])])
    count = min(map(len, distinct))
    if 32 < count < wanted:
        count -= count % 32  # Round numbers let small tables share compiled programs.
    return [rows[: min(count, wanted)] for rows in distinct]


def _correction_share(
    fitted: FittedGP, x: np.ndarray, y: np.ndarray, prediction: np.ndarray
) -> np.ndarray:
    """(D,) the least-squares share of the residual mean to add, if it is clearly below 1.

    The noise has one shape everywhere. When that is far from true, as with a target that is mostly
    zeros, the best density can have a mean that is worse than the black box's.
    """
    corrected = fitted.predict(x, prediction.reshape(-1, *fitted.output_shape)).prediction
    corrected, unit = corrected.reshape(y.shape), fitted.scaling.unit
    correction = (corrected - prediction) / unit
    pull = correction * np.clip((y - corrected) / unit, -20, 20)
    overshoots = pull.sum(0) < -2 * np.linalg.norm(pull, axis=0)
    change = np.divide(pull.sum(0), (correction**2).sum(0), np.zeros(len(unit)), where=overshoots)
    return np.maximum(1 + change, 0)


def _checked_validation(
    validation: Any, columns: int, output_shape: tuple[int, ...], names: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if not isinstance(validation, tuple | list) or len(validation) != 3:
        raise TypeError("validation must be (x, y, prediction), with the black box's prediction.")
    x, y, prediction = (
        checks.numeric(f"validation {name}", value)
        for name, value in zip(("x", "y", "prediction"), validation, strict=True)
    )
    try:
        inputs.same_names(validation[0], names)
        x, prediction = inputs.new_rows(x, prediction, columns, output_shape)
        shape = (len(x), *output_shape)
        return x, checks.like("y", y, shape), prediction.reshape(shape)
    except ValueError as error:
        raise ValueError(f"In validation: {error}") from None


def _warn_if_exact(y: np.ndarray, prediction: np.ndarray) -> None:
    """Without validation rows, only a black box that repeats its targets can be caught."""
    exact = np.abs(y - prediction) <= 1e-5 * y.std(0)
    if np.any(exact.mean(0) > 0.9):
        warnings.warn(
            f"Nearly all residuals are zero, so the intervals will be too small. {_MEND}",
            stacklevel=3,
        )


def _warn_if_narrow(fitted: FittedGP, x: np.ndarray, y: np.ndarray, prediction: np.ndarray) -> None:
    from scipy.stats import binom

    low, high = fitted.predict(x, prediction).interval(0.95)
    misses = ((y < low) | (y > high)).reshape(len(y), -1).sum(0)
    # A sound fit may miss up to 9%; warn only when chance cannot explain the excess over that.
    if binom.sf(misses.max() - 1, len(y), 0.09) < 0.01 / len(misses):
        warnings.warn(
            f"95% intervals cover only {1 - misses.max() / len(y):.0%} of the validation rows: "
            f"the residuals that were fitted are too small. {_MEND}",
            stacklevel=3,
        )
