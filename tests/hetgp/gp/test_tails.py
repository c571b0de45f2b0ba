"""The normal's tails and masses, against SciPy in float64."""

import jax
import numpy as np
from scipy import special, stats

from hetgp_jax.gp import tails
from uq_jax.hardware.compiling import quick_jit


def exact_log_mass(start, width):
    low, high = np.minimum(start, start + width), np.maximum(start, start + width)
    low, high = np.where(low + high > 0, [-high, -low], [low, high])
    return special.log_ndtr(high) + np.log(
        -np.expm1(special.log_ndtr(low) - special.log_ndtr(high))
    )


def test_the_lower_tail_keeps_its_digits():
    score = np.linspace(-12, 6, 1000, dtype=np.float32)
    np.testing.assert_allclose(quick_jit(tails.below)(score), special.ndtr(np.float64(score)), 3e-5)


def test_masses_and_their_derivatives_from_narrow_cells_to_endless_ones():
    widths = np.outer([-1, 1], [1e-6, 1e-3, 0.04, 0.06, 0.5, 3, 1e6])
    start, width = (a.ravel() for a in np.meshgrid([-30, -4, -0.3, -0.02, 0, 1, 25], widths))
    found, (by_start, by_width) = quick_jit(jax.vmap(jax.value_and_grad(tails.log_mass, (0, 1))))(
        start, width
    )
    exact = exact_log_mass(start, width)
    np.testing.assert_allclose(found, exact, atol=3e-4, rtol=1e-5)
    first, last = (
        np.sign(width) * np.exp(stats.norm.logpdf(end) - exact) for end in (start, start + width)
    )
    np.testing.assert_allclose(by_start, last - first, atol=0.01, rtol=0.01)
    np.testing.assert_allclose(by_width, last, atol=1e-3, rtol=0.01)
