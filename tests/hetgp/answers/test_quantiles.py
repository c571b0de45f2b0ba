"""The search for quantiles, against SciPy's root of a tail that is summed on a fine grid."""

import jax
import numpy as np
import pytest
from scipy import optimize, special, stats

from hetgp_jax.answers import quantiles
from hetgp_jax.answers.predictive import Spread
from hetgp_jax.gp.gaussians import Marginal
from hetgp_jax.likelihoods import Mixture
from uq_jax.hardware.compiling import quick_jit

TARGETS = 60
solve, tail_at = quick_jit(quantiles.lower_quantile), quick_jit(quantiles.lower_tail)


def awkward(log_noise_variance):
    """Spiked, two-humped, skewed and heavy-tailed shapes, with little or much doubt of the mean."""
    rng = np.random.default_rng(0)
    sizes = (1.5, ()), (0.7, ()), (3, (10,)), (0.5, (10,))
    fields = (np.float32(rng.normal(0, size, (TARGETS, *shape))) for size, shape in sizes)
    components = jax.vmap(Mixture.components, out_axes=-1)(Mixture(*fields))
    log_noise = Marginal(rng.normal(0, 2, TARGETS), np.full(TARGETS, log_noise_variance))
    spread = Spread(10 ** rng.uniform(-6, 1, TARGETS), log_noise)
    return jax.tree.map(np.float32, (components, spread))


def exact(components, spread, tail):
    (log_weight, location, variance), (epistemic, (mean, doubt)) = components, spread
    nodes = np.linspace(-8, 8, 321)[:, None]
    weight = special.softmax(log_weight[None] + stats.norm.logpdf(nodes))
    scale = np.exp((mean + np.sqrt(doubt) * nodes) / 2)
    deviation = np.sqrt(epistemic + variance * scale**2)

    def excess(error):
        return np.sum(weight * special.ndtr((error - location * scale) / deviation)) - tail

    return optimize.brentq(excess, -1e7, 1e7, xtol=1e-12)


@pytest.mark.parametrize("tail", [0.5, 0.2, 0.025, 1e-3])
def test_quantiles_agree_with_a_fine_grid(tail):
    shapes = awkward(0.1)
    each = [jax.tree.map(lambda a, i=i: np.float64(a[..., i]), shapes) for i in range(TARGETS)]
    expected, quartile = (np.array([exact(*own, p) for own in each]) for p in (tail, 0.25))
    found = solve(*shapes, np.full(TARGETS, tail, np.float32))
    # The worst is a narrow spike far from the mean, for which twelve nodes of g are few.
    errors = np.abs(found - expected) / (np.abs(expected) + np.abs(quartile))
    assert np.median(errors) < 1e-5 and errors.max() < 3e-3


@pytest.mark.parametrize("log_noise_variance", [0, 0.5, 4])
def test_the_search_settles_for_every_shape_and_tail(log_noise_variance):
    shapes = awkward(log_noise_variance)
    for tail in np.float32([0.5, 0.45, 0.3, 0.1, 0.025, 1e-3, 1e-6, 1e-10]):
        found = solve(*shapes, np.full(TARGETS, tail))
        np.testing.assert_allclose(tail_at(*shapes, found), tail, rtol=1e-4)


def test_a_quantile_does_not_depend_on_how_long_the_others_take():
    easy, tails = awkward(0.01), np.full(TARGETS, 0.025, np.float32)
    mixed = jax.tree.map(lambda a, b: np.where(np.arange(TARGETS) % 2, a, b), awkward(4), easy)
    np.testing.assert_array_equal(solve(*mixed, tails)[::2], solve(*easy, tails)[::2])


def test_rough_quantiles_are_near_the_exact_ones():
    shapes, levels = awkward(0.1), np.float32([0.005, 0.025, 0.1, 0.25])
    scores = np.tile(stats.norm.ppf(levels)[:, None], TARGETS)
    rough = quick_jit(quantiles.rough_quantiles)(*shapes, scores)
    found = np.array([tail_at(*shapes, row) for row in rough])
    assert np.median(np.abs(found / levels[:, None] - 1)) < 0.05
