"""The networks of each classification problem."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.common.classification.problems import Problem
from benchmarks.models.classifiers import Classifier, Recipe, train

ENSEMBLE_SEEDS = (0, 1, 2, 3, 4)
RECIPES = {
    "covertype": Recipe((128, 128, 128), dropout=0.05, epochs=25, batch_size=256),
    "fashion": Recipe((128,), channels=(16, 32), dropout=0.3, epochs=10),
    "digits": Recipe(dropout=0.2, epochs=100),
    "letter": Recipe(epochs=60, batch_size=128),
    "dna": Recipe(dropout=0.3, epochs=20, learning_rate=1e-3),
    "satellite": Recipe(epochs=80),
    "ham10000": Recipe((128,), channels=(16, 32), dropout=0.3, epochs=15, learning_rate=2e-3),
    "binary_fashion": Recipe(dropout=0.3, epochs=20, learning_rate=1e-3),
    "vehicle": Recipe(epochs=100, batch_size=32),
    "regions": Recipe((128, 128, 128), dropout=0.05, epochs=40, batch_size=128),
    "clinics": Recipe((128,), channels=(16, 32), dropout=0.3, epochs=20, learning_rate=2e-3),
    "vowels": Recipe(epochs=100, batch_size=32),
    "quotations": Recipe((128,), dropout=0.5, epochs=10, learning_rate=1e-3),
    "artworks": Recipe((128,), dropout=0.5, epochs=20, learning_rate=1e-3),
}


def networks(
    name: str, problem: Problem, cache: Path, seeds: Sequence[int] = ENSEMBLE_SEEDS
) -> list[Classifier]:
    """The networks of a named problem, one for each seed."""
    return [train(RECIPES[name], *problem.train, seed=seed, cache=cache) for seed in seeds]
