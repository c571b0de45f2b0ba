"""Classifiers that are trained here: trees, a multi-label network and a segmentation network."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import cupid_jax as cupid
from benchmarks.common.classification import problems
from benchmarks.data import r_packages
from benchmarks.kinds.scoring import Case, dealt

TREES = {"forest": RandomForestClassifier, "boosted trees": HistGradientBoostingClassifier}
TABLES = ("letter", "covertype", "dna", "satellite", "vehicle")
_MOST_TREE_ROWS, _SCENES, _STEPS, _BATCH = 8000, 1500, 400, 32
_INK = 25  # A Fashion-MNIST pixel brighter than this, of 255, belongs to the garment.


def trees(folder: Path, seed: int, table: str, kind: str) -> Case:
    """Scikit-learn's trees with their defaults, as a black box."""
    problem = problems.PROBLEMS[table](folder)
    x, y = (array[:_MOST_TREE_ROWS] for array in problem.train)
    model = TREES[kind](random_state=seed).fit(x, y)
    parts = cupid.split(model.predict_proba, x[:2], "output")
    return Case(parts, "classification", (x, y), problem.calibration, problem.test)


def yeast(folder: Path, seed: int) -> Case:
    """14 functions of a gene from 103 measurements, by an MLP that ends in sigmoids."""
    table = r_packages.task_table(folder, "mlr", "yeast.task")
    is_label = table.columns.str.startswith("label")
    x, y = table.loc[:, ~is_label].to_numpy("f"), table.loc[:, is_label].to_numpy(int)
    train, held, test = dealt(x / x.std(), y, (1000, 1600), seed)
    model = _trained(nn.Sequential([nn.Dense(128), nn.relu, nn.Dense(14)]), train, seed)
    return Case(cupid.split(lambda x: nn.sigmoid(model(x)), x[:2]), "multilabel", train, held, test)


def segmentation(folder: Path, seed: int) -> Case:
    """Which pixels of a grey photograph are a garment that was pasted on it."""
    garments = problems.fashion_mnist(folder, "t10k")[0][:_SCENES]
    scenes = np.where(garments > _INK, garments, problems.cifar(folder, side=28, mode="L"))
    x, y = (scenes / 64 - 2).astype("f"), (garments > _INK).astype(int)
    train, held, test = dealt(x, y, (600, 900), seed)
    layers = [nn.Conv(12, (3, 3), kernel_dilation=dilation) for dilation in (1, 2, 4)]
    hidden: list[Any] = [step for layer in layers for step in (layer, nn.relu)]
    model = _trained(nn.Sequential([*hidden, nn.Conv(1, (1, 1))]), train, seed)
    return Case(cupid.split(model, x[:2]), "multilabel", train, held, test)


def _trained(
    net: nn.Module, rows: tuple[np.ndarray, np.ndarray], seed: int
) -> Callable[[Any], Any]:
    """`net`, trained to give a logit for each entry of `y`."""
    optimizer = optax.adamw(optax.cosine_decay_schedule(3e-3, _STEPS), weight_decay=0.1)

    @jax.jit
    def step(params: Any, moments: Any, x: jax.Array, y: jax.Array) -> Any:
        def loss(params: Any) -> jax.Array:
            return optax.sigmoid_binary_cross_entropy(net.apply(params, x), y).mean()

        updates, moments = optimizer.update(jax.grad(loss)(params), moments, params)
        return optax.apply_updates(params, updates), moments

    x, y = rows
    params = jax.jit(net.init)(jax.random.key(seed), x[:1])
    moments = optimizer.init(params)
    for batch in np.random.default_rng(seed).integers(len(y), size=(_STEPS, _BATCH)):
        params, moments = step(params, moments, x[batch], y[batch])
    return functools.partial(net.apply, params)
