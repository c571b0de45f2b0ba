"""Runs the recipe in docs/pytorch.md as it stands, and checks the result against PyTorch."""

import re
from pathlib import Path

import numpy as np
import pytest

from uq_jax import metrics

torch = pytest.importorskip("torch", reason="the PyTorch recipe needs `pip install torch`")


def test_the_recipe_keeps_the_networks_answers_and_finds_its_errors():
    page, names = Path(__file__).parents[2] / "docs/pytorch.md", {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        exec(compile(example, str(page), "exec"), names)
    u, images, y = (
        names["u"],
        names["images"][names["test"]],
        names["labels"][names["test"]].numpy(),
    )

    with torch.no_grad():
        np.testing.assert_allclose(u.prediction, names["net"](images).softmax(-1), atol=1e-4)
    assert not names["last"]._forward_pre_hooks
    wrong = u.prediction.argmax(axis=1) != y
    assert metrics.auroc(wrong, u.risk) > 0.85
    assert names["accepted"].mean() > 0.7 and wrong[names["accepted"]].mean() < 0.06
    assert 0.96 < u.label_set(0.98)[np.arange(len(y)), y].mean() < 1
    inverted = names["fitted"].predict(names["activations"](1 - images))
    assert np.median(inverted.novelty_p_value) < 0.05
