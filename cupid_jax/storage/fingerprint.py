"""Tells whether a model is the one that a saved plug-in was trained for."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.pure import model
from cupid_jax.splitting import Split

_KEPT = 4096  # Values of the activation, and of the output.


def probe(rows: Any, rng: np.random.Generator) -> Any:
    """Two made-up rows within the range of each channel of these `rows` of input."""

    def made_up(leaf: np.ndarray) -> np.ndarray:
        axes = tuple(range(max(leaf.ndim - 1, 1)))
        low, high = np.quantile(leaf.astype(np.float64), [0.1, 0.9], axis=axes)
        values = rng.uniform(low, high, (2, *leaf.shape[1:]))
        return (values.round() if leaf.dtype.kind in "biu" else values).astype(leaf.dtype)

    return jax.tree.map(made_up, rows)


def take(parts: Split, rows: Any) -> dict[str, np.ndarray]:
    """What the model makes of the probe's `rows`, and the count and sum of its weights."""
    with jax.default_matmul_precision("highest"):
        features = parts.backbone(rows)
        arrays = {"activation": features.activation, "output": model.run_head(parts, features)}
    flat = {name: np.asarray(array, np.float64).ravel() for name, array in arrays.items()}
    found = {name: values[:: max(len(values) // _KEPT, 1)] for name, values in flat.items()}
    weights = [w for w in parts.weights if w.size > 1 and jnp.issubdtype(w.dtype, jnp.floating)]
    finite = (np.nan_to_num(np.asarray(w, np.float64), posinf=0, neginf=0) for w in weights)
    total = sum(np.abs(array).sum() for array in finite)
    return found | {"weights": np.array([sum(w.size for w in weights), total], np.float64)}


def difference(
    saved: dict[str, np.ndarray], found: dict[str, np.ndarray], error: float
) -> str | None:
    """The first part that differs by more than rounding; or the output, by a typical `error`."""
    for name, limit in (("activation", np.inf), ("output", error / 2)):
        a, b = np.nan_to_num(saved[name]), np.nan_to_num(found[name])
        size = np.abs(a).mean()
        if a.shape != b.shape or np.abs(a - b).mean() > np.clip(limit, 1e-4 * size, 0.02 * size):
            return name
    # This finds a little further training. The same function may be written with other weights.
    (count, total), (count_now, total_now) = saved["weights"], found["weights"]
    return "weights" if count == count_now and abs(total - total_now) > 1e-7 * total else None
