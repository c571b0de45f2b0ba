"""The kernels, against tinygp's."""

import numpy as np
import tinygp

from hetgp_jax.kernels import ColumnKernel, SquaredExponential
from uq_jax.hardware.compiling import quick_jit


def test_kernels_equal_their_tinygp_forms():
    a, b = np.float32(np.random.default_rng(0).normal(size=(2, 7, 3)))
    relevance, k = np.float32([2.0, 0.5, 1.0]), tinygp.kernels
    ours = ColumnKernel(*np.log(np.float32([1.5, 0.8, 0.3])), np.log(relevance), np.float32(2))
    plain = 1.5**2 * k.Matern32(0.8, k.L2Distance()) + 0.3**2 * (k.DotProduct() + k.Constant(1.0))
    pairs = [
        (ours, tinygp.transforms.Linear(relevance / 2, plain)),
        (SquaredExponential(np.log(1.5), np.log(0.8)), 1.5**2 * k.ExpSquared(0.8)),
    ]
    for found, expected in quick_jit(lambda: [[(k(a, b), k(a)) for k in p] for p in pairs])():
        np.testing.assert_allclose(found[0], expected[0], atol=1e-5)
        np.testing.assert_allclose(found[1], expected[1], atol=1e-5)
