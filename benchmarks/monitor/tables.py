"""The study's tables and its picture."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.common.classification.shifted import NEVER_TUNED
from benchmarks.monitor.cases import CLEAN_ROWS, ORDERED, SHIFTED_ROWS
from benchmarks.monitor.ours import DEPENDENT_ROWS, FEW_ROWS, LONG_ROWS, REPEATS, THINNING
from benchmarks.monitor.regression import MOVE, ROWS
from uq_jax.table import Table

HARM = 0.03
_CLOSE = 0.03  # An estimate of the error rate is counted as right within this.
_RIVALS = "Kolmogorov-Smirnov", "online MMD", "ADWIN", "CBPE"
_COLUMNS = ["false alarms", f"caught in {SHIFTED_ROWS} rows", "median delay"]
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"

# A method's figures on one problem, from the monitor's and the rivals'.
Method = Callable[[dict[str, Any], dict[str, Any]], dict[str, Any]]


class Results:
    """The figures of the parts `monitor` and `rivals`, for the problems with these `names`."""

    def __init__(self, figures: dict[str, Any], names: Sequence[str] | None = None) -> None:
        names = names or [name for name in figures["monitor"] if name != ORDERED]
        self.pairs = [(figures["monitor"][name], figures["rivals"][name]) for name in names]
        if any(
            not np.allclose(a["error rate"], b["error rate"], atol=0.003) for a, b in self.pairs
        ):
            raise ValueError("The monitor and its rivals met other streams. Run both parts again.")
        rises = [np.subtract(own["error rate"][1:], own["error rate"][0]) for own, _ in self.pairs]
        self.harmful = np.concatenate(rises) >= HARM

    def joined(self, method: Method, figure: str) -> np.ndarray:
        """Of each harmful shift. A delay that was not stored is infinite."""
        found = np.concatenate([np.array(method(*pair)[figure], float) for pair in self.pairs])
        return np.where(np.isnan(found), np.inf, found)[self.harmful]

    def row(self, method: Method) -> list[Any]:
        false = np.mean([method(*pair)["false alarms"] for pair in self.pairs])
        return [false, self.joined(method, "caught").mean(), _median(self.joined(method, "delay"))]

    def tuned(self) -> dict[str, Method]:
        """The monitor, and the form of each rival whose delays have the least geometric mean."""
        found: dict[str, Method] = {"monitor": lambda own, _: own["tuned"]}

        def cost(form: str) -> float:
            return np.log(self.joined(_rival("tuned", form), "delay").clip(max=SHIFTED_ROWS)).mean()

        for rival in _RIVALS:
            if forms := [form for form in self.pairs[0][1]["tuned"] if form.startswith(rival)]:
                best = min(forms, key=cost)
                found[best.replace(";", ",")] = _rival("tuned", best)
        return found


def tables(figures: dict[str, Any]) -> list[Table]:
    found = []
    if "false-alarms" in figures:
        found.append(_false_alarms(figures["false-alarms"]))
    if {"monitor", "rivals"} <= figures.keys():
        found += [_defaults(Results(figures)), _race(figures), _by_problem(figures)]
        if all("error" in each for each in figures["rivals"].values()):
            found.append(_errors(figures))
    if "hetgp" in figures:
        found += _of_hetgp(figures["hetgp"])
    return found


def pictures(figures: dict[str, Any]) -> dict[str, Any]:
    from matplotlib.figure import Figure

    if not {"monitor", "rivals"} <= figures.keys():
        return {}
    results, rows = Results(figures), np.arange(1, SHIFTED_ROWS + 1)
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    ax = figure.add_subplot()
    for (name, method), colour in zip(results.tuned().items(), _COLOURS, strict=False):
        caught = np.mean(results.joined(method, "delay")[:, None] <= rows, axis=0)
        ax.step(rows, caught, where="post", label=name, color=colour)
    ax.set(xscale="log", xlim=(3, SHIFTED_ROWS), ylim=(0, 1.02), xlabel="shifted rows seen")
    ax.set(ylabel="share of harmful shifts caught", title="At an equal rate of false alarms")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    figure.legend(fontsize="small", edgecolor="none", loc="outside lower center", ncols=3)
    return {"delays": figure}


def _false_alarms(found: dict[str, Any]) -> Table:
    repeats = {chance: f"repeat the row before with a chance of {chance}" for chance in REPEATS}
    streams = [
        ("independent", "are independent", found["rows"]),
        *((f"repeats {chance}", words, DEPENDENT_ROWS) for chance, words in repeats.items()),
        ("thinned", f"{repeats[REPEATS[-1]]}, and one in {THINNING} is passed", DEPENDENT_ROWS),
    ]
    rows = [
        (words, min(count, found["rows"]), len(found[name]), sum(found[name]))
        for name, words, count in streams
    ]
    title = f"Clean streams that ever raise an alarm at 5%, after {FEW_ROWS} calibration rows"
    return Table(["the rows", "length", "streams", "alarms"], rows, title)


def _defaults(results: Results) -> Table:
    methods: dict[str, Method] = {
        "monitor": lambda own, _: own["default"],
        "monitor, shifted from the first row": lambda own, _: own["at once"],
        f"monitor, after {LONG_ROWS:,} clean rows": lambda own, _: own["after long"],
        "monitor, by its scores alone": lambda own, _: own["alone"]["scores"],
        "monitor, by the columns alone": lambda own, _: own["alone"]["columns"],
    }
    methods |= {name: _rival("default", name) for name in results.pairs[0][1]["default"]}
    title = (
        f"At the defaults: {results.harmful.sum()} harmful shifts after {CLEAN_ROWS:,} clean rows"
    )
    return Table(["method", *_COLUMNS], [(k, *results.row(m)) for k, m in methods.items()], title)


def _race(figures: dict[str, Any]) -> Table:
    results = Results(figures)
    apart = Results(figures, [name for name in NEVER_TUNED if name in figures["monitor"]])
    methods = results.tuned()
    own = results.joined(methods["monitor"], "delay")
    rows = []
    for name, method in methods.items():
        sooner = None if name == "monitor" else np.mean(results.joined(method, "delay") < own)
        rows.append((name, *results.row(method)[1:], apart.row(method)[-1], sooner))
    columns = [
        "method",
        *_COLUMNS[1:],
        "on never-tuned problems",
        "share caught before the monitor",
    ]
    return Table(columns, rows, "At an equal rate of false alarms")


def _by_problem(figures: dict[str, Any]) -> Table:
    rows = []
    for name in figures["monitor"]:
        methods = (one := Results(figures, [name])).tuned()
        delays = [one.row(method)[-1] if one.harmful.any() else None for method in methods.values()]
        misdated = figures["monitor"][name]["after long"]["misdated"]
        misdated = None if misdated == [] else round(misdated)
        rows.append((name, int(one.harmful.sum()), *delays, misdated))
    columns = ["problem", "harmful shifts", *(name.partition(",")[0] for name in methods)]
    columns.append("median miss of the monitor's date")
    title = "The median delay at an equal rate, with each rival's best form for that problem"
    return Table(columns, rows, title)


def _errors(figures: dict[str, Any]) -> Table:
    def misses(part: str, names: Sequence[str], rows: slice) -> np.ndarray:
        each = (figures[part][name] for name in names)
        return np.abs(
            np.concatenate([np.subtract(f["error"], f["error rate"])[rows] for f in each])
        )

    names = [name for name in figures["monitor"] if name != ORDERED]
    groups = {
        "clean": (names, slice(1)),
        "shifted": (names, slice(1, None)),
        "shifted, of never-tuned problems": (NEVER_TUNED, slice(1, None)),
        ORDERED: ([ORDERED], slice(1, None)),
    }
    rows: list[Any] = []
    for group, chosen in groups.items():
        own, theirs = (misses(part, *chosen) for part in ("monitor", "rivals"))
        error = np.std(own - theirs, ddof=1) / len(own) ** 0.5
        close = (int(np.sum(each <= _CLOSE)) for each in (own, theirs))
        rows.append((group, len(own), own.mean(), theirs.mean(), error, *close))
    if "false-alarms" in figures:
        own = np.abs(figures["false-alarms"]["miss"])
        group, right = f"clean, after {FEW_ROWS} calibration rows", int(np.sum(own <= _CLOSE))
        rows.insert(1, (group, len(own), own.mean(), None, None, right, None))
    columns = ["streams", "count", "monitor", "CBPE", "standard error of the difference"]
    columns += [f"monitor within {_CLOSE}", f"CBPE within {_CLOSE}"]
    return Table(columns, rows, "The mean miss of the error rate, without labels")


def _of_hetgp(found: dict[str, Any]) -> Iterator[Table]:
    rows: list[Any] = []
    for name, each in found["moved"].items():
        delays, alone = (np.array(each[figure], float) for figure in ("delay", "by novelty"))
        shares = [np.isfinite(delays).mean(), np.isfinite(alone).mean(), np.mean(each["named"])]
        rows.append(
            (name, len(delays), _median(np.where(np.isnan(delays), np.inf, delays)), *shares)
        )
    columns = ["moved", "streams", "median delay", f"caught in {ROWS:,} rows", "by novelty alone"]
    yield Table([*columns, "just those named"], rows, f"HetGP: columns moved by {MOVE} deviations")

    rows = [
        (
            *(name, stream, each["rows"], each["raised"], each["Kolmogorov-Smirnov"]),
            *(", ".join(each["moved"]) or None, each["miss"], each["miss of calibration"]),
        )
        for name, streams in found["in order"].items()
        for stream, each in streams.items()
    ]
    columns = ["table", "stream", "rows", "alarm at", "Kolmogorov-Smirnov's", "columns named"]
    columns += ["miss of the estimate", "of the error at calibration"]
    if rows:
        yield Table(columns, rows, "HetGP: real tables in their order of time")


def _rival(setting: str, name: str) -> Method:
    return lambda _, rivals: rivals[setting][name]


def _median(delays: np.ndarray) -> Any:
    middle = np.quantile(delays, 0.5, method="inverted_cdf")
    return int(middle) if np.isfinite(middle) else f"over {SHIFTED_ROWS}"
