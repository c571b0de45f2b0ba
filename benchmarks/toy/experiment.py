"""CUPID's Figure 1: two noisy curves, one with jumps and one with a gap."""

from functools import partial
from typing import Any

import numpy as np

import cupid_jax as cupid
from benchmarks.baselines.variance_networks import normal
from benchmarks.common.regression import curves, scoring
from benchmarks.common.regression.methods import Bench, Outcome, timed
from benchmarks.data import processes
from benchmarks.data.processes import Curve, Sample
from benchmarks.models.regressors import POINT, Recipe, train
from benchmarks.runner import Claim, Experiment, Run
from benchmarks.summaries import verdict
from uq_jax.table import Table

_CURVES = {"Eq. 36": processes.STEPS, "Eq. 37": processes.GAP}
_PAPER, _DEFAULTS = "CUPID, paper preset", "CUPID, defaults"
_RECIPE = Recipe((64, 64), activation="sigmoid", epochs=50, batch_size=16)
_ROWS, _NEAR_A_JUMP, _HIGH = 2000, 0.2, 2
_NOISE = ("noisy deviation", "quiet deviation", "NLPD", "95% coverage", "error of the mean")
_PLACES = ("beyond the ends", "at the jumps", "in the gap", "noisy over quiet")

METHOD = f"""\
The network has two hidden sigmoid layers, trained as in Table 9, and the plug-in sits after them.
The paper gives no widths or counts: ours are 64 and {_ROWS:,} uniform rows, with a centred input.
N(0, 0.7) is read as a deviation. The rivals are networks of the same
shape and training, and the plug-in's times come on top of its network's. No interval is calibrated.
The figure has no printed numbers, so it is reproduced in kind only, and `--full` is this same run.
{scoring.TIMES}"""


def _cupid(model: Any, sample: Sample, seed: int, preset: str | None) -> Outcome:
    x, y = sample.train

    def fit() -> cupid.Fitted:
        parts = cupid.split(model.network.bind(model.variables), x[:2])
        return cupid.fit(parts, x, y, task="regression", key=seed, preset=preset, progress=False)

    _, outcome = timed(fit, lambda fitted: fitted.predict(sample.test.x))
    u = outcome.said
    said = normal(u.prediction[:, 0], u.aleatoric[:, 0])._replace(epistemic=u.epistemic[:, 0])
    return outcome._replace(said=said)


def regions(said: Any, curve: Curve, sample: Sample) -> dict[str, float]:
    """The median stated deviations, and the median epistemic in places over that on the data."""
    x, inside, epistemic = curve.grid, sample.inside, said.epistemic
    noisy = sample.deviation == sample.deviation.max()
    quiet, noisy = inside & ~noisy, inside & noisy
    beyond = (x < x[inside][0]) | (x > x[inside][-1])
    jumps = x[1:][(np.diff(sample.deviation) != 0) & inside[1:]]
    places = beyond, (np.abs(x[:, None] - jumps) < _NEAR_A_JUMP).any(axis=1), ~inside & ~beyond
    found = {
        "noisy deviation": np.sqrt(np.median(said.aleatoric[noisy])),
        "quiet deviation": np.sqrt(np.median(said.aleatoric[quiet])),
    }
    if epistemic.any():
        found["noisy over quiet"] = np.median(epistemic[noisy]) / np.median(epistemic[quiet])
        for name, place in zip(_PLACES, places, strict=False):
            if place.any():
                found[name] = np.median(epistemic[place]) / np.median(epistemic[inside])
    return found


def _one_seed(run: Run, curve: Curve, seed: int) -> dict[str, Any]:
    sample = curve.sample(seed, _ROWS)
    bench = Bench(sample.test.x, seed, run.cache)
    fit = partial(train, _RECIPE, POINT, *sample.train, seed)
    model, box = timed(fit, lambda model: model(sample.test.x)[:, 0])
    variance = np.mean((sample.train.y - model(sample.train.x)[:, 0]) ** 2)
    outcomes = {
        _PAPER: _cupid(model, sample, seed, "paper"),
        _DEFAULTS: _cupid(model, sample, seed, None),
        "the network, constant variance": box._replace(said=normal(box.said, variance)),
        "mean-and-variance network": bench.mean_and_variance(_RECIPE, sample.train),
        "evidential network": bench.evidential(_RECIPE, sample.train),
    }
    return {
        "scores": {
            method: curves.figures(outcome, sample) | regions(outcome.said, curve, sample)
            for method, outcome in outcomes.items()
        },
        "drawn": {method: curves.thinned(outcomes[method].said) for method in (_PAPER, _DEFAULTS)},
    }


