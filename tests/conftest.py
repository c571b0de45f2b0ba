import os
from pathlib import Path

import jax
import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
jax.config.update("jax_numpy_rank_promotion", "raise")


def pytest_runtest_setup(item):
    if item.get_closest_marker("data") and not os.environ.get("CUPID_JAX_DATA"):
        pytest.skip("needs benchmark data: set CUPID_JAX_DATA to its folder")
    if item.get_closest_marker("download") and os.environ.get("CUPID_JAX_DOWNLOAD") != "1":
        pytest.skip("downloads pretrained weights: set CUPID_JAX_DOWNLOAD=1")


@pytest.fixture
def data_folder():
    return Path(os.environ["CUPID_JAX_DATA"])


@pytest.fixture
def compilations():
    """A list that gains an entry each time XLA compiles something."""
    seen = []

    def listen(event, duration, **_):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def quick_compiler():
    """For tests that compile much and run little."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
