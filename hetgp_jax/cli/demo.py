"""`hetgp-jax demo`: two plain regression models get intervals that follow their errors."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

import hetgp_jax as hetgp
from uq_jax import plots, report

_BLUE, _RED = "#0072B2", "#D55E00"


def run(out: Path) -> None:
    """Print both tables, and write both figures to `out`."""
    examples = {
        "curve": ("A straight line fitted to a curve whose noise changes", _curve),
        "tumours": ("A linear model of the largest cell nuclei in breast tumour samples", _tumours),
    }
    for name, (title, example) in examples.items():
        print(title, flush=True)
        scores, figure = example()
        figure.savefig(out / f"hetgp_{name}.png", dpi=130)
        print(f"{scores.table}\nWrote {out / f'hetgp_{name}.png'}\n")


def _curve() -> tuple[report.Report, Figure]:
    rng = np.random.default_rng(0)

    def noise(x: np.ndarray) -> np.ndarray:
        return 0.08 + 0.9 * np.exp(-((x - 1.5) ** 2)) + 0.35 * np.exp(-2 * (x + 2.5) ** 2)

    def draw(rows: int) -> tuple[np.ndarray, np.ndarray]:
        x = rng.uniform(-4, 4, rows)
        return x, rng.normal(0.5 * x + 0.8 * np.sin(1.5 * x), noise(x))

    black_box = np.polynomial.Polynomial.fit(*draw(500), deg=1)
    (x, y), (x_test, y_test) = draw(500), draw(2000)
    gp = hetgp.fit(x, y, black_box(x))

    grid = np.linspace(-5.5, 5.5, 500)
    line = black_box(grid)
    u = gp.predict(grid, line)
    reach = 1.96 * np.std(y - black_box(x))
    figure = Figure(figsize=(12.5, 3.9), layout="constrained")
    before, after, parts = figure.subplots(1, 3, sharex=True)
    after.sharey(before)
    before.set_title("The model, with a constant 95% interval")
    after.set_title("HetGP on its residuals")
    plots.interval_band(grid, line, line - reach, line + reach, data=(x, y), ax=before)
    plots.interval_band(grid, u.prediction, *u.interval(), data=(x, y), label="corrected", ax=after)
    seen = np.abs(grid) <= 4
    parts.plot(grid[seen], noise(grid[seen]), ":", color="black", label="true noise")
    parts.plot(grid, np.sqrt(u.aleatoric), color=_BLUE, label="aleatoric: noise")
    parts.plot(grid, np.sqrt(u.epistemic), color=_RED, label="epistemic: lack of data")
    parts.set(title="Why it is unsure", xlabel="input", ylabel="deviation", ylim=(0, 1.4))
    parts.spines[["top", "right"]].set_visible(False)
    parts.legend(fontsize="small", edgecolor="none", loc="upper left")
    return gp.report(x_test, y_test, black_box(x_test)), figure


def _tumours() -> tuple[report.Report, Figure]:
    """Wisconsin Diagnostic Breast Cancer: the largest nuclei's area, from the ten sample means."""
    table = load_breast_cancer()
    order = np.random.default_rng(0).permutation(len(table.data))
    x, y = table.data[order, :10], table.data[order, list(table.feature_names).index("worst area")]
    (x, x_test), (y, y_test) = np.split(x, [380]), np.split(y, [380])
    # Out-of-fold predictions give honest residuals without giving up any training rows.
    gp = hetgp.fit(x, y, cross_val_predict(LinearRegression(), x, y, cv=10))
    prediction = LinearRegression().fit(x, y).predict(x_test)

    u = gp.predict(x_test, prediction)
    intervals = {
        "Constant variance": np.array(report.gaussian(y_test, prediction).interval),
        "HetGP": np.array(u.interval()),
    }
    rank, error = np.argsort(np.argsort(prediction)), y_test - prediction
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for ax, (name, (low, high)) in zip(axes, intervals.items(), strict=True):
        missed = (y_test < low) | (y_test > high)
        ends = low - prediction, high - prediction
        ax.vlines(rank, *ends, color=_BLUE, alpha=0.3, linewidth=2, label="95% interval")
        ax.scatter(rank[~missed], error[~missed], 9, color="0.25", label="inside", zorder=3)
        ax.scatter(rank[missed], error[missed], 22, color=_RED, label="outside", zorder=3)
        ax.set_title(
            f"{name}: covers {1 - missed.mean():.0%}, median width {np.median(high - low):.0f}"
        )
        ax.set_xlabel("test samples, from smallest prediction to largest")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set(ylabel="the linear model's error in area", ylim=(-900, 1500))
    axes[0].legend(fontsize="small", edgecolor="none", loc="upper left")
    return gp.report(x_test, y_test, prediction), figure
