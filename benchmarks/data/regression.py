"""Regression tables: the nine of the HetGP paper, and simulated ones with one difficulty each."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.data import locate

UCI = ("autompg", "concrete", "energy", "gas", "machine", "parkinsons", "protein", "wine", "yacht")


class Rows(NamedTuple):
    """Inputs (N, C) and targets (N,)."""

    x: np.ndarray
    y: np.ndarray

    def take(self, index: np.ndarray) -> "Rows":
        return Rows(self.x[index], self.y[index])


class Split(NamedTuple):
    """Rows for the black box, for the methods that model its residuals, and for scoring."""

    train: Rows
    held_out: Rows
    test: Rows


def uci(folder: Path, name: str) -> Rows:
    """One of `UCI`, whole."""
    values = np.loadtxt(locate(folder, f"uci/{name}.csv.gz"), delimiter=",")
    return Rows(values[:, :-1], values[:, -1])


def uci_folds(folder: Path, name: str) -> np.ndarray:
    """The published folds, (N, 10), true on each fold's test rows."""
    return np.loadtxt(locate(folder, f"uci/{name}.folds.csv.gz"), delimiter=",").astype(bool)


def standardise(train: Rows, held_out: Rows, test: Rows) -> Split:
    """Put inputs and targets in units of the training rows' deviation."""
    centre, spread = train.x.mean(0), train.x.std(0)
    spread = np.where(spread > 1e-12, spread, 1.0)
    return Split(
        *(
            Rows((rows.x - centre) / spread, (rows.y - train.y.mean()) / train.y.std())
            for rows in (train, held_out, test)
        )
    )


def shuffle_split(rows: Rows, seed: int, max_rows: int) -> Split:
    """At most `max_rows` random rows: 40% to train, 35% held out and 25% to test."""
    order = np.random.default_rng(seed).permutation(len(rows.y))[:max_rows]
    cuts = [int(0.4 * len(order)), int(0.75 * len(order))]
    return standardise(*(rows.take(part) for part in np.split(order, cuts)))


def _smooth(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Six columns, a mean that uses four of them, and a noise deviation that uses two."""
    x = rng.normal(size=(n, 6))
    mean = np.sin(1.5 * x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + x[:, 3]
    return x, mean, 0.5 * np.exp(0.6 * np.tanh(x[:, 0]) + 0.3 * x[:, 4])


def _constant_noise(rng: np.random.Generator, n: int) -> Rows:
    x, mean, _ = _smooth(rng, n)
    return Rows(x, mean + rng.normal(size=n))


def _changing_noise(rng: np.random.Generator, n: int) -> Rows:
    x, mean, deviation = _smooth(rng, n)
    return Rows(x, mean + deviation * rng.normal(size=n))


def _heavy_tails(rng: np.random.Generator, n: int) -> Rows:
    x, mean, deviation = _smooth(rng, n)
    return Rows(x, mean + deviation * rng.standard_t(2.5, size=n))


def _skewed_tails(rng: np.random.Generator, n: int) -> Rows:
    x, mean, deviation = _smooth(rng, n)
    return Rows(x, mean + deviation * (rng.lognormal(0, 0.9, size=n) - np.exp(0.405)))


def _one_hot(rng: np.random.Generator, n: int) -> Rows:
    """Two numeric columns and three categories of 20 levels, some of them rare."""
    frequency = 1 / np.arange(1, 21)
    levels = rng.choice(20, size=(3, n), p=frequency / frequency.sum())
    effect, log_deviation = rng.normal(size=(3, 20)), 0.6 * rng.normal(size=20)
    numeric = rng.normal(size=(n, 2))
    mean = np.take_along_axis(effect, levels, 1).sum(0) + numeric[:, 0] * effect[0, levels[1]] / 2
    noise = 0.6 * np.exp(log_deviation[levels[0]]) * rng.normal(size=n)
    return Rows(np.hstack([numeric, *np.eye(20)[levels]]), mean + noise)


def _friedman(rng: np.random.Generator, n: int) -> Rows:
    """Friedman's first function, with five idle columns: far from linear."""
    x = rng.uniform(size=(n, 10))
    mean = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    return Rows(x, mean + 10 * x[:, 3] + 5 * x[:, 4] + (0.3 + x[:, 5]) * rng.normal(size=n))


def _counts(rng: np.random.Generator, n: int) -> Rows:
    x, mean, _ = _smooth(rng, n)
    return Rows(x, rng.poisson(np.exp(0.5 + 0.6 * mean)).astype(float))


class Simulation(NamedTuple):
    """A way to draw rows, the black box that is fitted to them, and how many are held out."""

    draw: Callable[[np.random.Generator, int], Rows]
    black_box: str
    held_out: int = 1000


SIMULATIONS = {
    "constant noise": Simulation(_constant_noise, "boosted trees"),
    "heavy tails": Simulation(_heavy_tails, "forest"),
    "skewed tails": Simulation(_skewed_tails, "boosted trees"),
    "one-hot columns": Simulation(_one_hot, "forest"),
    "70 rows": Simulation(_changing_noise, "MLP", held_out=70),
    "mean left over": Simulation(_friedman, "ridge"),
    "counts": Simulation(_counts, "MLP"),
}


def simulate(name: str, seed: int) -> Split:
    """One of `SIMULATIONS`, with 2,000 rows to train and 2,000 to test."""
    draw, _, held_out = SIMULATIONS[name]
    total = 4000 + held_out
    rows = draw(np.random.default_rng(seed), total)
    return standardise(*map(rows.take, np.split(np.arange(total), [2000, 2000 + held_out])))
