"""The matrix products that a HetGP step cannot do without, and nothing else.

For one GP with N rows, C columns and M inducing points, K is the (N, M) kernel matrix, L the
Cholesky factor at the inducing points, S the posterior covariance and W the rows' weights.

- Two of N x C x M: X Z' for K, and dK' X for the gradient of the inducing points.
- Four of N x M x M: A = K inv(L)', A S for the variances, A' W A for the natural gradient, and
  dK = dA inv(L). The gradient of L follows from A' W A.
- Two more of those, A S and A' W A, since Adam's gradient is taken after the natural step.

Factorisations, M x M x M products and all elementwise work are left out.
"""

from typing import Any

import jax
import numpy as np

from benchmarks.common.timing.measuring import medians

PACKAGES = ("jax", "numpy")
_SCAN = 20


def chain(x: Any, inducing: Any, square: Any) -> tuple[Any, Any]:
    """One GP's products. Each feeds a result, so that a compiler can drop none."""
    wide = features = (x @ inducing.T) @ square
    for _ in range(2):
        wide = features @ square
        square = features.T @ wide
    return (wide @ square).T @ x, square


def steps(rows: int, columns: int, points: list[int]) -> dict[str, Any]:
    """The seconds for both GPs' products in float32, by the faster of XLA and NumPy's BLAS."""
    # Zeros take as long as any numbers, and stay finite however often they are multiplied.
    x = np.full((rows, columns), 0, np.float32)
    gps = [tuple(np.full((m, size), 0, np.float32) for size in (columns, m)) for m in points]

    def step(x: Any, gps: Any) -> Any:
        return [chain(x, *gp) for gp in gps]

    @jax.jit
    @jax.default_matmul_precision("highest")
    def several(x: Any, gps: Any) -> Any:
        return jax.lax.fori_loop(0, _SCAN, lambda _, gps: step(x, gps), gps)

    placed = jax.device_put((x, gps))
    # One after the other, since the idle threads of BLAS spin and would slow XLA's.
    found = medians({"XLA": lambda: jax.block_until_ready(several(*placed))}, 7)
    found |= medians({"BLAS": lambda: [step(x, gps) for _ in range(_SCAN)]}, 7)
    by = min(found, key=found.__getitem__)
    return {"step s": found[by] / _SCAN, "by": by}
