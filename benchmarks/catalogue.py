"""Finds the studies: each folder here that has an `experiment.py` is one."""

import importlib
from pathlib import Path

from benchmarks.runner import Experiment


def names() -> list[str]:
    """The names of all studies."""
    return sorted(path.parent.name for path in Path(__file__).parent.glob("*/experiment.py"))


def declared(name: str) -> Experiment:
    """The declaration of the study called `name`."""
    return importlib.import_module(f"benchmarks.{name}.experiment").EXPERIMENT
