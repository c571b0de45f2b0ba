"""The plug-in C of Eq. 4: a Flax module from an activation m to (m', log variance).

`standard` has the default ones and `paper` the printed one. `adapter` starts and calls any, a
user's too, and `modes` switches its dropout and batch norm.
"""

from cupid_jax.plugins.paper import PaperPlugin
from cupid_jax.plugins.standard import ConvPlugin, DensePlugin, TokenPlugin

__all__ = ["ConvPlugin", "DensePlugin", "PaperPlugin", "TokenPlugin"]
