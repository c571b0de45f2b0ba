"""The methods that the regression experiments compare, each with the time that it takes."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from joblib import Memory

import hetgp_jax as hetgp
from benchmarks import summaries
from benchmarks.baselines import homoscedastic_gp, variance_networks
from benchmarks.data.regression import Rows
from benchmarks.models import regressors
from benchmarks.models.regressors import Head, Recipe
from hetgp_jax.kernels import SquaredExponential
from hetgp_jax.likelihoods import Gaussian
from uq_jax.hardware.compiling import quick_jit

PAPER, DEFAULTS = "HetGP(r), paper preset", "HetGP(r), defaults"


class Outcome(NamedTuple):
    """What a method said of the test rows, and its processor seconds to train and to say it."""

    said: Any
    training: float
    test: float


def timed(fit: Callable[[], Any], predict: Callable[[Any], Any]) -> tuple[Any, Outcome]:
    """`fit()`, and the outcome of `predict` on it."""
    fitted, training = summaries.timed(fit)
    said, test = summaries.timed(lambda: predict(fitted))
    return fitted, Outcome(said, training, test)


def _network(
    recipe: Recipe, head: Head, rows: Rows, seed: int, test: np.ndarray, other: np.ndarray | None
) -> tuple[Outcome, np.ndarray | None]:
    model, outcome = timed(lambda: regressors.train(recipe, head, *rows, seed), lambda m: m(test))
    return outcome, None if other is None else model(other)


def _homoscedastic(seen: Rows, fitted: np.ndarray, seed: int, *test: np.ndarray) -> Outcome:
    return timed(lambda: homoscedastic_gp.fit(*seen, fitted, seed), lambda gp: gp.predict(*test))[1]


@quick_jit
def _papers_model(key: jax.Array, x: jax.Array, residual: jax.Array) -> Any:
    """The settings of the paper's section 6.2, and its script's 1,000 steps."""
    state = hetgp.init(
        key,
        x,
        inducing_points=50,
        noise_inducing_points=50,
        kernel=SquaredExponential(),
        noise_kernel=SquaredExponential(),
        likelihood=Gaussian(),
        optimizer=optax.adam(0.01),
    )
    return jax.lax.fori_loop(
        0, 1000, lambda _, state: hetgp.train_step(state, x, residual, step_size=0.1)[0], state
    ).params


_apply = quick_jit(hetgp.apply)


class Bench(NamedTuple):
    """Runs methods for the (T, C) inputs `test`. All but HetGP are kept in the folder `cache`."""

    test: np.ndarray
    seed: int
    cache: Path

    def black_box(self, recipe: Recipe, rows: Rows, seen: Rows) -> "Residuals":
        """Train a network on `rows` by squared error. Its residuals are taken at `seen`."""
        outcome, fitted = self._network(recipe, regressors.POINT, rows, seen.x)
        return Residuals(self, seen, fitted[:, 0], outcome._replace(said=outcome.said[:, 0]))

    def no_black_box(self, seen: Rows) -> "Residuals":
        """The targets themselves, as the residuals of their mean."""
        mean = seen.y.mean()
        outcome = Outcome(np.full(len(self.test), mean), 0.0, 0.0)
        return Residuals(self, seen, np.full(len(seen.y), mean), outcome)

    def mean_and_variance(self, recipe: Recipe, rows: Rows) -> Outcome:
        outcome, _ = self._network(recipe, variance_networks.GAUSSIAN, rows)
        return outcome._replace(said=variance_networks.mean_and_variance(outcome.said))

    def evidential(self, recipe: Recipe, rows: Rows) -> Outcome:
        outcome, _ = self._network(recipe, variance_networks.EVIDENTIAL, rows)
        return outcome._replace(said=variance_networks.evidential(outcome.said))

    def kept(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return Memory(self.cache / "regressors", verbose=0).cache(function)

    def _network(self, recipe: Recipe, head: Head, rows: Rows, other: Any = None) -> Any:
        return self.kept(_network)(recipe, head, rows, self.seed, self.test, other)


class Residuals(NamedTuple):
    """A black box's outputs, `fitted` at the rows `seen` and in `box` at the test rows."""

    bench: Bench
    seen: Rows
    fitted: np.ndarray
    box: Outcome

    def constant_variance(self) -> Outcome:
        variance = np.mean((self.seen.y - self.fitted) ** 2)
        return self.box._replace(said=variance_networks.normal(self.box.said, variance))

    def homoscedastic_gp(self) -> Outcome:
        test, seed, _ = self.bench
        return self.bench.kept(_homoscedastic)(self.seen, self.fitted, seed, test, self.box.said)

    def hetgp(self, preset: str | None) -> Outcome:
        test, seed, _ = self.bench
        # With no support, since a mass on a bound cannot be set beside the others' densities.
        options: dict[str, Any] = {"preset": preset, "support": (None, None), "progress": False}
        return timed(
            lambda: hetgp.fit(*self.seen, self.fitted, key=seed, **options),
            lambda gp: gp.predict(test, self.box.said),
        )[1]

    def unscaled_hetgp(self, unit: float) -> Outcome:
        """The paper's model on the inputs times `unit`, without the scaling that `fit` does."""

        def predict(params: Any) -> hetgp.Uncertainty:
            u = jax.device_get(_apply(params, unit * self.bench.test))
            mean = self.box.said + u.prediction
            return dataclasses.replace(u, prediction=mean, centre=mean)

        key, (x, y) = jax.random.key(self.bench.seed), self.seen
        return timed(lambda: _papers_model(key, unit * x, y - self.fitted), predict)[1]
