"""Uncertainty for any regression model, from a heteroscedastic GP on its residuals.

    gp = hetgp_jax.fit(x, y, prediction)
    low, high = gp.predict(x_new, prediction_new).interval(0.95)

`init`, `loss`, `train_step` and `apply` are the pure functions that `fit` is built on. Equation
numbers are those of Mallanna, Thakur, Dwivedi and Kurmi, "Quantifying Uncertainty in Neural
Networks through Residuals", CIKM 2024.
"""

from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.explaining import Explanation
from hetgp_jax.fitted import FittedGP, load
from hetgp_jax.fitting import fit
from hetgp_jax.gp.gaussians import Posterior
from hetgp_jax.gp.natural import natural_gradient
from hetgp_jax.monitoring import Monitor
from hetgp_jax.pure.model import apply, loss
from hetgp_jax.pure.presets import Preset
from hetgp_jax.pure.step import init, train_step
from hetgp_jax.supports.support import Support

__all__ = [
    "Explanation",
    "FittedGP",
    "Monitor",
    "Posterior",
    "Preset",
    "Support",
    "Uncertainty",
    "apply",
    "fit",
    "init",
    "load",
    "loss",
    "natural_gradient",
    "train_step",
]
