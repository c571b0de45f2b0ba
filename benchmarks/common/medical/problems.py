"""The three problems at the size that a run asks for. All import more than the library needs."""

from benchmarks.common.medical.tasks import Task, prepare
from benchmarks.data import medical
from benchmarks.models.fine_tuning import Recipe
from benchmarks.runner import Run

_QUICK_ROWS = 160


def skin(run: Run) -> Task:
    """HAM10000."""
    recipe = _recipe(run, epochs=10)._replace(transposed=True)
    return prepare(medical.skin(run.data, _limit(run)), recipe, run.cache)


def glaucoma(run: Run) -> Task:
    """Fundus photographs."""
    images = medical.glaucoma(run.data, _limit(run), original=run.full)
    return prepare(images, _recipe(run, epochs=5), run.cache)


def foreign(run: Run) -> Task:
    """The same photographs and three foreign sets, all at one resolution."""
    images = medical.glaucoma_and_foreign(run.data, _limit(run), original=run.full)
    return prepare(images, _recipe(run, epochs=5), run.cache)


def _limit(run: Run) -> int | None:
    return _QUICK_ROWS if run.quick else None


def _recipe(run: Run, epochs: int) -> Recipe:
    if run.full:
        return Recipe(side=512, epochs=10, frozen=())
    # Below 96 pixels the last stage's maps are 2x2, on which XLA's CPU convolutions are slow.
    return Recipe(side=96, epochs=2 if run.quick else epochs)
