"""Tells whether a model is the one that a saved plug-in was trained for."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.novelty.units import FEWEST_ROWS
from cupid_jax.pure import model
from cupid_jax.splitting import Split
from cupid_jax.splitting.black_box import Answered

_KEPT = 4096  # Values of the activation, and of the output.
# The least and the most by which they may differ, as shares of their size. Another device or half
# precision rounds them differently.
_TOLERANCES = np.array([1e-4, 0.02])
_WEIGHT_TOLERANCE = 1e-7
_PROBE_QUANTILES = 0.1, 0.9
_BLACK_BOX_ROWS = 16  # It shows no weights, and two forests can agree on a few rows.


class Fingerprint(NamedTuple):
    """Some values of the activation and of the output, and the count and sum of the weights."""

    activation: Any
    output: Any
    weights: Any


def probe(rows: Any, rng: np.random.Generator) -> Any:
    """Made-up rows within the range of each channel of these `rows` of input."""
    if isinstance(rows, Answered):
        return jax.tree.map(lambda leaf: _of_black_box(leaf, rng), rows.inputs)
    return jax.tree.map(lambda leaf: _made_up(leaf, 2, rng), rows)


def _made_up(leaf: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    axes = tuple(range(max(leaf.ndim - 1, 1)))
    low, high = np.quantile(leaf.astype(np.float64), _PROBE_QUANTILES, axis=axes)
    values = rng.uniform(low, high, (count, *leaf.shape[1:]))
    return (values.round() if leaf.dtype.kind in "biu" else values).astype(leaf.dtype)


def _of_black_box(leaf: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A black box may refuse a code that it never saw, so a column of codes gets common ones."""
    made_up = _made_up(leaf, _BLACK_BOX_ROWS, rng)
    made_up = made_up.round() if np.all(leaf % 1 == 0) else made_up
    for column in range(leaf.shape[1] if leaf.ndim == 2 else 0):
        values, counts = np.unique(leaf[:, column], return_counts=True)
        if len(common := values[counts >= FEWEST_ROWS]):
            made_up[:, column] = rng.choice(common, len(made_up))
        elif np.all(values % 1 == 0):
            made_up[:, column] = made_up[:, column].round()
    return made_up


def take(parts: Split, rows: Any) -> Fingerprint:
    """What the model makes of the probe's `rows`."""
    with jax.default_matmul_precision("highest"):
        features = parts.backbone(rows)
        output = model.run_head(parts, features)
    weights = [w for w in parts.weights if w.size > 1 and jnp.issubdtype(w.dtype, jnp.floating)]
    finite = (np.nan_to_num(np.asarray(w, np.float64), posinf=0, neginf=0) for w in weights)
    sums = sum(w.size for w in weights), sum(np.abs(array).sum() for array in finite)
    return Fingerprint(_thinned(features.activation), _thinned(output), np.array(sums, np.float64))


def difference(saved: Fingerprint, found: Fingerprint, error: float) -> str | None:
    """The first part that differs by more than rounding; or the output, by a typical `error`."""
    if _differ(saved.activation, found.activation, np.inf):
        return "activation"
    if _differ(saved.output, found.output, error / 2):
        return "output"
    # This finds a little further training. The same function may be written with other weights.
    (count, total), (count_now, total_now) = saved.weights, found.weights
    moved = abs(total - total_now) > _WEIGHT_TOLERANCE * total
    return "weights" if count == count_now and moved else None


def _thinned(array: jax.Array) -> np.ndarray:
    values = np.asarray(array, np.float64).ravel()
    return values[:: max(len(values) // _KEPT, 1)]


def _differ(saved: np.ndarray, found: np.ndarray, limit: float) -> bool:
    saved, found = (np.nan_to_num(each, posinf=0, neginf=0) for each in (saved, found))
    tolerance = np.clip(limit, *np.abs(saved).mean() * _TOLERANCES)
    return saved.shape != found.shape or np.abs(saved - found).mean() > tolerance
