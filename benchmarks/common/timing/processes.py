"""Calls to a worker in a fresh process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[3]
# Every side compiles from nothing, and takes GPU memory only as it needs it.
_SETTINGS = {
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "PYTHONPATH": str(_ROOT),
    "PYTHONDONTWRITEBYTECODE": "",  # Or each process would spend seconds on its imports.
}


def call(
    target: str,
    python: Path | str = sys.executable,
    variables: Mapping[str, str] | None = None,
    **arguments: Any,
) -> dict[str, Any]:
    """What `benchmarks.TARGET(**arguments)` returns, with its peak memory and versions."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "figures.json"
        worker = __package__, target, json.dumps(arguments, default=str), file
        done = subprocess.run(
            [python, "-m", *worker],
            env={**os.environ, **_SETTINGS, **(variables or {})},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{target} ended with status {done.returncode}:\n{done.stderr}")
        return json.loads(file.read_bytes())
