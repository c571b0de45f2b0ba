"""The instruments of `speed`. No test here times anything."""

import json
import subprocess

import jax
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.spatial.distance import cdist

import hetgp_jax as hetgp
from benchmarks import runner
from benchmarks.speed import environments, gp_answers, gp_steps, scores
from benchmarks.speed.workers import networks, products, racing, with_hetgp


def test_the_shared_nlpd_agrees_with_numerical_integration():
    def integrand(g):
        return stats.norm.pdf(1.7, 0.2, np.sqrt(0.1 + np.exp(g))) * stats.norm.pdf(g, -1, 0.8)

    expected = -np.log(integrate.quad(integrand, -10, 10)[0])
    assert racing.nlpd(np.array([1.7]), [0.2, 0.1, -1, 0.64]) == pytest.approx(expected, 1e-5)


def test_our_side_starts_at_the_bound_of_the_shared_parameters():
    problem = racing.Problem.draw((60, 4, 6), "float32")
    kernel = lambda a: (
        racing.VARIANCE
        * np.exp(-cdist(problem.inducing, a, "sqeuclidean") / (2 * racing.LENGTH**2))
    )
    root = np.linalg.cholesky(kernel(problem.inducing) + racing.JITTER * np.eye(6))
    features = np.linalg.solve(root, kernel(problem.x))
    f, g = problem.means @ features + [[0], [racing.NOISE_LEVEL]]
    f_var, g_var = racing.VARIANCE + ((problem.roots.mT @ features) ** 2 - features**2).sum(1)
    squared = ((problem.y - f) ** 2 + f_var) * np.exp(g_var / 2 - g)
    log_determinant = 2 * np.linalg.slogdet(problem.roots)[1].sum()
    divergence = ((problem.means**2).sum() + (problem.roots**2).sum() - 12 - log_determinant) / 2
    expected = (np.log(2 * np.pi) + g + squared).sum() / 2 + divergence

    params = with_hetgp.like_the_peers(problem, 0.01).params
    assert jax.jit(hetgp.loss)(params, problem.x, problem.y) == pytest.approx(expected, 1e-4)


def test_the_compiler_keeps_every_product_of_the_limit():
    rows, columns, points = 700, 8, 50
    shapes = (rows, columns), (points, columns), (points, points)
    compiled = jax.jit(products.chain).lower(*(np.zeros(s, np.float32) for s in shapes)).compile()
    expected = 2 * rows * points * (6 * points + 2 * columns)
    assert compiled.cost_analysis()["flops"] == pytest.approx(expected, 0.01)


def test_a_race_counts_the_first_call_as_steps_but_not_as_steady_time(monkeypatch):
    clock = iter([7.0, 1.0, 1.0, 1.0, 9.0])
    monkeypatch.setattr(racing, "timed", lambda advance: (next(clock), advance()))
    problem = racing.Problem.draw((10, 4, 2), "float64")
    trainer = racing.Trainer(lambda: -3, lambda: 5, lambda: np.ones((4, len(problem.test_y))))
    found = racing.race(trainer, problem, seconds=4, steps=1000)
    assert (found["step s"], found["compile s"], found["bound"]) == (0.2, 6.0, -3)
    assert [steps for steps, _ in found["curve"]] == [10, 15, 20, 25]


def test_the_common_nlpd_is_one_that_every_library_reached():
    sides = {
        "hetgp_jax, float32": {"curve": [(10, 0.9), (20, 0.7), (30, 0.5)]},
        "GPflow, float64": {"curve": []},
        "GPflow rewritten": {"curve": [(10, 0.8), (20, 0.6), (30, None)]},
        "GPJax, float32": {"curve": [(10, 1.5)]},
        "GPJax rewritten": {"curve": [(10, 1.0), (20, 0.9), (30, 0.7)]},
    }
    level = gp_steps.common_level(sides)
    assert level == pytest.approx(0.71)
    assert [gp_steps.steps_to(side, level) for side in sides.values()] == [20, None, 20, None, 30]


def test_an_environment_is_made_once_and_again_after_a_failed_install(tmp_path, monkeypatch):
    installs = []

    def install(command, check):
        installs.append(command)
        if len(installs) == 1:
            raise subprocess.CalledProcessError(1, command)

    monkeypatch.setattr("subprocess.run", install)
    with pytest.raises(subprocess.CalledProcessError):
        environments.environment(tmp_path, "gpjax")
    python = environments.environment(tmp_path, "gpjax")
    assert environments.environment(tmp_path, "gpjax") == python and tmp_path in python.parents
    assert len(installs) == 2 and python in installs[1] and "gpjax>=1.0,<1.4" in installs[1]


def test_repeats_give_the_median_of_each_number():
    found = [{"s": seconds, "by": "XLA"} for seconds in (9.0, 1.0, 2.0)]
    assert environments.middle(found) == {"s": 2.0, "by": "XLA"}


def test_the_flax_module_is_as_large_as_the_one_timed_in_pytorch():
    stored = json.loads((runner.RESULTS / "speed.json").read_bytes())
    m = np.zeros((1, 3, 3, 512), np.float32)
    shapes = jax.eval_shape(networks.PlainBlocks().init, jax.random.key(0), m)
    count = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    assert count == stored["figures"]["cupid"]["PyTorch"]["parameters"]


def test_hetgps_answers_are_given_in_the_same_fits_predicts():
    seconds = {"predict": 0.002, "predict and interval": 0.003}
    slow = {"predict": 0.001, "predict and interval": 0.004}
    start = {"import s": 1.0, "fit s": 2.0, "answer s": 0.5}
    figures = {"rows": 9, "fits": {"plain": {"bulk": seconds, "one row": slow}}}
    figures |= {"peers": {"NGBoost": {"s": 0.02}}, "starts": {"a first fit": start}}
    assert [(t.figure, t.met) for t in gp_answers.targets(figures)] == [(1.5, True), (4, False)]
    calls, one_row, starts = gp_answers.tables(figures)
    assert calls["bulk, predicts"] == ["1", "1.5"] and one_row["times ours"] == ["1", "5"]
    assert starts["in all"] == ["3.5"]


def test_cupids_scores_are_given_in_the_faster_plain_pass():
    bulk = {"forward": 0.002, "forward, in batches": 0.001, "predict": 0.008, "served": 0.011}
    one = {"forward": 1e-5, "forward, in batches": 2e-5, "predict": 1e-4, "served": 2e-4}
    figures = {"rows": 1000, "points": [[48, 5]], "bulk": bulk, "one row": one, "starts": {}}
    figures["faiss"] = {"bulk": 0.03, "one row": 5e-5}
    assert [target.met for target in scores.targets(figures)] == [True, False, True, False]
    calls, _ = scores.tables(figures)
    assert calls["bulk, passes"] == ["2", "1", "8", "11", "30"]
    assert calls["one row, µs"][-1] == "50"
