"""HetGP on the nine UCI tables of its paper, with an MLP as the black box."""

from functools import partial
from typing import Any

import numpy as np

import hetgp_jax as hetgp
from benchmarks.data import regression as data
from benchmarks.models.black_boxes import mlp
from benchmarks.runner import Experiment, Run
from uq_jax import report
from uq_jax.table import Table

# Table 1 of the paper, in units of the target's range: its network, and HetGP on its residuals.
PAPER_RMSE = {
    "autompg": (0.067, 0.065),
    "concrete": (0.056, 0.053),
    "energy": (0.014, 0.009),
    "gas": (0.037, 0.019),
    "machine": (0.089, 0.088),
    "parkinsons": (0.032, 0.027),
    "protein": (0.142, 0.140),
    "wine": (0.075, 0.072),
    "yacht": (0.020, 0.016),
}
_SMALL_TABLE = 1100
_PAPER_ROWS = 1024

METHOD = """\
The published folds are used: all ten for tables of up to 1,100 rows, and the first three for the
others. In each, a 3x128 MLP trains on 70% of the training rows, and the other 30% give the held-out
residuals for HetGP and for the constant variance. NLPD is in units of the target's deviation, and
figures pool the folds' test rows. "As printed" is `preset="paper"` on the residuals of up to 1,024
of the MLP's own training rows, in the first fold only. The paper's RMSE comes from a 3x500 network
trained on all training rows of the first fold, so it is a guide and not a like-for-like figure. Its
NLPD and ECE are defined otherwise than ours, and are left out. On machine the MLP extrapolates
wildly for test inputs far outside its training range, and those rows set the pooled RMSE."""


def _scores(y: np.ndarray, forecast: Any) -> dict[str, float]:
    low, high = forecast.interval
    return {
        "nlpd": -np.mean(forecast.log_prob),
        "coverage": np.mean((low <= y) & (y <= high)),
        "mse": np.mean((y - forecast.prediction) ** 2),
    }


def _fold(rows: data.Rows, is_test: np.ndarray, fold: int) -> dict[str, Any]:
    order = np.random.default_rng(fold).permutation(np.flatnonzero(~is_test))
    parts = *np.split(order, [int(0.7 * len(order))]), np.flatnonzero(is_test)
    train, held_out, test = data.standardise(*map(rows.take, parts))
    model = mlp(*train, seed=fold)
    prediction = model.predict(test.x)

    def on(seen: data.Rows, preset: str) -> dict[str, float]:
        gp = hetgp.fit(*seen, model.predict(seen.x), key=fold, preset=preset, progress=False)
        u = gp.predict(test.x, prediction)
        forecast = report.Forecast(u.prediction, u.variance, u.interval(), u.log_prob(test.y))
        return _scores(test.y, forecast)

    variance = np.full(len(test.y), np.mean((held_out.y - model.predict(held_out.x)) ** 2))
    figures = {
        "rows": len(test.y),
        "range": np.ptp(train.y),
        "constant": _scores(test.y, report.gaussian(test.y, prediction, variance)),
        "hetgp": on(held_out, "default"),
    }
    if fold == 0:
        figures["as_printed"] = on(train.take(np.arange(len(train.y))[:_PAPER_ROWS]), "paper")
    return figures


def measure(run: Run) -> dict[str, Any]:
    figures = {}
    for name in ("autompg",) if run.quick else data.UCI:
        rows, folds = data.uci(run.data, name), data.uci_folds(run.data, name)
        count = 10 if len(rows.y) <= _SMALL_TABLE else 3
        figures[name] = [
            run.step(f"{name}, fold {fold}", partial(_fold, rows, folds[:, fold], fold))
            for fold in run.seeds[:count]
        ]
    return figures


def _pooled(folds: list[dict[str, Any]], method: str, figure: str) -> float:
    """A mean over the folds' test rows. Squared errors are in units of the target's range."""
    values = [f[method][figure] / (f["range"] ** 2 if figure == "mse" else 1) for f in folds]
    return float(np.average(values, weights=[f["rows"] for f in folds]))


def tables(figures: dict[str, Any]) -> list[Table]:
    density, accuracy = [], []
    for name, folds in figures["tables"].items():
        methods = (folds, "constant"), (folds, "hetgp"), (folds[:1], "as_printed")
        density.append([name, *(_pooled(*m, key) for key in ("nlpd", "coverage") for m in methods)])
        accuracy.append(
            [name, *(_pooled(*m, "mse") ** 0.5 for m in methods[:2]), *PAPER_RMSE[name]]
        )
    wins = sum(row[2] < row[1] for row in density)
    names = "constant", "HetGP", "as printed"
    return [
        Table(
            ["table", *(f"{name} {key}" for key in ("NLPD", "coverage") for name in names)],
            density,
            f"NLPD and 95% coverage: HetGP beats a constant variance on {wins} of {len(density)}",
        ),
        Table(
            ["table", "MLP", "HetGP", "paper's network", "paper's HetGP"],
            accuracy,
            "RMSE, in units of the target's range",
        ),
    ]


EXPERIMENT = Experiment(
    summary="HetGP on an MLP's residuals for nine UCI tables, beside a constant variance",
    parts={"tables": measure},
    tables=tables,
    seeds=tuple(range(10)),
    method=METHOD,
)
