"""Environments of their own, for rivals whose requirements clash with ours."""

import subprocess
import sys
import venv
from pathlib import Path
from typing import Any


def environment(cache: Path, name: str, wanted: list[str]) -> Path:
    """The Python of an environment under `cache`. It is made unless it has what is `wanted`."""
    folder = cache.resolve() / "environments" / name
    python, record = folder / "bin" / "python", folder / "requirements.txt"
    if not record.exists() or record.read_text(encoding="utf-8").split() != wanted:
        print(f"Installing {' '.join(wanted)} in {folder}", file=sys.stderr, flush=True)
        venv.create(folder, clear=True, symlinks=True)
        install: list[Any] = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]
        subprocess.run([*install, "--no-compile", *wanted], check=True)
        record.write_text("\n".join(wanted), encoding="utf-8")
    return python
