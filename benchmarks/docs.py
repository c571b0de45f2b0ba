"""Writes the docs' results and the verdicts on the papers' claims, from the stored runs."""

import json
import shutil
from pathlib import Path
from typing import Any

from benchmarks import catalogue, runner
from uq_jax.table import Table

DOCS = runner.RESULTS.parents[1] / "docs"
_WRITTEN = "`python -m benchmarks docs` writes {} from the files in `benchmarks/results/`."


def write() -> None:
    """Write every page of `pages`, with its pictures."""
    shutil.rmtree(folder := DOCS / "results", ignore_errors=True)
    folder.mkdir()
    for picture in _pictures(runner.RESULTS):  # Some need more than the figures to be drawn.
        shutil.copy(picture, folder)
    for name, stored in _stored().items():
        runner.draw(name, catalogue.declared(name), stored["figures"], folder)
    for path, text in pages().items():
        (DOCS / path).write_text(text, encoding="utf-8")


def pages() -> dict[str, str]:
    """The text of each page, by its path in the docs."""
    runs = _stored()
    blocks = {f"results/{name}.md": _result(name, stored) for name, stored in runs.items()}
    blocks["results/index.md"] = [
        "# Results",
        _WRITTEN.format("these pages") + " [Benchmarks](../benchmarks.md) says how to run them.",
        "\n".join(f"- [{name}]({name}.md): {catalogue.declared(name).summary}" for name in runs),
    ]
    blocks["claims.md"] = _claims(runs)
    return {path: "\n\n".join(page) + "\n" for path, page in blocks.items()}


def _stored() -> dict[str, Any]:
    paths = (runner.RESULTS / f"{name}.json" for name in catalogue.names())
    return {path.stem: json.loads(path.read_bytes()) for path in paths if path.exists()}


def _result(name: str, stored: dict[str, Any]) -> list[str]:
    experiment, hardware = catalogue.declared(name), stored["hardware"]
    blocks = [
        f"# {name}",
        f"{experiment.summary} {experiment.method}".strip(),
        f"`python -m benchmarks run {name}`, seeds {stored['seeds']}, "
        f"JAX {stored['versions']['jax']}, {hardware['cores']} {hardware['machine']} cores, "
        f"device: {hardware['devices'][0]}.",
    ]
    for table in experiment.tables(stored["figures"]):
        blocks += [f"**{table.title}**", table.markdown()]
    pictures = _pictures(DOCS / "results", name)
    return blocks + [f"![{picture.stem}]({picture.name})" for picture in pictures]


def _pictures(folder: Path, name: str = "") -> list[Path]:
    return sorted(path for path in folder.glob(f"{name}*") if path.suffix in (".png", ".jpg"))


def _claims(runs: dict[str, Any]) -> list[str]:
    blocks = [
        "# The papers' claims",
        _WRITTEN.format("this page") + " Where a run uses other data or smaller sizes than the "
        "paper did, its verdict is about that run, and its page says what differs. Verdicts "
        "are on the papers' own settings, with our defaults beside them as evidence.",
    ]
    claims = {name: catalogue.declared(name).claims(runs[name]["figures"]) for name in runs}
    for paper in ("CUPID", "HetGP"):
        blocks.append(f"## {paper}")
        for name, found in claims.items():
            if rows := [claim[1:] for claim in found if claim.paper == paper]:
                table = Table(["where", "claim", "verdict", "evidence"], rows)
                blocks += [f"From [{name}](results/{name}.md):", table.markdown()]
    return blocks
