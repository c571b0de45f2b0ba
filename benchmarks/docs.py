"""Writes the results page of the docs from the stored runs."""

import json

from benchmarks import runner

PAGE = runner.RESULTS.parents[1] / "docs" / "results.md"


def page() -> str:
    """The text of the results page."""
    blocks = [
        "# Results",
        "`python -m benchmarks docs` writes this page from the files in `benchmarks/results/`. "
        "[Benchmarks](benchmarks.md) says how to run them.",
    ]
    for name in runner.names():
        if not (path := runner.RESULTS / f"{name}.json").exists():
            continue
        experiment, stored = runner.declared(name), json.loads(path.read_bytes())
        hardware = stored["hardware"]
        blocks += [
            f"## {name}",
            f"{experiment.summary} {experiment.method}".strip(),
            f"`python -m benchmarks run {name}`, seeds {stored['seeds']}, "
            f"JAX {stored['versions']['jax']}, {hardware['cores']} {hardware['machine']} cores, "
            f"device: {hardware['devices'][0]}.",
        ]
        for table in experiment.tables(stored["figures"]):
            blocks += [f"**{table.title}**", table.markdown()]
        for picture in sorted(runner.RESULTS.glob(f"{name}*.png")):
            blocks.append(f"![{picture.stem}](../benchmarks/results/{picture.name})")
    return "\n\n".join(blocks) + "\n"
