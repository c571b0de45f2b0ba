"""Keeps BLAS, whose idle threads spin, from taking the cores that XLA needs."""

import functools
from contextlib import AbstractContextManager
from typing import Any

from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[Any]:
    """For NumPy's and SciPy's, from which JAX takes a CPU's Cholesky factors too."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Only a library that is loaded can be found.

    return ThreadpoolController()
