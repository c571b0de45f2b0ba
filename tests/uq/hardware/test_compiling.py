import jax
import numpy as np

from uq_jax.hardware.compiling import fusing_jit


def test_what_xla_cannot_run_fused_is_run_as_it_is():
    @jax.jit
    def root(matrix, x):  # LAPACK wants the sum in column order, which a fused loop cannot give.
        return jax.lax.linalg.cholesky(matrix * x + matrix, symmetrize_input=False)

    matrix, x = np.eye(128, dtype="f") + 0.01, np.ones((128, 128), "f")
    expected = np.linalg.cholesky(2 * matrix)
    np.testing.assert_allclose(fusing_jit(root)(matrix, x), expected, rtol=1e-4)
