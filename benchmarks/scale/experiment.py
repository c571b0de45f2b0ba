"""Time, memory and quality of default fits, as rows, columns, inducing points and devices grow."""

from collections.abc import Iterator
from typing import Any

from benchmarks.common.timing import targets
from benchmarks.common.timing.targets import Target, rounded
from benchmarks.runner import Experiment
from benchmarks.scale import growth
from uq_jax.table import Table

_AXES = {
    "rows": "rows",
    "stream": "streamed rows",
    "columns": "columns",
    "points": "inducing points",
    "devices": "devices",
}
_COSTS = {"first s": "first fit, s", "compile s": "of which XLA", "later s": "second fit, s"}
_COSTS |= {"peak MB": "peak MB"}
_COLOURS = {"HetGP": "#0072B2", "CUPID": "#D55E00"}


def _row_targets(fits: dict[str, Any]) -> Iterator[Target]:
    few, many = fits[str(growth.FEW)], fits[str(growth.MANY)]
    span = f"from {growth.FEW:,} to {growth.MANY:,} rows"
    for key, fit in {"first s": "first", "later s": "second"}.items():
        yield Target(f"HetGP {span}: {fit} fit, times as long", many[key] / few[key], "at most", 4)
    yield Target(f"HetGP {span}: more MB", many["peak MB"] - few["peak MB"], "at most", 300)
    excess = max(few["excess NLPD"], many["excess NLPD"])
    yield Target(f"HetGP {span}: most NLPD above the true one", excess, "at most", 0.05)


def _device_targets(method: str, fits: dict[str, Any]) -> Iterator[Target]:
    one = fits[growth.ONE_DEVICE]
    worse = max(fit["excess NLPD"] - one["excess NLPD"] for fit in fits.values() if fit is not one)
    yield Target(f"{method}: most NLPD lost on several devices or processes", worse, "below", 0.01)
    change = max(fit["change"] for fit in fits.values())
    what = f"{method}: largest change of an output when loaded on one device, in its deviations"
    yield Target(what, change, "below", 1e-4)
    what = f"{method}: compilations to predict every batch size from 1 to 100"
    yield Target(what, one["compilations"], "at most", 10)


def _targets(figures: dict[str, Any]) -> Iterator[Target]:
    if str(growth.MANY) in (fits := figures.get("rows", {}).get("HetGP", {})):
        yield from _row_targets(fits)
    for method, fits in figures.get("stream", {}).items():
        for rows, fit in fits.items():
            what = f"{method}: peak MB for {int(rows):,} streamed rows"
            yield Target(what, fit["peak MB"], "below", 2000)
    for method, fits in figures.get("devices", {}).items():
        yield from _device_targets(method, fits)


def _tables(figures: dict[str, Any]) -> list[Table]:
    tables = [targets.table(_targets(figures))]
    for method in growth.METHODS:
        rows = [
            [
                f"{int(size):,} {unit}" if size.isdigit() else size,
                *(rounded(fit.get(key)) for key in _COSTS),
                fit["excess NLPD"],
            ]
            for part, unit in _AXES.items()
            for size, fit in figures.get(part, {}).get(method, {}).items()
        ]
        tables.append(Table(["", *_COSTS.values(), "NLPD above the true one"], rows, method))
    return tables


def _pictures(figures: dict[str, Any]) -> dict[str, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 7), layout="constrained")
    measures = {"first s": "first fit, seconds", "peak MB": "peak memory, MB"}
    measures["excess NLPD"] = "NLPD above the true one"
    grid = figure.subplots(3, 4, sharex="col", sharey="row")
    for column, part in zip(grid.T, ("rows", "columns", "points", "devices"), strict=True):
        for method, fits in figures.get(part, {}).items():
            streamed = figures.get("stream", {}).get(method, {}) if part == "rows" else {}
            for ax, key in zip(column, measures, strict=True):
                _draw(ax, fits, key, "o-", color=_COLOURS[method], label=method)
                _draw(ax, streamed, key, "s", color=_COLOURS[method], label=f"{method}, streamed")
        column[-1].set_xlabel("CPU devices on the same cores" if part == "devices" else _AXES[part])
    for ax, label in zip(grid[:, 0], measures.values(), strict=True):
        ax.set(ylabel=label, ylim=(min(0, ax.get_ylim()[0]), None))
    grid[0, 0].legend(frameon=False)
    return {"growth": figure}


def _draw(ax: Any, fits: dict[str, Any], key: str, style: str, **options: Any) -> None:
    if not fits:
        return
    if all(size.isdigit() for size in fits):
        ax.semilogx(list(map(int, fits)), [fit[key] for fit in fits.values()], style, **options)
    else:
        names = [name.replace(" ", "\n") for name in fits]
        ax.plot(names, [fit[key] for fit in fits.values()], "o", **options)
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    ax.grid(True, alpha=0.3)


EXPERIMENT = Experiment(
    summary="Time, memory and quality of default fits as rows, columns and devices grow.",
    parts={name: getattr(growth, name) for name in _AXES},
    tables=_tables,
    pictures=_pictures,
    seeds=(0,),
    method=(
        "Each line is one run in a fresh process, in wall-clock seconds, with "
        f"{growth.FEW:,} rows of 8 columns unless it says otherwise. The rows are simulated, so "
        "the true NLPD is known: four columns matter, and the noise's deviation spans a factor of "
        "20. HetGP's black box misses part of the mean. CUPID's is a random network that is the "
        "true mean, with a hidden layer as wide as the columns and at least 32. Peak memory "
        "includes imports and the rows themselves, and a streamed fit's time includes making them. "
        f"Fits across devices have {growth.UNEVEN:,} rows, and the two processes meet over the "
        "loopback address. All those devices share the same cores, so the lines show that the "
        "result is as good and what the division costs; they cannot show a gain."
    ),
)
