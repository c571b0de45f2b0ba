"""Runs the README's examples, then saves and loads the fits that they leave behind."""

import re
from pathlib import Path
from typing import Any

from numpy.testing import assert_allclose

import cupid_jax as cupid
import hetgp_jax as hetgp

CHECKOUT = Path(__file__).resolve().parents[1]
assert not Path(cupid.__file__).is_relative_to(CHECKOUT), "this imports the checkout, no install"

names: dict[str, Any] = {"__name__": __name__}
readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
for example in re.findall(r"```python\n(.*?)```", readme, re.DOTALL):
    exec(example, names)

fitted, gp, x = names["fitted"], names["gp"], names["x"][:8]
answer = fitted.predict(x)
fitted.save("saved/cupid")
fitted.export("saved/served")
for opened in (cupid.load("saved/cupid", names["parts"]), cupid.load_exported("saved/served")):
    assert_allclose(opened.predict(x).interval(0.95), answer.interval(0.95), atol=1e-4)

gp.save("saved/hetgp")
assert_allclose(
    hetgp.load("saved/hetgp").predict(x, answer.prediction).interval(0.95),
    gp.predict(x, answer.prediction).interval(0.95),
)
print("Both methods answer as before after a save and a load.")
