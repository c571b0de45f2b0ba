"""CUPID: aleatoric and epistemic uncertainty from a plug-in inside a frozen network.

`split` a model, `fit` a plug-in between its halves, then `predict`. `init`, `loss`, `train_step`
and `apply` are the pure functions underneath, and `from_params` makes a fit of what they train.
"""

from cupid_jax import losses, plugins, theory
from cupid_jax.answers.deciding.rule import Rule
from cupid_jax.answers.monitoring import Monitor
from cupid_jax.answers.uncertainty import Uncertainty
from cupid_jax.fitted import Fitted, load
from cupid_jax.fitting import fit, from_params
from cupid_jax.pure.model import Forward, Params, Scores, apply, loss
from cupid_jax.pure.step import State, init, train_step
from cupid_jax.splitting import Features, Split, layers, split, tag
from cupid_jax.storage.served import Exported, load_exported
from cupid_jax.sweeping import Sweep, sweep

__all__ = [
    "Exported",
    "Features",
    "Fitted",
    "Forward",
    "Monitor",
    "Params",
    "Rule",
    "Scores",
    "Split",
    "State",
    "Sweep",
    "Uncertainty",
    "apply",
    "fit",
    "from_params",
    "init",
    "layers",
    "load",
    "load_exported",
    "loss",
    "losses",
    "plugins",
    "split",
    "sweep",
    "tag",
    "theory",
    "train_step",
]
