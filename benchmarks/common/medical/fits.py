"""CUPID on a task, through the public API: from images, or from one stage's kept activations."""

from functools import cache, partial
from typing import Any

import jax
import numpy as np
import optax

import cupid_jax as cupid
from benchmarks.baselines.heads import Answer
from benchmarks.common.medical.grading import grade
from benchmarks.common.medical.tasks import Task
from benchmarks.runner import Run
from benchmarks.summaries import timed
from cupid_jax.pure import model
from uq_jax.rows import batches

# Its rate over its steps adds up to what Table 11's does over 15 epochs of GLV2.
_SHORT_STEPS, _SHORT_ADAM = 400, optax.flatten(optax.adam(4e-4))
_SETTLING_ADAM = optax.flatten(
    optax.adam(optax.warmup_cosine_decay_schedule(0, 8e-4, _SHORT_STEPS // 10, _SHORT_STEPS))
)


def paper_options(run: Run, blocks: int | None = None, settling: bool = False) -> dict[str, Any]:
    """The arguments of `fit` for the paper's plug-in, which only a full run has at its size.

    With `settling`, a short run's rate falls to 0, so that its last batches do not hide a change.
    """
    plugin = cupid.plugins.PaperPlugin(blocks=blocks or (16 if run.full else 1), rectify=True)
    options = {"preset": "paper", "plugin": plugin}
    if run.full:
        return options
    steps = 10 if run.quick else _SHORT_STEPS
    optimizer = _SETTLING_ADAM if settling else _SHORT_ADAM
    return options | {"optimizer": optimizer, "batch_size": 8, "max_steps": steps}


def default_options(run: Run) -> dict[str, Any]:
    """None at all, but for a quick run."""
    return {"max_steps": 50} if run.quick else {}


def from_images(task: Task, cut: str, seed: int, **options: Any) -> dict[str, Any]:
    """The figures of all four scores, as a user gets them. "pooled" is the default cut."""
    x, held = task.images.x, task.images.rows("validation")
    parts = _whole(task, cut)
    fitted, training = timed(
        lambda: _fit(task, parts, x, seed, options).calibrate(x[held], task.images.y[held])
    )
    return _figures(task, fitted, x, ("risk", "novelty", "aleatoric", "epistemic"), training)


def from_activations(task: Task, cut: str, seed: int, **options: Any) -> dict[str, Any]:
    """The figures of the plug-in's two scores, which depend on nothing before the cut."""
    x = task.activations(cut)
    parts = _rest(task, cut)
    fitted, training = timed(lambda: _fit(task, parts, x, seed, options | {"bank_size": 0}))
    return _figures(task, fitted, x, ("aleatoric", "epistemic"), training)


def variant(
    task: Task, cut: str, seed: int, test_rows: int | None = None, **options: Any
) -> dict[str, Any]:
    """The same, untimed, on the first `test_rows` test rows alone.

    Without foreign images, "perturbed" has the figures for the errors of F_l(m'), which the
    authors' released test counts in place of the frozen network's.
    """
    x, parts = task.activations(cut), _rest(task, cut)
    params = _fit(task, parts, x, seed, options | {"bank_size": 0}).params
    rows = np.flatnonzero(task.images.split == "test")[:test_rows]
    scores, perturbed = batches.map_rows(partial(_one_pass, params, parts), x[rows], 32)
    figures = grade(task, rows, Answer(scores))
    if not task.images.foreign:
        figures["perturbed"] = grade(task, rows, Answer(scores, perturbed))
    return figures


@jax.jit
def _one_pass(params: cupid.Params, parts: cupid.Split, x: Any) -> tuple[dict[str, Any], Any]:
    result = model.forward(params, parts, x)
    aleatoric, epistemic = model.uncertainties(params, result)
    return {"aleatoric": aleatoric, "epistemic": epistemic}, result.perturbed.mean(axis=1)


@cache  # Fits of one `Split` share what is compiled.
def _whole(task: Task, cut: str) -> cupid.Split:
    return cupid.split(task.network, task.images.x[:2], at=None if cut == "pooled" else cut)


@cache
def _rest(task: Task, cut: str) -> cupid.Split:
    head = task.network.classify if cut == "pooled" else partial(task.network.after, cut)
    return cupid.split(head, np.array(task.activations(cut)[:2]), at="input")


def _fit(
    task: Task, parts: cupid.Split, x: np.ndarray, seed: int, options: dict[str, Any]
) -> cupid.Fitted:
    train, held = ((x[r], task.images.y[r]) for r in map(task.images.rows, ("train", "validation")))
    fitted = cupid.fit(
        parts, *train, task="classification", validation=held, key=seed, progress=False, **options
    )
    return jax.block_until_ready(fitted)


def _figures(
    task: Task, fitted: cupid.Fitted, x: np.ndarray, names: tuple[str, ...], training: float
) -> dict[str, Any]:
    def graded(split: str) -> tuple[dict[str, Any], float]:
        rows = np.flatnonzero(task.images.split == split)
        u, seconds = timed(lambda: fitted.predict(x[rows]))
        return grade(task, rows, Answer({name: getattr(u, name) for name in names})), seconds

    figures, testing = graded("test")
    figures["validation AUC"] = {
        name: {what: found[0] for what, found in score.items()}
        for name, score in graded("validation")[0]["scores"].items()
    }
    return figures | {"seconds": [training, testing]}
