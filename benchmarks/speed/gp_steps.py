"""One HetGP step, and the time to one test NLPD, beside GPflow, GPJax and the matrix products."""

from typing import Any

from benchmarks.common.timing.targets import Target, rounded
from benchmarks.runner import Run
from benchmarks.speed.environments import repeated
from uq_jax.table import Table

_OURS, _DEFAULT = "hetgp_jax, float32", "hetgp_jax, default step"
_PRODUCTS, _DEFAULT_PRODUCTS = "matrix products", "matrix products of the default step"
_RATES = [0.5, 0.15]
_GPJAX = {"dtype": "float32", "rewritten": False, "rate": 0.1, "scan": 1, "tuned": False}
_GPJAX_REWRITTEN = _GPJAX | {"rewritten": True, "scan": 5}
_SIDES: dict[str, tuple[str, dict[str, Any]]] = {
    _OURS: ("", {"dtype": "float32", "rates": _RATES}),
    "GPflow, float64": ("gpflow", {"dtype": "float64", "rewritten": False, "rates": _RATES}),
    "GPflow, float32": ("gpflow", {"dtype": "float32", "rewritten": False, "rates": _RATES}),
    "GPflow rewritten, float32": (
        "gpflow",
        {"dtype": "float32", "rewritten": True, "rates": _RATES},
    ),
    "GPJax, float32": ("gpjax", _GPJAX),
    "GPJax, our options": ("gpjax", _GPJAX | {"tuned": True}),
    "GPJax rewritten, float32": ("gpjax", _GPJAX_REWRITTEN),
    "GPJax rewritten, our options": ("gpjax", _GPJAX_REWRITTEN | {"tuned": True}),
}
# JAX takes Cholesky factors from OpenBLAS, whose idle threads slow XLA's. `fit` does this itself.
_ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
_MARGIN = 0.01


def measure(run: Run) -> dict[str, Any]:
    rows, columns, points = shape = [512 if run.quick else 4096, 8, 50]
    limits = {"seconds": 1 if run.quick else 30 if run.full else 4, "steps": 150}
    figures: dict[str, Any] = {}
    for name, (peer, options) in _SIDES.items():
        if peer and run.quick:
            continue
        options = options | limits | {"shape": shape, "variables": _ONE_BLAS_THREAD}
        figures[name] = repeated(run, name, f"with_{peer or 'hetgp'}.steps", peer, **options)
    sizes: dict[str, Any] = {"rows": rows, "columns": columns}
    options = sizes | limits | {"variables": _ONE_BLAS_THREAD}
    default = figures[_DEFAULT] = repeated(run, _DEFAULT, "with_hetgp.default_steps", **options)
    for name, changes in {
        _PRODUCTS: {"points": [points] * 2},
        _DEFAULT_PRODUCTS: {"rows": default["rows"], "points": default["points"]},
    }.items():
        figures[name] = repeated(run, name, "products.steps", **sizes | changes)
    return {"shape": shape, "sides": figures}


def _of(sides: dict[str, Any], library: str) -> list[dict[str, Any]]:
    return [side for name, side in sides.items() if name.startswith(library) and "curve" in side]


def common_level(sides: dict[str, Any]) -> float:
    """A test NLPD that every library reached, in at least one of its forms."""
    libraries = [_of(sides, library) for library in ("hetgp_jax", "GPflow", "GPJax")]
    curves = [[p for side in forms for p in side["curve"]] for forms in libraries if forms]
    return _MARGIN + max(min(nlpd for _, nlpd in curve if nlpd is not None) for curve in curves)


def steps_to(side: dict[str, Any], level: float) -> int | None:
    """The steps after which a side's test NLPD was first seen at `level` or below."""
    reached = (step for step, nlpd in side.get("curve", ()) if nlpd is not None and nlpd <= level)
    return next(reached, None)


def tables(figures: dict[str, Any]) -> list[Table]:
    sides, (rows, columns, points) = figures["sides"], figures["shape"]
    level, default = common_level(sides), sides[_DEFAULT]

    def row(name: str, side: dict[str, Any]) -> list[Any]:
        step, count = side["step s"], steps_to(side, level)
        training = count and count * step
        ratio = step / sides[_DEFAULT if "default" in name else _OURS]["step s"]
        numbers = [1000 * step, ratio, side.get("compile s"), count, training]
        numbers += [training and training + side["compile s"], side["peak MB"]]
        return [name, *map(rounded, numbers), f"{side['bound']:.2f}" if "bound" in side else None]

    heads = ["", "step, ms", "times ours", "compile, s", f"steps to NLPD {level:.3f}"]
    heads += ["their time, s", "with compile, s", "peak MB", "bound at the start"]
    title = (
        f"A HetGP step on {rows:,} rows of {columns} columns, with {points} inducing points in "
        f"each GP. The default step has {default['rows']:,} rows, and {default['points'][0]} and "
        f"{default['points'][1]} points"
    )
    return [Table(heads, [row(*pair) for pair in sides.items()], title)]


def targets(figures: dict[str, Any]) -> list[Target]:
    sides, found = figures["sides"], []
    ours = sides[_OURS]
    for library, limit in {"GPflow": 20, "GPJax": 3}.items():
        for form, words in {",": "as shipped", " rewritten": "as rewritten"}.items():
            if forms := _of(sides, library + form):
                ratio = min(side["step s"] for side in forms) / ours["step s"]
                what = f"{library}'s fastest step {words}, over ours"
                found.append(Target(what, ratio, "at least", limit))
    for name, limit_name in {_OURS: _PRODUCTS, _DEFAULT: _DEFAULT_PRODUCTS}.items():
        ratio = sides[name]["step s"] / sides[limit_name]["step s"]
        what = f"our {'default' if name == _DEFAULT else 'like-for-like'} step, over its products"
        found.append(Target(what, ratio, "at most", 3))
    if peers := _of(sides, "GP"):
        gap = max(abs(side["bound"] / ours["bound"] - 1) for side in peers)
        found.append(Target("largest relative gap from a peer's bound to ours", gap, "below", 1e-4))
    return found
