"""The regression half of `trust`: HetGP and its rivals on the same held-out residuals."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import jax
import numpy as np
from joblib import Memory

import hetgp_jax as hetgp
from benchmarks.models.black_boxes import MLP
from benchmarks.runner import Run
from benchmarks.trust.regression.problems import (
    DEVELOPMENT,
    Prepared,
    Problem,
    prepare,
    problems,
    score,
    score_forecast,
    score_rivals,
)
from benchmarks.trust.regression.rivals import LEVEL, gaussian
from benchmarks.trust.regression.tables import tables

__all__ = ["METHOD", "measure", "tables"]

METHOD = """\
**Regression.** For each seed a table's rows are shuffled (protein is cut to 8,000): 40% train the
black box, 35% give every method the same held-out residuals, and 25% are scored. Each UCI table
has four black boxes, and each simulated table one. Targets are in units of their deviation. Each
booster tries two settings, picks its number of trees, and is then fitted on all the rows. CQR is
conformalised quantile regression about a boosted mean. The best rival is chosen afresh for each
table and black box, and for NLPD and the interval score; conformal methods have no NLPD. Where
HetGP finds a bound, its NLPD is that of a second fit with no support, since a mass cannot be set
beside a density. CUPID is scored apart, and is never the best rival. The defaults were chosen on
the development tables alone."""

ABLATIONS: dict[str, hetgp.Preset | str] = {
    "one length scale, no priors or linear term": hetgp.Preset(column_kernel=False),
    "Gaussian noise": hetgp.Preset(learned_noise_shape=False),
    "one shape of noise everywhere": hetgp.Preset(local_noise_shape=False),
    "prediction not an input": hetgp.Preset(prediction_as_input=False),
    "scaled by range": hetgp.Preset(robust_scaling=False),
    "no warm-up": hetgp.Preset(warm_up=False),
    "no wind-down": hetgp.Preset(wind_down=False),
    "no widening": hetgp.Preset(widening=0),
    "the paper's preset": "paper",
}
# One black box for each development table keeps the ablation to a few minutes.
_ABLATED = {"autompg": "forest", "energy": "MLP", "machine": "boosted trees", "parkinsons": "ridge"}
_QUICK = (("autompg", "ridge"), ("autompg", "MLP"), ("70 rows", "MLP"))


def score_hetgp(
    prepared: Prepared, seed: int, preset: hetgp.Preset | str | None = None
) -> dict[str, Any]:
    _, held_out, test = prepared.split
    fit = partial(hetgp.fit, *held_out, prepared.held_out, key=seed, preset=preset, progress=False)
    gp = fit()
    u = density = gp.predict(test.x, prepared.test)
    if gp.support != hetgp.Support():  # A mass on a bound cannot be set beside a density.
        density = fit(support=(None, None)).predict(test.x, prepared.test)
    low, high = u.interval(LEVEL)
    return score(u.prediction - test.y, low - test.y, high - test.y, density.log_prob(test.y))


def score_cupid(prepared: Prepared, seed: int) -> dict[str, Any]:
    """CUPID's aleatoric variance, as a Gaussian about the MLP's own prediction."""
    import cupid_jax as cupid

    _, held_out, test = prepared.split
    parts = cupid.split(MLP().bind(prepared.variables), held_out.x[:2].astype(np.float32))
    fitted = cupid.fit(
        parts,
        held_out.x.astype(np.float32),
        held_out.y,
        task="regression",
        key=jax.random.key(seed),
        progress=False,
    )
    u = fitted.predict(test.x.astype(np.float32))
    forecast = gaussian(np.asarray(u.prediction, float), np.asarray(u.aleatoric, float))
    return score_forecast(forecast, test.y)


def measure(run: Run) -> dict[str, Any]:
    """A record for each problem, with the scores of each method and of each ablation."""
    memory = Memory(run.cache / "regression", verbose=0)
    chosen = [p for p in problems(run.seeds) if not run.quick or p[:2] in _QUICK]

    def methods(problem: Problem) -> dict[str, Any]:
        prepared = prepare(problem, run.data, memory)
        ours = score_hetgp(prepared, problem.seed)
        return {"HetGP": ours, **score_rivals(prepared, problem.seed, memory)}

    def ablation(preset: hetgp.Preset | str, problem: Problem) -> dict[str, Any]:
        return score_hetgp(prepare(problem, run.data, memory), problem.seed, preset)

    def cupid(problem: Problem) -> dict[str, Any]:
        return score_cupid(prepare(problem, run.data, memory), problem.seed)

    def steps(name: str, function: Any, among: Iterable[Problem]) -> dict[Problem, Any]:
        return {
            p: run.step(f"{name}: {p.table}, {p.black_box}, seed {p.seed}", partial(function, p))
            for p in among
        }

    scores = steps("methods", methods, chosen)
    ablated = [] if run.quick else [p for p in chosen if _is_ablated(p, run.seeds[0])]
    changes = {
        name: steps(name, partial(ablation, preset), ablated) for name, preset in ABLATIONS.items()
    }
    plug_in = steps("CUPID", cupid, (p for p in chosen if p.black_box == "MLP"))
    records = [
        {
            **problem._asdict(),
            "development": problem.table in DEVELOPMENT,
            "methods": scores[problem],
            "ablations": {name: each[problem] for name, each in changes.items() if problem in each},
            "cupid": plug_in.get(problem),
        }
        for problem in chosen
    ]
    return {"problems": records}


def _is_ablated(problem: Problem, first_seed: int) -> bool:
    if problem.table in ("skewed tails", "one-hot columns", "70 rows"):
        return problem.seed == first_seed
    return problem.seed == first_seed and _ABLATED.get(problem.table) == problem.black_box