def _measure(run: Run) -> dict[str, Any]:
    figures = {}
    for name, curve in _CURVES.items():
        runs = [run.step(f"{name}, seed {s}", partial(_one_seed, run, curve, s)) for s in run.seeds]
        figures[name] = {"scores": scoring.over_seeds([r["scores"] for r in runs])}
        figures[name]["drawn"] = runs[0]["drawn"]
    return figures


def _true_deviations(name: str) -> np.ndarray:
    """Noisy, then quiet."""
    return np.unique(_CURVES[name].deviation(_CURVES[name].grid))[::-1]


def _tables(figures: dict[str, Any]) -> list[Table]:
    found = []
    for name, record in figures["curves"].items():
        scores, (noisy, quiet) = record["scores"], _true_deviations(name)
        places = [place for place in _PLACES if place in scores[_PAPER]]
        unsure = {method: values for method, values in scores.items() if places[0] in values}
        title = f"{name}: aleatoric, where the true deviations are {noisy} and {quiet}"
        found += [
            curves.table(scores, (*_NOISE, "training time", "test time"), title),
            curves.table(unsure, places, f"{name}: median epistemic, over its median on the data"),
        ]
    return found


def _pictures(figures: dict[str, Any]) -> dict[str, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 7.5), layout="constrained")
    axes = figure.subplots(4, 2, sharex="col", height_ratios=[2, 1, 2, 1])
    for column, (name, record) in zip(axes.T, figures["curves"].items(), strict=True):
        rows = _CURVES[name].draw(0, 2 * _ROWS).take(np.arange(_ROWS))
        pairs = column.reshape(2, 2)
        for (top, bottom), (method, drawn) in zip(pairs, record["drawn"].items(), strict=True):
            x, prediction, aleatoric, epistemic = curves.along(_CURVES[name], drawn)
            curves.draw_rows(top, *rows)
            top.plot(x, prediction, color="black", linewidth=1, label="the network")
            curves.draw_band(top, x, prediction, aleatoric, color=curves.BLUE, label="aleatoric")
            top.set(title=f"{name}: {method}", ylabel="y")
            top.set_ylim(rows.y.min() - 2, rows.y.max() + 2)
            bottom.semilogy(x, epistemic, color=curves.RED)
            bottom.set_ylabel("epistemic")
            for span in _CURVES[name].spans:
                bottom.axvspan(*span, color="0.92")
        column[-1].set_xlabel("x (grey: where the data lie)")
    axes[0, 0].legend(frameon=False, loc="upper left", fontsize=9)
    return {"figure_1": figure}


def _claims(figures: dict[str, Any]) -> list[Claim]:
    def each(method: str, figure: str) -> np.ndarray:
        scores = [record["scores"] for record in figures["curves"].values()]
        return np.array([scoring.mean(s, method, figure) for s in scores if figure in s[method]])

    def contrast(method: str) -> np.ndarray:
        return each(method, "noisy deviation") / each(method, "quiet deviation")

    def listed(values: Any) -> str:
        return " and ".join(f"{value:.1f}" for value in values)

    def rises(place: str, claim: str) -> Claim:
        evidence = (
            f"Its median there is {listed(each(_PAPER, place))} times that on the data (defaults: "
            f"{listed(each(_DEFAULTS, place))}). We count {_HIGH} times as high."
        )
        holds = verdict(each(_PAPER, place) >= _HIGH)
        return Claim("CUPID", "Figure 1", claim, holds, evidence)

    truth = np.array([np.divide(*_true_deviations(name)) for name in figures["curves"]])
    return [
        Claim(
            "CUPID",
            "Figure 1",
            "Aleatoric uncertainty is higher where the noise is.",
            verdict(contrast(_PAPER) > np.sqrt(truth)),
            f"The stated deviation is {listed(contrast(_PAPER))} times as large in the noisy parts "
            f"as in the quiet ones (defaults: {listed(contrast(_DEFAULTS))}; true: "
            f"{listed(truth)}).",
        ),
        Claim(
            "CUPID",
            "Section 1",
            "The two kinds are disentangled: noise does not raise epistemic uncertainty.",
            verdict(each(_PAPER, "noisy over quiet") < _HIGH),
            f"Its median in the noisy parts is {listed(each(_PAPER, 'noisy over quiet'))} times "
            f"that in the quiet ones (defaults: {listed(each(_DEFAULTS, 'noisy over quiet'))}).",
        ),
        rises("beyond the ends", "Epistemic uncertainty is high beyond the edges of the data."),
        rises("in the gap", "Epistemic uncertainty is high in a gap in the data."),
        rises("at the jumps", "Epistemic uncertainty is high at discontinuities of the curve."),
    ]


EXPERIMENT = Experiment(
    summary="CUPID's Figure 1: noise and missing data on two curves.",
    parts={"curves": _measure},
    tables=_tables,
    method=METHOD,
    pictures=_pictures,
    claims=_claims,
)
