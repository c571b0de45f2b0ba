"""A classifier of two 256-wide hidden layers, on a simulated table, as plain NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

PACKAGES = ("cupid-jax", "jax")
_COLUMNS, _CAUSES, _CLASSES, _WIDTH = 54, 8, 7, 256  # The table is shaped like covertype.


def write(file: str, rows: int) -> dict[str, Any]:
    """Train it on `rows` rows, and store its layers with those, held-out rows and new ones."""
    from benchmarks.models import classifiers

    rng = np.random.default_rng(0)
    causes = rng.normal(size=(2 * rows, _CAUSES))
    x = np.tanh(causes @ rng.normal(0, 0.4, (_CAUSES, _COLUMNS)))
    x = (x + rng.normal(0, 0.02, x.shape)).astype(np.float32)
    odds = np.sin(causes) @ rng.normal(0, 3, (_CAUSES, _CLASSES))
    y = np.argmax(odds + rng.gumbel(size=odds.shape), axis=1)
    recipe = classifiers.Recipe((_WIDTH, _WIDTH), epochs=5, batch_size=128)
    params = classifiers.train(recipe, x[:rows], y[:rows]).params
    layers = [params["hidden_1"]["Dense_0"], params["hidden_2"]["Dense_0"], params["head"]]
    weights = [layer[name] for layer in layers for name in ("kernel", "bias")]
    train, held, new = np.split(np.arange(len(x)), [rows, rows + rows // 8])
    parts = {"x": x[train], "y": y[train], "held_x": x[held], "held_y": y[held], "new_x": x[new]}
    np.savez(file, *weights, **parts)
    return {}


def read(file: str) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """The weights and the rows that `write` stored."""
    arrays = dict(np.load(file))
    return [arrays.pop(name) for name in sorted(arrays) if name.startswith("arr_")], arrays


def forward(weights: Sequence[Any], x: Any) -> Any:
    """The logits, for JAX's arrays."""
    *hidden, (kernel, bias) = zip(weights[::2], weights[1::2], strict=True)
    for layer, offset in hidden:
        x = (x @ layer + offset).clip(min=0)
    return x @ kernel + bias
