"""CUPID's Appendix B, measured on trained classifiers of scikit-learn's digits."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cupid_jax as cupid
from benchmarks.models.classifiers import Recipe, train
from benchmarks.runner import Claim, Experiment, Run
from benchmarks.summaries import spread, verdict
from cupid_jax import theory
from uq_jax import metrics
from uq_jax.table import Table

_RADII, _TOLERANCE = (1.0, 10.0, 100.0), 0.1
_HEADS = ("tanh layers", "linear head, then softmax", "linear head")


def _one_seed(run: Run, seed: int) -> dict[str, Any]:
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(y))
    x, y = (x[order] / 16).astype(np.float32), y[order]
    (x, test), y = np.split(x, [-128]), y[:-128]

    def fitted(activation: str, at: str | None) -> cupid.Fitted:
        recipe = Recipe((64, 64, 64), activation=activation, dropout=0.0, epochs=30)
        parts = cupid.split(train(recipe, x, y, seed=seed), x[:2], at)
        steps = 100 if run.quick else None
        return cupid.fit(
            parts, x, y, task="classification", key=seed, max_steps=steps, progress=False
        )

    smooth, last = fitted("tanh", "hidden_1"), fitted("relu", None)
    remainders = [
        theory.remainder(smooth, test, softmax=False),
        theory.remainder(last, test, softmax=True),
        theory.remainder(last, test, softmax=False),
    ]
    parts = theory.decompose(smooth, test)
    equivalence, gradients = theory.proposition_1(last, test), theory.proposition_2(last, test)
    assert gradients.doubt is not None and gradients.probability is not None
    longest = [
        theory.largest_deviation(last.parts, test, tolerance=_TOLERANCE, radius=r) for r in _RADII
    ]
    if seed == run.seeds[0]:
        _draw(run.out / "theory.png", remainders, parts, equivalence, gradients)
    return {
        "slopes": [result.slope for result in remainders],
        "largest linear remainder": remainders[-1].remainder.max(),
        "first order, Spearman": metrics.spearman(parts.epistemic, parts.first_order),
        "first order, median ratio": np.median(parts.first_order / parts.epistemic),
        "length over radius": [
            np.median(np.linalg.norm(d, axis=1)) / r for d, r in zip(longest, _RADII, strict=True)
        ],
        "shift": np.median(equivalence.shift),
        "rank-one gap": np.median(equivalence.rank_one_gap / equivalence.shift),
        "Eq. 28 gap": np.median(equivalence.paper_gap / equivalence.shift),
        "least logit gradient": gradients.output.min(),
        "probability gradient slope": np.polyfit(
            np.log(gradients.doubt.ravel()), np.log(gradients.probability.ravel()), 1
        )[0],
    }


def _draw(path: Path, remainders: list[Any], parts: Any, equivalence: Any, gradients: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.5, 7), layout="constrained")
    (a, b), (c, d) = figure.subplots(2, 2)
    for name, result in zip(_HEADS, remainders, strict=True):
        label = name if np.isnan(result.slope) else f"{name}: slope {result.slope:.2f}"
        a.loglog(result.steps, result.remainder.mean(axis=1), "o-", markersize=3, label=label)
    a.set(title="Theorem 1: the remainder is quadratic", xlabel="share of the step m' - m")
    a.set_ylabel("mean remainder (flat: rounding)")
    b.loglog(parts.first_order, parts.epistemic, ".")
    b.axline((1e-3, 1e-3), (1e-2, 1e-2), color="0.4", linewidth=1)
    b.set(title="Eq. 19 on the tanh layers", xlabel="sensitivity x deviation", ylabel="epistemic")
    c.semilogy(equivalence.shift, equivalence.paper_gap, ".", label="Eq. 28, on ReLU zeros")
    c.semilogy(equivalence.shift, equivalence.rank_one_gap, ".", label="rank-one change")
    c.set(title="Proposition 1: weights imitate a step", xlabel="shift of the logits to imitate")
    c.set_ylabel("what is left")
    d.loglog(gradients.doubt[:, 1], gradients.output[:, 1], ".", label="top logit")
    d.loglog(gradients.doubt[:, 1], gradients.probability[:, 1], ".", label="top probability")
    d.set(title="Proposition 2: only a saturated softmax is flat", xlabel="1 - top probability")
    d.set_ylabel("norm of the gradient in the weights")
    for ax in (a, c, d):
        ax.legend(frameon=False, fontsize=9)
    figure.savefig(path, dpi=100)


def _measure(run: Run) -> dict[str, Any]:
    return {str(s): run.step(f"seed {s}", partial(_one_seed, run, s)) for s in run.seeds}


def _tables(figures: dict[str, Any]) -> list[Table]:
    runs = list(figures["digits"].values())

    def over_seeds(key: str, index: int | None = None) -> str | None:
        return spread(run[key] if index is None else run[key][index] for run in runs)

    def largest(key: str) -> str:
        return f"at most {max(run[key] for run in runs):.1e}"

    rows: list[list[str | None]] = [
        ["Theorem 1", f"slope of the remainder, {_HEADS[0]}", "2", over_seeds("slopes", 0)],
        ["Theorem 1", f"slope of the remainder, {_HEADS[1]}", "2", over_seeds("slopes", 1)],
        ["Theorem 1", f"remainder, {_HEADS[2]}", "0", largest("largest linear remainder")],
        ["Eq. 19", "Spearman with epistemic", "1", over_seeds("first order, Spearman")],
        ["Eq. 19", "median ratio to epistemic", "1", over_seeds("first order, median ratio")],
        *(
            [
                "Eq. 30",
                f"longest step over a radius of {r:g}",
                "falls",
                over_seeds("length over radius", i),
            ]
            for i, r in enumerate(_RADII)
        ),
        ["Proposition 1", "share of the shift left by Eq. 28", "0", over_seeds("Eq. 28 gap")],
        ["Proposition 1", "share left by the rank-one change", "0", largest("rank-one gap")],
        ["Proposition 2", "least gradient of a logit", "0", over_seeds("least logit gradient")],
        [
            "Proposition 2",
            "log slope of the probability's gradient in 1 - p",
            None,
            over_seeds("probability gradient slope"),
        ],
    ]
    return [
        Table(["claim", "figure", "if the claim holds", "measured"], rows, "The paper's analysis")
    ]


def _claims(figures: dict[str, Any]) -> list[Claim]:
    def mean(key: str) -> Any:
        return np.mean(np.array([run[key] for run in figures["digits"].values()], float), axis=0)

    slopes, reach = mean("slopes")[:2], mean("length over radius")[-1]
    ranks, ratio = mean("first order, Spearman"), mean("first order, median ratio")
    rank_one, logit = mean("rank-one gap"), mean("least logit gradient")
    found = [
        (
            "Theorem 1",
            "To first order, the epistemic score is the Jacobian applied to the deviation.",
            verdict(np.abs(slopes - 2) < 0.2),
            f"The remainder shrinks with slope {slopes[0]:.2f} through tanh layers and "
            f"{slopes[1]:.2f} through a softmax, where a first-order expansion needs 2.",
        ),
        (
            "Eq. 19",
            "The score is proportional to sensitivity times deviation.",
            verdict([ranks > 0.9, 0.8 < ratio < 1.25]),
            f"With sensitivity taken along the deviation, the product has a rank correlation of "
            f"{ranks:.3f} with the score, and is {ratio:.2f} times it at the median.",
        ),
        (
            "Eq. 21, 30, 32",
            "There is a largest deviation that keeps the output.",
            verdict([reach < 0.99]),
            f"Within a radius of {_RADII[-1]:g}, the step reaches {reach:.0%} of it. A head with "
            "fewer outputs than inputs has a null space.",
        ),
        (
            "Proposition 1",
            "Such a deviation has the effect of some change of the weights.",
            verdict([rank_one < 1e-3]),
            f"A rank-one change leaves {rank_one:.0e} of the shift, and needs no largest "
            f"deviation. The proof's Eq. 28 assumes no zero entries, and after a ReLU leaves "
            f"{mean('Eq. 28 gap'):.0%}.",
        ),
        (
            "Proposition 2",
            "The gradient in the weights vanishes on familiar inputs, with or without a deviation.",
            verdict([logit < 1e-3]),
            f"The top logit's gradient has a norm of at least {logit:.0f}. The top probability's "
            f"does shrink, as 1 - p to the power {mean('probability gradient slope'):.2f}.",
        ),
    ]
    return [Claim("CUPID", *claim) for claim in found]


EXPERIMENT = Experiment(
    summary="CUPID's Theorem 1 and Propositions 1 and 2, checked on trained networks.",
    parts={"digits": _measure},
    tables=_tables,
    claims=_claims,
    method=(
        "Two MLPs with three hidden layers classify scikit-learn's digits: one with tanh, cut "
        "after its first layer, and one with ReLU, cut before its last. Figures are over 128 "
        f"unseen images, at the plug-in's own deviations. Eq. 30 has a tolerance of {_TOLERANCE}."
    ),
)
