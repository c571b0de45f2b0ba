import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import pytest

from uq_jax.storage import folders

os.environ.setdefault("MPLBACKEND", "Agg")
jax.config.update("jax_numpy_rank_promotion", "raise")


def pytest_configure(config):
    """Compiling is most of the tests' time, so all processes of one run share their programs."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
        jax.config.update("jax_compilation_cache_dir", folder.name)
        if jax.__version_info__ < (0, 11):  # These compile in half the time.
            flags = os.environ.get("XLA_FLAGS", "")
            os.environ["XLA_FLAGS"] = f"--xla_cpu_use_fusion_emitters=false {flags}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("download") and os.environ.get("CUPID_JAX_DOWNLOAD") != "1":
        pytest.skip("downloads pretrained weights: set CUPID_JAX_DOWNLOAD=1")


@pytest.fixture
def data_folder(request):
    """The data folder. The test skips unless that holds the files named in its `data` mark."""
    files = [file for mark in request.node.iter_markers("data") for file in mark.args]
    if not files:
        pytest.fail('Name the files that this test reads: @pytest.mark.data("covertype.npz").')
    if not os.environ.get("CUPID_JAX_DATA"):
        pytest.skip(f"needs {', '.join(files)}: set CUPID_JAX_DATA to the data folder")
    folder = Path(os.environ["CUPID_JAX_DATA"])
    if absent := [file for file in files if not (folder / file).exists()]:
        pytest.skip(f"needs {', '.join(absent)} in {folder}: docs/data.md says what to fetch")
    return folder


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
def on_loopback():
    """Runs `script mesh FOLDER PROCESS PROCESSES PORT` in each of several processes, on the CPU."""

    def run(script, folder, processes):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        calls = [[script, "mesh", folder, rank, processes, port] for rank in range(processes)]
        variables = os.environ | {"JAX_PLATFORMS": "cpu"}
        workers = [subprocess.Popen([sys.executable, *map(str, c)], env=variables) for c in calls]
        try:
            assert [worker.wait(900) for worker in workers] == [0] * processes
        finally:
            for worker in workers:
                worker.kill()

    return run


@pytest.fixture
def kill_while_saving():
    """Kills a process that keeps checkpoints, once it has one and has started on another."""

    def kill(process, folder):
        while process.poll() is None and not (
            folders.exists(folder) and len(list(folder.iterdir())) > 2
        ):
            time.sleep(0.002)
        process.kill()

    return kill


@pytest.fixture
def quick_compiler():
    """For tests that compile much and run little."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
