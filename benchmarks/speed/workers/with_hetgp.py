"""Our HetGP: its step, and whole fits."""

import dataclasses
import statistics
from typing import Any

import jax
import numpy as np
import optax

import hetgp_jax as hetgp
from benchmarks.common.timing.measuring import compilations, timed
from benchmarks.speed.workers import racing
from hetgp_jax.kernels import SquaredExponential
from hetgp_jax.likelihoods import Gaussian
from hetgp_jax.pure import model, presets
from hetgp_jax.pure.step import init_on_host
from hetgp_jax.training import loop
from hetgp_jax.training.batches import Batch
from hetgp_jax.training.plan import Step
from uq_jax.hardware.compiling import quick_jit
from uq_jax.hardware.devices import Devices

PACKAGES = ("cupid-jax", "jax")
_QUEUED = 5


def like_the_peers(problem: racing.Problem, rate: float) -> Any:
    """The state of the paper's model, at the start that the peers share."""
    kernel = SquaredExponential(np.log(racing.VARIANCE) / 2, np.log(racing.LENGTH))
    state = hetgp.init(
        jax.random.key(0),
        jax.numpy.asarray(problem.inducing),
        inducing_points=len(problem.inducing),
        noise_inducing_points=len(problem.inducing),
        kernel=kernel,
        noise_kernel=kernel,
        likelihood=Gaussian(),
        optimizer=optax.flatten(optax.adam(rate)),
    )
    started = {}
    for name, mean, root in zip(("mean", "noise"), problem.means, problem.roots, strict=True):
        gp = getattr(state.params, name)
        posterior = gp.posterior._replace(mean=mean, covariance=root @ root.T)
        started[name] = gp._replace(inducing=problem.inducing, posterior=posterior)
    params = state.params._replace(noise_level=np.float32(racing.NOISE_LEVEL), **started)
    return dataclasses.replace(state, params=params)


def _race(state: Any, problem: racing.Problem, natural: float, **limits: Any) -> dict[str, Any]:
    batch, step = Batch(problem.x, problem.y, np.ones_like(problem.y)), Step.of(natural)
    state, batch = jax.device_put(jax.tree.map(np.array, (state, batch)))

    def advance() -> int:
        nonlocal state
        for _ in range(_QUEUED):
            state, _ = loop.train(state, batch, step, Devices())
        jax.block_until_ready(state)
        return _QUEUED

    bound, marginals = quick_jit(hetgp.loss), quick_jit(model.marginals)
    trainer = racing.Trainer(
        lambda: -bound(state.params, *batch),
        advance,
        lambda: marginals(state.params, problem.test_x),
    )
    return racing.race(trainer, problem, **limits) | {"device": jax.default_backend()}


def steps(shape: list[int], dtype: str, rates: list[float], **limits: Any) -> dict[str, Any]:
    """`racing.race` with the step of `fit` on the paper's model, at natural and Adam `rates`."""
    problem = racing.Problem.draw(shape, dtype)
    return _race(like_the_peers(problem, rates[1]), problem, rates[0], **limits)


def default_steps(rows: int, columns: int, **limits: Any) -> dict[str, Any]:
    """The same step with the kernel, noise and sizes that `fit` picks for such a table."""
    preset = presets.sized(hetgp.Preset(), rows, columns, outputs=1)
    problem = racing.Problem.draw((min(rows, preset.batch_size), columns, 1), "float32")
    state = init_on_host(problem.x, preset)
    points = [len(gp.inducing) for gp in (state.params.mean, state.params.noise)]
    figures = _race(state, problem, preset.step_size, **limits)
    return {key: figures[key] for key in ("compile s", "step s")} | {
        "rows": len(problem.x),
        "points": points,
    }


def fits(table: str, seeds: list[int]) -> dict[str, Any]:
    """A default fit for each seed. Only the first has a reason to compile."""
    rows = dict(np.load(table))
    train = rows["x"], rows["y"], rows["prediction"]
    times, counts, fitted = [], [], []
    for seed in seeds:
        with compilations() as compiled:
            seconds, gp = timed(
                lambda key: jax.block_until_ready(hetgp.fit(*train, key=key, progress=False)), seed
            )
        times.append(seconds)
        counts.append(compiled)
        fitted.append(gp)
    forecasts = [gp.predict(rows["test_x"], rows["test_prediction"]) for gp in fitted]
    return {
        "first s": times[0],
        "later s": statistics.median(times[1:]),
        "compile s": sum(counts[0]),
        "compilations": [len(count) for count in counts],
        "NLPD": np.mean([-np.mean(u.log_prob(rows["test_y"])) for u in forecasts]),
    }
