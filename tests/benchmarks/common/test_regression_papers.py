"""The networks, rivals and scores that `toy`, `simulations` and `uci` share."""

import jax
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.spatial.distance import cdist

from benchmarks.baselines import homoscedastic_gp, variance_networks
from benchmarks.baselines.variance_networks import normal
from benchmarks.common.regression import scoring
from benchmarks.common.regression.methods import Bench, Outcome
from benchmarks.common.regression.scoring import Losses
from benchmarks.data.regression import Rows
from benchmarks.models.regressors import POINT, Recipe, train
from uq_jax import metrics

RECIPE = Recipe((32, 32), epochs=50, learning_rate=1e-2, anneal=True)


def noisy_line(seed, rows=2000):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows)
    deviation = 0.1 + 0.2 * (x + 2)
    return Rows(x[:, None], rng.normal(x, deviation)), deviation


@pytest.mark.parametrize("method", ["mean_and_variance", "evidential"])
def test_a_variance_network_nearly_reaches_the_true_density(method, tmp_path):
    (rows, _), (test, deviation) = noisy_line(0), noisy_line(1)
    run = getattr(Bench(test.x, 0, tmp_path), method)
    outcome = run(RECIPE, rows)
    figures = Losses.of(outcome.said, test.y).figures(outcome)
    assert figures["NLPD"] < metrics.nlpd(test.y, test.x[:, 0], deviation**2) + 0.04
    assert 0.93 < figures["95% coverage"] < 0.98
    assert run(RECIPE, rows).training == outcome.training  # The cache keeps the first time.


def test_the_evidential_density_is_its_prior_integrated_out():
    outputs, y = np.array([[0.3, 0.5, 1.2, -0.4]]), np.array([1.1])
    nu, excess, beta = np.log1p(np.exp(outputs[0, 1:]))
    prior = stats.invgamma(1 + excess, scale=beta)
    density, _ = integrate.quad(
        lambda v: stats.norm.pdf(y[0], 0.3, np.sqrt(v + v / nu)) * prior.pdf(v), 0, np.inf
    )
    said = variance_networks.evidential(outputs)
    assert said.log_prob(y) == pytest.approx(np.log(density))
    assert (said.aleatoric, said.epistemic) == pytest.approx((prior.mean(), prior.mean() / nu))
    penalty = 0.01 * 0.8 * (2 * nu + 1 + excess)
    loss = jax.jit(variance_networks.evidential_loss)(outputs, y)
    assert loss[0] == pytest.approx(penalty - np.log(density), rel=1e-5)


def test_held_back_rows_keep_a_network_from_memorising_noise():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 20)), rng.normal(size=200)
    free, stopped = (
        train(Recipe((32, 32), learning_rate=1e-2, held_back=share), POINT, x, y, 0)(x).std()
        for share in (0.0, 0.3)
    )
    assert free > 0.9 and stopped < 0.6


def test_with_every_row_an_inducing_point_the_homoscedastic_gp_is_exact():
    rng = np.random.default_rng(0)
    x, new, residual = rng.normal(size=(20, 3)), rng.normal(size=(5, 3)), rng.normal(size=20)
    flat = np.r_[np.log([2.0, 0.7, 0.3]), x.ravel()]
    kernel = lambda a, b: 2 * np.exp(-cdist(a, b, "sqeuclidean") / (2 * 0.7**2))
    gram, cross = kernel(x, x) + 0.3 * np.eye(20), kernel(new, x)
    with jax.enable_x64():
        loss = float(jax.jit(homoscedastic_gp.loss)(flat, x, residual))
    assert -20 * loss == pytest.approx(stats.multivariate_normal(cov=gram).logpdf(residual), 1e-4)
    said = homoscedastic_gp.HomoscedasticGP(flat, x, residual, 10.0).predict(new, np.ones(5))
    weights = np.linalg.solve(gram, cross.T).T
    assert said.prediction == pytest.approx(1 + 10 * weights @ residual, abs=1e-3)
    assert said.epistemic == pytest.approx(100 * (2 - np.sum(weights * cross, 1)), rel=1e-4)


def test_the_homoscedastic_gp_finds_the_mean_and_the_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (500, 1))
    mean = 100 * np.sin(2 * x[:, 0])
    gp = homoscedastic_gp.fit(x, rng.normal(7 + mean, 30), np.full(500, 7.0), seed=0)
    said = gp.predict(x, np.zeros(500))
    assert np.std(said.prediction - mean) < 6 and said.aleatoric[0] == pytest.approx(900, rel=0.15)


def test_scores_agree_with_the_librarys_metrics_in_any_unit():
    y = np.random.default_rng(0).normal(size=4000)
    mean, variance = np.full(4000, 0.2), np.full(4000, 0.4)
    found = Losses.of(normal(10 * mean, 100 * variance), 10 * y, 10).figures(Outcome(None, 0, 0))
    assert found["RMSE"] == pytest.approx(np.sqrt(np.mean((y - 0.2) ** 2)))
    assert found["NLPD"] == pytest.approx(metrics.nlpd(y, mean, variance))
    error = metrics.calibration_error(y, mean, variance)
    assert found["calibration error"] == pytest.approx(error, abs=0.004)


def test_the_authors_ece_sees_only_the_bias_in_each_bin():
    prediction, y = np.array([[-0.3, 0.02, 0.51, 0.59], [0.1, -0.18, 1.51, -0.41]])
    assert scoring.binned_bias(y, prediction) == pytest.approx(0.15)
