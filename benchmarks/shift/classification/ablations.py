"""`risk` with parts left out, each learned anew from the pieces of one fit."""

import numpy as np

import cupid_jax as cupid
from benchmarks.common.classification.problems import Problem
from cupid_jax.answers.risk import formula, learning
from cupid_jax.rows.checks import Rows, shapes_of
from cupid_jax.spoiling import copies
from uq_jax.rows import batches

_COPIES = 8  # Of each row, as in `calibrate`.
# Each step adds these terms to those before it. A lone score has no `near` or `edge`, so the
# plug-in's two scores stand in their places.
_STEPS = {
    "the logits": ("one", "odds", "runner_up"),
    "and spoiled calibration rows": (),
    "and the neighbours' classes": ("doubt",),
    "and novelty": ("novelty",),
    "and the opinion on the input": ("by_input",),
    "and the opinion on all views": ("by_all",),
    "and the allowance for unseen classes (the default)": ("remote",),
    "and aleatoric and epistemic": ("near", "edge"),
}


def risks(fitted: cupid.Fitted, problem: Problem, u: cupid.Uncertainty) -> dict[str, np.ndarray]:
    """Each step's risk for the rows of `u`, under a name that starts with "risk: "."""
    (x, y), half = problem.calibration, slice(0, None, 2)
    shapes, count = shapes_of(fitted.parts, fitted._kind, x), _COPIES * len(y[half])
    (made,) = copies.of(Rows(x[half], y[half], None), count, count, shapes, fitted._pooling, 0)
    held, spoiled = _answers(fitted, x, y), _answers(fitted, made.x, made.y)
    found, used = {}, set[str]()

    def only_used(evidence: formula.Evidence) -> formula.Evidence:
        return evidence._replace(**dict.fromkeys(set(evidence._fields) - used, 0 * evidence.one))

    for number, (name, terms) in enumerate(_STEPS.items()):
        used.update(terms)
        clean, others = (a._replace(evidence=only_used(a.evidence)) for a in (held, spoiled))
        taught = batches.take(clean, half)
        learned = learning.fit(taught, taught.evidence.novelty, others if number else None)
        learned = learning.levelled(learned, taught, clean)
        found[f"risk: {name}"] = formula.chance(learned, only_used(_evidence(u)))
    return found


def _answers(fitted: cupid.Fitted, x: np.ndarray, y: np.ndarray) -> learning.Answers:
    u = fitted.predict(x)
    return learning.Answers(_evidence(u), u.prediction.argmax(axis=1) != y)


def _evidence(u: cupid.Uncertainty) -> formula.Evidence:
    evidence = formula.evidence(u._clues, u.aleatoric, u.novelty)
    return evidence._replace(near=evidence.aleatoric, edge=np.log(u.epistemic + 1e-12))
