"""A classifier's streams, as numbers of rows in a pool, so that each row is scored only once."""

import functools
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from benchmarks.common.classification import shifted
from benchmarks.common.classification.networks import RECIPES, networks
from benchmarks.common.classification.problems import Labelled
from benchmarks.data import locate
from benchmarks.models.classifiers import Classifier, train

STREAMS, CLEAN_ROWS, SHIFTED_ROWS = 20, 5000, 500
CALIBRATION_ROWS = 1000  # At most; a problem that has fewer of its own keeps that number.
ORDERED = "covertype in order"
NAMES = *shifted.PROBLEMS, ORDERED
_TEST_ROWS = 1000
# Covertype is far from shuffled. After its first rows, which were sampled by class, the model
# learns from so many; of the rest, every so many-th is streamed.
_SAMPLED, _HOME, _STRIDE = 15_120, 150_000, 40


class Case(NamedTuple):
    """A frozen model, a pool of rows `x` with labels `y`, and streams of their numbers.

    Attributes:
        held_out, test: The problem's own calibration rows and test rows.
        calibration: Drawn again from both, like the clean streams, so that those are truly clean.
        clean: (STREAMS, CLEAN_ROWS).
        shifts: The rows of each shift.
        shifted: (shifts, STREAMS, SHIFTED_ROWS), each of which goes on from its clean stream.
    """

    model: Classifier
    train: Labelled
    x: np.ndarray
    y: np.ndarray
    probabilities: np.ndarray
    features: np.ndarray
    held_out: np.ndarray
    test: np.ndarray
    calibration: np.ndarray
    clean: np.ndarray
    shifts: dict[str, np.ndarray]
    shifted: np.ndarray

    @property
    def familiar(self) -> np.ndarray:
        """The rows from which clean streams are drawn."""
        return np.concatenate([self.held_out, self.test])

    def error_rate(self, rows: np.ndarray) -> float:
        return float(np.mean(self.probabilities[rows].argmax(axis=1) != self.y[rows]))


@functools.lru_cache(maxsize=1)
def case(name: str, data: Path, cache: Path) -> Case:
    """The streams of the problem with this `name`."""
    if name == ORDERED:
        return _in_order(data, cache)
    problem, shifts = shifted.PROBLEMS[name](data, cache)
    (model,) = networks(name, problem, cache, seeds=(0,))
    test = problem.test[0][:_TEST_ROWS], problem.test[1][:_TEST_ROWS]
    others = {name: (shift.x, shift.y) for name, shift in shifts.items()}
    return _pooled(model, problem.train, problem.calibration, test, others)


def _in_order(data: Path, cache: Path) -> Case:
    """Each stretch of the later rows is a shift, which is streamed as it comes."""
    with np.load(locate(data, "covertype.npz")) as file:
        x, y = file["x"][_SAMPLED:].astype(np.float32), file["y"][_SAMPLED:].astype(np.int32)
    x[:, :10] = (x[:, :10] - x[:_HOME, :10].mean(axis=0)) / x[:_HOME, :10].std(axis=0)
    known = np.unique(y[:_HOME])
    x, y = x[np.isin(y, known)], np.searchsorted(known, y[np.isin(y, known)]).astype(np.int32)
    home = np.split(np.random.default_rng(0).permutation(_HOME)[:12_000], [10_000, 11_000])
    training, held_out, test = ((x[rows], y[rows]) for rows in home)
    later = np.arange(_HOME, len(y), _STRIDE)
    runs = later[: len(later) // SHIFTED_ROWS * SHIFTED_ROWS].reshape(-1, SHIFTED_ROWS)
    others = {f"from row {_SAMPLED + rows[0]}": (x[rows], y[rows]) for rows in runs}
    model = train(RECIPES["covertype"], *training, cache=cache)
    found = _pooled(model, training, held_out, test, others)
    in_order = np.stack(list(found.shifts.values()))[:, None]
    return found._replace(shifted=in_order.repeat(STREAMS, axis=1))


def _pooled(
    model: Classifier,
    training: Labelled,
    held_out: Labelled,
    test: Labelled,
    others: dict[str, Labelled],
) -> Case:
    parts = [held_out, test, *others.values()]
    x, y = map(np.concatenate, zip(*parts, strict=True))
    own, tested, *rest = np.split(np.arange(len(y)), np.cumsum([len(y) for _, y in parts])[:-1])
    features = np.asarray(jax.jit(model.features)(x))
    probabilities = np.asarray(jax.nn.softmax(features @ model.weight + model.bias[None]))
    rng, familiar = np.random.default_rng(0), np.concatenate([own, tested])
    return Case(
        *(model, training, x, y, probabilities, features, own, tested),
        calibration=rng.choice(familiar, min(len(own), CALIBRATION_ROWS)),
        clean=rng.choice(familiar, (STREAMS, CLEAN_ROWS)),
        shifts=dict(zip(others, rest, strict=True)),
        shifted=np.stack([rng.choice(rows, (STREAMS, SHIFTED_ROWS)) for rows in rest]),
    )
