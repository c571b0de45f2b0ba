"""Two ways to use a UCI table: as the HetGP authors' script does, and soundly."""

import dataclasses
from typing import NamedTuple

import numpy as np

from benchmarks.data.regression import Rows, standardise
from benchmarks.models.regressors import Recipe

ROW_PASSES = 600_000  # Below the full size, rows times epochs stop here. Only protein reaches it.
_SOUND = Recipe(min_steps=1000, learning_rate=3e-3, anneal=True, held_back=0.15)


class Task(NamedTuple):
    """The rows that train the black box, give its residuals, train a rival network, and score."""

    train: Rows
    residuals: Rows
    everything: Rows
    test: Rows
    recipe: Recipe


def authors(table: Rows, folds: np.ndarray, seed: int, full: bool) -> Task:
    """Fold 0 for every seed, scaled by its ranges, with the black box's own rows for residuals."""
    train, test = table.take(~folds[:, 0]), table.take(folds[:, 0])
    least, span = train.x.min(0), np.ptp(train.x, axis=0)
    span[span == 0] = 1
    train, test = (
        Rows((rows.x - least) / span, (rows.y - train.y.min()) / np.ptp(train.y))
        for rows in (train, test)
    )
    return Task(train, train, train, test, Recipe() if full else _shortened(Recipe(), train))


def sound(table: Rows, folds: np.ndarray, seed: int, full: bool) -> Task:
    """The seed's own fold, standardised, with 30% of its training rows held out for residuals."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(~folds[:, seed]))
    parts = *np.split(order, [int(0.7 * len(order))]), np.flatnonzero(folds[:, seed])
    train, held_out, test = standardise(*map(table.take, parts))
    everything = Rows(np.r_[train.x, held_out.x], np.r_[train.y, held_out.y])
    narrow = dataclasses.replace(_shortened(_SOUND, everything), widths=(128, 128, 128))
    return Task(train, held_out, everything, test, _SOUND if full else narrow)


def _shortened(recipe: Recipe, rows: Rows) -> Recipe:
    return dataclasses.replace(recipe, epochs=min(recipe.epochs, ROW_PASSES // len(rows.y)))
