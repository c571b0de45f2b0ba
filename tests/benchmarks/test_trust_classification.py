"""The problems, networks and rivals of `trust`'s classification part."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special, stats
from scipy.spatial import distance
from sklearn.metrics import roc_auc_score

from benchmarks.baselines import features as rivals
from benchmarks.baselines.classification import chance_of_error, neighbour_distance
from benchmarks.common.classification import rivals as usual_rivals
from benchmarks.common.classification.problems import DEVELOPMENT, NEVER_TUNED, PROBLEMS, assemble
from benchmarks.models import classifiers
from benchmarks.models.classifiers import Recipe, train
from benchmarks.trust.classification import rivals as own_rivals

RECIPE = Recipe(widths=(16,), epochs=20, learning_rate=1e-2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def blobs():
    """Three overlapping classes, a withheld one far away, and a last column that is binary."""
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=1600)
    centres = np.array([[0, 0, 0], [0, 0, 12], [3, 0, 0], [0, 3, 0]])
    x = np.column_stack([50 + centres[y] + rng.normal(size=(1600, 3)), rng.random(1600) < 0.3])
    return assemble(x, y, withhold=(1,), train=500, calibration=200)


@pytest.fixture(scope="module")
def networks(blobs):
    return [train(RECIPE, *blobs.train, seed=seed) for seed in range(2)]


def test_max_softmax_keeps_ranking_confident_rows():
    logits = np.array([[np.log(3), 0], [50, 0], [60, 0]])
    chance = chance_of_error(logits, np.zeros(3, int))
    np.testing.assert_allclose(chance, [0.25, np.exp(-50), np.exp(-60)])


def test_samples_are_asked_about_the_base_networks_class():
    samples = np.log([[[0.6, 0.4]], [[0.1, 0.9]]])
    np.testing.assert_allclose(chance_of_error(samples, np.array([0])), [0.65])


def test_energy():
    np.testing.assert_allclose(rivals.energy(np.log([[1.0, 2, 5]])), [-np.log(8)])


def test_mahalanobis_matches_scipy_and_survives_a_dead_unit(rng):
    labels = np.repeat([0, 1], 50)
    bank = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 3)) + 4 * labels[:, None]
    features = 3 * rng.normal(size=(9, 3))
    halves = bank[:50], bank[50:]
    pooled = np.mean([np.cov(half.T, bias=True) for half in halves], axis=0)
    means = [half.mean(axis=0) for half in halves]
    expected = distance.cdist(features, means, "mahalanobis", VI=np.linalg.inv(pooled)).min(1) ** 2
    dead = lambda f: np.pad(f, ((0, 0), (0, 1)))
    np.testing.assert_allclose(rivals.mahalanobis(dead(bank), labels, dead(features)), expected)


def test_neighbour_distance_is_to_the_kth_row():
    bank = np.array([[0.0, 0], [3, 4], [6, 8], [30, 40]])
    found = neighbour_distance(bank, np.array([[0.0, 0], [30, 40]]), k=3)
    np.testing.assert_allclose(found, [10, 45])


def test_residual_is_measured_from_where_the_logits_vanish():
    origin = np.array([1.0, 2])
    bank = origin + np.array([[9, 0], [-9, 0], [0, 0.1], [0, -0.1]])
    residual = rivals.residual_norm(bank, weight=np.eye(2), bias=-origin)
    np.testing.assert_allclose(residual(origin + np.array([[50, 0], [7, -3]])), [0, 3], atol=1e-9)


def test_vim_is_the_log_odds_of_the_virtual_class():
    bank_logits, bank_residuals = np.array([[4.0, 0], [1, 8]]), np.array([1.0, 3])  # scale 3
    found = rivals.vim(bank_logits, bank_residuals, np.array([[1.0, 2]]), np.array([0.5]))
    np.testing.assert_allclose(special.expit(found), special.softmax([1, 2, 1.5])[2])


def test_sirc_doubles_the_doubt_at_three_deviations():
    logits = np.log([[0.9, 0.1], [0.9, 0.1]])
    found = rivals.sirc(np.array([98.0, 102]), logits, residuals=np.array([0.0, 106]))
    np.testing.assert_allclose(np.exp(found), [0.1, 0.2])


def test_head_hessian_matches_autodiff(rng):
    bank, head = rng.normal(size=(2100, 4)), rng.normal(size=(4, 3))

    def loss(flat):
        logits = jnp.asarray(bank) @ flat.reshape(3, 4).T
        return optax.softmax_cross_entropy_with_integer_labels(logits, jnp.zeros(2100, int)).sum()

    expected = jax.jit(jax.hessian(loss))(head.T.ravel())
    np.testing.assert_allclose(rivals.head_hessian(bank, head), expected, atol=0.01)


def test_prior_precision_maximises_the_marginal_likelihood():
    curvatures, weights = np.array([0, 0.5, 40, 900]), np.array([0.3, -1, 2, 0.1])
    grid = np.geomspace(0.01, 100, 20001)[:, None]
    evidence = (stats.norm.logpdf(weights, scale=grid**-0.5) - np.log(curvatures + grid) / 2).sum(1)
    found = rivals.prior_precision(curvatures, weights @ weights)
    assert found == pytest.approx(grid[evidence.argmax(), 0], rel=1e-3)


def test_laplace_on_two_classes_is_bayesian_logistic_regression(rng):
    bank, features = rng.normal(size=(40, 2)), 5 * rng.normal(size=(6, 2))
    weight, bias = rng.normal(size=(2, 2)), rng.normal(size=2)
    # The same model in one weight vector: the difference of the classes' over root 2.
    design, query = (np.sqrt(2) * np.c_[f, np.ones(len(f))] for f in (bank, features))
    w = np.vstack([weight, bias]) @ [1, -1] / np.sqrt(2)
    p = special.expit(design @ w)
    hessian = design.T * (p * (1 - p)) @ design
    precision = rivals.prior_precision(np.linalg.eigvalsh(hessian), w @ w)
    variance = np.diag(query @ np.linalg.inv(hessian + precision * np.eye(3)) @ query.T)
    expected = query @ w / np.sqrt(1 + np.pi / 8 * variance / 4)  # each logit is half the gap
    found = rivals.laplace_logits(bank, weight, bias, features) @ [1, -1]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_scores_point_the_right_way(blobs, networks):
    x, y = blobs.test
    both = np.concatenate([x, blobs.withheld])
    usual = usual_rivals.of(networks, 1, blobs, both)
    found = usual.scores | own_rivals.scores(networks[1], blobs, both)
    wrong = np.asarray(networks[1](x)).argmax(axis=1) != y
    novel = np.arange(len(x) + len(blobs.withheld)) >= len(x)
    distances = {name for name in found if name.startswith(("neighbours", "Mahalanobis", "ViM"))}
    for name in found.keys() - distances:
        assert roc_auc_score(wrong, found[name][~novel]) > 0.65, name
    for name in distances:
        assert roc_auc_score(novel, found[name]) > 0.7, name
    for name, rate in usual.rates.items():
        assert rate[~novel].mean() == pytest.approx(wrong.mean(), abs=0.05), name


def test_a_classifiers_parts_agree(blobs, networks):
    network, x = networks[0], blobs.test[0]
    logits = np.asarray(network.features(x) @ network.weight) + np.asarray(network.bias)
    np.testing.assert_allclose(network(x), logits, atol=1e-5)
    assert np.abs(network.sample(x, jax.random.key(0)) - logits).max() > 0.1


def test_a_cnn_learns_which_half_is_bright(rng):
    y = rng.integers(2, size=128)
    x = rng.normal(size=(128, 4, 4, 1)).astype(np.float32)
    x[y == 1, :2] += 3
    network = train(Recipe(widths=(8,), channels=(4,), epochs=30, learning_rate=1e-2), x, y)
    assert np.mean(network(x).argmax(axis=1) == y) > 0.95


def test_the_cache_serves_only_the_same_rows_and_seed(blobs, networks, tmp_path, monkeypatch):
    x, y = blobs.train
    train(RECIPE, x, y, cache=tmp_path)
    monkeypatch.setattr(classifiers, "_optimise", lambda *_: 1 / 0)
    np.testing.assert_array_equal(train(RECIPE, x, y, cache=tmp_path)(x), networks[0](x))
    for rows, seed in ((x + 1, 0), (x, 1)):
        with pytest.raises(ZeroDivisionError):
            train(RECIPE, rows, y, seed=seed, cache=tmp_path)


def test_a_problem_is_standardised_and_its_withheld_class_is_unseen(blobs):
    x, y = blobs.train
    assert blobs.classes == 3 and set(y) == {0, 1, 2}
    np.testing.assert_allclose(x[:, :3].mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(x[:, :3].std(axis=0), 1, atol=1e-5)
    assert x[:, 2].max() < blobs.withheld[:, 2].min()
    assert set(x[:, 3]) == set(blobs.foreign[:, 3]) == {0, 1}


def fashion_mnist(part):
    return [f"fashion-mnist/{part}-{name}-ubyte.gz" for name in ("images-idx3", "labels-idx1")]


FILES = {
    "covertype": ["covertype.npz"],
    "fashion": [*fashion_mnist("train"), "cifar10_test.npz"],
    "digits": fashion_mnist("t10k"),
    "letter": ["mlbench/LetterRecognition.rda"],
    "dna": ["mlbench/DNA.rda"],
    "satellite": ["mlbench/Satellite.rda"],
    "ham10000": ["ham10000.npz", "cifar10_test.npz"],
    "binary_fashion": [*fashion_mnist("t10k"), "cifar10_test.npz"],
    "vehicle": ["mlbench/Vehicle.rda"],
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.data(*FILES[name]))
        for name in DEVELOPMENT + NEVER_TUNED
    ],
)
def test_real_problems_share_no_row_between_training_and_test(name, data_folder):
    problem = PROBLEMS[name](data_folder)
    seen = {row.tobytes() for row in problem.train[0]}
    assert not any(row.tobytes() in seen for row in problem.test[0])
    assert set(problem.train[1]) == set(problem.test[1]) == set(range(problem.classes))
    for x in (problem.withheld, problem.foreign):
        assert x.shape[1:] == problem.train[0].shape[1:] and np.isfinite(x).all()
