"""The plug-in C of Eq. 4: a Flax module from an activation m to (m', log variance)."""

from cupid_jax.plugins.paper import PaperPlugin
from cupid_jax.plugins.standard import ConvPlugin, DensePlugin, TokenPlugin

__all__ = ["ConvPlugin", "DensePlugin", "PaperPlugin", "TokenPlugin"]
