"""`cupid-jax demo`: two small networks are trained, frozen, and then asked how sure they are."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import cupid_jax as cupid
from uq_jax import metrics, plots, report
from uq_jax.table import Table

_BLUE, _RED = "#0072B2", "#D55E00"


def run(out: Path) -> None:
    """Print both tables, and write both figures to `out`."""
    for name, example in (("curve", _curve), ("digits", _digits)):
        table, figure = example()
        figure.savefig(out / f"cupid_{name}.png", dpi=130)
        print(f"\n{table}\nWrote {out / f'cupid_{name}.png'}\n")


def _trained(outputs: int, loss: Callable[..., jax.Array], x: Any, y: Any) -> Any:
    """Stands for the user's own model."""
    net = nn.Sequential([nn.Dense(64), nn.gelu, nn.Dense(64), nn.gelu, nn.Dense(outputs)])
    optimizer = optax.adamw(optax.cosine_decay_schedule(1e-2, 1500), weight_decay=0.01)

    def step(state: Any, _: None) -> tuple[Any, None]:
        params, moments = state
        gradient = jax.grad(lambda params: loss(net.apply(params, x), y).mean())(params)
        updates, moments = optimizer.update(gradient, moments, params)
        return (optax.apply_updates(params, updates), moments), None

    @jax.jit
    def train(key: jax.Array) -> Any:
        params = net.init(key, x[:1])
        return jax.lax.scan(step, (params, optimizer.init(params)), length=1500)[0][0]

    return net.bind(train(jax.random.key(0)))


def _curve() -> tuple[Table, Figure]:
    """The paper's Eq. 37, with its noise read as deviations, and x centred."""
    rng = np.random.default_rng(0)

    def draw(rows: int) -> tuple[np.ndarray, np.ndarray]:
        x = rng.uniform(-4, 2, (rows, 1))
        x += 2 * (x > 0)
        mean = 3 * np.sin(0.8 * (x + 9)) + np.sin(2 * (x + 9)) + np.where(x < 0, 1.3, 1.8)
        return x, rng.normal(mean, np.where(x < 0, 0.7, 0.2))

    (x, y), held_out, (x_test, y_test) = draw(1000), draw(500), draw(2000)
    model = _trained(1, optax.squared_error, x, y)
    fitted = cupid.fit(cupid.split(model, x[:2]), x, y, task="regression").calibrate(*held_out)

    u = fitted.predict(x_test)
    plain = report.gaussian(y_test, u.prediction)
    sides = {"noisy side": x_test < 0, "quiet side": x_test > 0}
    rows = [
        [
            name,
            side,
            np.sqrt(variance[where]).mean(),
            ((low <= y_test) & (y_test <= high))[where].mean(),
        ]
        for side, where in sides.items()
        for name, variance, (low, high) in (
            ("CUPID", u.aleatoric, u.interval(0.95)),
            ("constant variance", np.asarray(plain.variance), plain.interval),
        )
    ]
    title = "A curve with noise of deviation 0.7 on one side and 0.2 on the other"
    table = Table(["method", "where", "deviation", "95% coverage"], rows, title)

    grid = np.linspace(-5, 5, 500)
    u = fitted.predict(grid[:, None])
    low, high = (end[:, 0] for end in u.interval(0.95))
    figure = Figure(figsize=(8.5, 4.8), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2.2, 1])
    top.scatter(x, y, 5, "0.45", alpha=0.6, linewidths=0, label="training data")
    top.fill_between(grid, low, high, color=_BLUE, alpha=0.25, linewidth=0, label="95% interval")
    top.plot(grid, u.prediction, color=_BLUE, label="the frozen network")
    top.set(ylabel="y", ylim=(-4.5, 8), title="Aleatoric: the interval follows the noise")
    top.legend(frameon=False, loc="upper left")
    bottom.fill_between(grid, u.epistemic[:, 0], color=_RED, alpha=0.7, linewidth=0)
    bottom.set(xlabel="x", ylabel="score", xlim=(-5, 5), ylim=(0, None))
    bottom.set_title("Epistemic: it rises where there was no data (grey)")
    for ax in (top, bottom):
        ax.spines[["top", "right"]].set_visible(False)
        for span in ((-5, -4), (0, 2), (4, 5)):
            ax.axvspan(*span, color="0.93", zorder=0)
    return table, figure


def _digits() -> tuple[Table, Figure]:
    """A classifier of the digits 0 to 7, which is then also shown eights and nines."""
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    x, y = x[order] / 16, y[order]
    train, held_out, test = np.split(np.flatnonzero(y < 8), [300, 700])
    model = _trained(8, optax.softmax_cross_entropy_with_integer_labels, x[train], y[train])
    fitted = cupid.fit(cupid.split(model, x[:2]), x[train], y[train], task="classification")
    fitted = fitted.calibrate(x[held_out], y[held_out])

    shown = np.r_[test, np.flatnonzero(y >= 8)[:100]]
    u, x, y = fitted.predict(x[shown]), x[shown], y[shown]
    answer, known = u.prediction.argmax(axis=1), y < 8
    wrong = answer != y
    scores = {name: getattr(u, name) for name in ("risk", "aleatoric", "epistemic", "novelty")}
    scores["max softmax"] = np.sort(u.prediction, axis=1)[:, :-1].sum(axis=1)
    rows = [
        [
            name,
            metrics.auroc(wrong[known], s[known]),
            metrics.auroc(~known, s),
            metrics.auroc(wrong, s),
        ]
        for name, s in scores.items()
    ]
    title = "Digits: AUROC for finding errors on 0 to 7, the unseen 8 and 9, and both"
    table = Table(["score", "errors", "unseen digits", "both"], rows, title)

    figure = Figure(figsize=(10.5, 4.2), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[1.35, 1])[0]
    sure = u.prediction.max(axis=1) > 0.99
    picks = {
        "Lowest risk": np.argsort(u.risk),
        "Highest aleatoric: between two classes": np.argsort(-u.aleatoric),
        "Softmax is over 99% sure, but novelty is highest": np.argsort(-u.novelty + 1e9 * ~sure),
    }
    for strip, (title, best) in zip(
        left.subfigures(3, squeeze=False).flat, picks.items(), strict=True
    ):
        strip.suptitle(title, x=0.01, ha="left")
        for ax, row in zip(strip.subplots(1, 7), best, strict=False):
            ax.imshow(x[row].reshape(8, 8), cmap="Greys")
            ax.set(xticks=[], yticks=[])
            text = f"{y[row]} read as {answer[row]}"
            ax.set_xlabel(text, fontsize=8, color=_RED if wrong[row] else "0.3")
    ax = right.subplots()
    ax.set_title("Rejecting the riskiest images first")
    plots.risk_coverage(wrong, {"CUPID risk": u.risk, "max softmax": scores["max softmax"]}, ax=ax)
    return table, figure
