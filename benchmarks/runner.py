"""Runs a declared experiment in resumable steps, and stores its figures with their provenance."""

import dataclasses
import datetime
import importlib.metadata
import importlib.util
import json
import os
import platform
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from benchmarks.summaries import Verdict
from uq_jax.table import Table

RESULTS = Path(__file__).parent / "results"
_PACKAGES = ("cupid-jax", "jax", "flax", "optax", "tinygp", "numpy", "scipy", "scikit-learn")
_RIVALS = ("catboost", "crepes", "lightgbm", "ngboost")


@dataclasses.dataclass(frozen=True)
class Run:
    """What a part of an experiment is given.

    Attributes:
        quick: Whether to run the small form, of about a minute.
        seeds: The seeds to repeat over.
        data: The data folder.
        cache: A folder for what is costly and reusable, such as trained networks.
        out: The folder for the result and its pictures.
        journal: The file that holds the finished steps until the part ends.
        full: Whether to run at the paper's sizes, which needs a GPU and the original data.
    """

    quick: bool
    seeds: tuple[int, ...]
    data: Path
    cache: Path
    out: Path
    journal: Path
    full: bool = False

    def step(self, key: str, fn: Callable[[], Any]) -> Any:
        """`fn()` as JSON values, or what it gave before this run was stopped."""
        if key not in _read(self.journal):
            start = time.perf_counter()
            value = fn()
            _write(self.journal, _read(self.journal) | {key: value})
            print(f"{key}: {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
        return _read(self.journal)[key]


class Claim(NamedTuple):
    """A paper's claim in our words, and what a stored run says of it.

    Attributes:
        where: Its place in the paper, such as "Table 1".
        verdict: Worked out from the figures, as the numbers in `evidence` are.
    """

    paper: Literal["CUPID", "HetGP"]
    where: str
    claim: str
    verdict: Verdict
    evidence: str


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A declaration, found as `EXPERIMENT` in a study's `experiment.py`.

    Attributes:
        summary: One line, for `list`.
        parts: By name, the functions that measure. One can be run again without the others.
        tables: From the figures of the parts that have run, by name, the tables to show.
        seeds: The seeds of a stored run; a quick run takes the first.
        method: A paragraph of Markdown that stands above the tables in the docs.
        pictures: From the same figures, Matplotlib figures by name.
        claims: From the same figures, the verdicts on the papers' claims.
    """

    summary: str
    parts: Mapping[str, Callable[[Run], dict[str, Any]]]
    tables: Callable[[dict[str, Any]], list[Table]]
    seeds: tuple[int, ...] = (0, 1, 2)
    method: str = ""
    pictures: Callable[[dict[str, Any]], Mapping[str, Any]] = lambda figures: {}
    claims: Callable[[dict[str, Any]], list[Claim]] = lambda figures: []


def execute(
    name: str,
    experiment: Experiment,
    *,
    data: Path,
    cache: Path,
    out: Path,
    quick: bool = False,
    full: bool = False,
    parts: Sequence[str] = (),
    fresh: bool = False,
) -> dict[str, Any]:
    """Run the `parts` of an experiment, by default all, and write `out/NAME.json`."""
    out.mkdir(parents=True, exist_ok=True)
    cache.mkdir(parents=True, exist_ok=True)
    seeds = experiment.seeds[:1] if quick else experiment.seeds
    size = "quick" if quick else "full" if full else "stored"
    figures, journals = {}, []
    for part in parts or experiment.parts:
        journal = out / f"{name}.{part}.{size}.steps.json"
        if fresh:
            journal.unlink(missing_ok=True)
        figures[part] = experiment.parts[part](Run(quick, seeds, data, cache, out, journal, full))
        journals.append(journal)
    path = out / f"{name}.json"
    if parts and (earlier := _read(path)).get("size") == size:
        figures = earlier["figures"] | figures
        figures = {part: figures[part] for part in experiment.parts if part in figures}
    _write(
        path,
        {
            "experiment": name,
            "size": size,
            "date": datetime.date.today().isoformat(),
            "seeds": seeds,
            "versions": _versions(),
            "hardware": _hardware(),
            "figures": figures,
        },
    )
    for journal in journals:
        journal.unlink(missing_ok=True)
    return _read(path)


def draw(name: str, experiment: Experiment, figures: dict[str, Any], folder: Path) -> None:
    """Write the experiment's pictures to `folder`, each as `NAME_PICTURE.png`."""
    for title, picture in experiment.pictures(figures).items():
        picture.savefig(folder / f"{name}_{title}.png", dpi=100)


def _versions() -> dict[str, str]:
    used = [*_PACKAGES, *(rival for rival in _RIVALS if importlib.util.find_spec(rival))]
    return {"python": platform.python_version()} | {p: importlib.metadata.version(p) for p in used}


def _hardware() -> dict[str, Any]:
    return {
        "system": platform.system(),
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "devices": [device.device_kind for device in jax.devices()],
    }


def _plain(value: Any) -> Any:
    """`value` in JSON's types, with six significant digits and null for what is not finite."""
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if np.isfinite(value) else None
    return value


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _write(path: Path, content: Mapping[str, Any]) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(_plain(content), indent=1) + "\n", encoding="utf-8")
    draft.replace(path)
