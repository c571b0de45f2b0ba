"""What a newcomer meets first: the import, the examples in the docs and CUPID's demo."""

import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import image

from cupid_jax import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(  # cupid/test_pytorch.py runs the page that needs PyTorch.
    "page", [p for p in PAGES if examples(p) and p.name != "pytorch.md"], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), names)
    assert len(names) > 2


def test_links_lead_somewhere():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\(([\w./-]+)[#)]", p.read_text())]
    assert links
    assert [(p.name, link) for p, link in links if not (p.parent / link).exists()] == []


def test_the_architecture_names_only_code_that_exists():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    names = re.findall(r"`((?:cupid|hetgp|uq)_jax[\w.]*)`", text)
    assert len(names) > 40
    for name in names:
        pkgutil.resolve_name(name)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/**/*.ipynb")), ids=lambda path: path.stem
)
def test_a_notebook_is_stored_with_small_and_clean_outputs(path):
    cells = [c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code"]
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", ()) for output in outputs)
    # Warnings, which name local files, and progress bars both go to standard error.
    assert [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"] == []
    assert path.stat().st_size < 300_000


def test_importing_is_light_and_changes_no_setting():
    script = (
        "import sys, jax; before = dict(jax.config.values)\n"
        "import hetgp_jax; assert 'flax' not in sys.modules\n"
        "import cupid_jax; assert not {'pandas', 'matplotlib', 'sklearn'} & set(sys.modules)\n"
        "assert before.items() <= jax.config.values.items()"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_cupids_demo_prints_tables_and_draws(tmp_path, capsys):
    cli.main(["demo", "--out", str(tmp_path / "new")])
    printed = capsys.readouterr().out
    assert "constant variance" in printed and "max softmax" in printed
    pictures = [image.imread(path) for path in (tmp_path / "new").glob("*.png")]
    assert len(pictures) == 2 and all(picture.std() > 0.05 for picture in pictures)
