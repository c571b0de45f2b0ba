"""Noise distributions: residual = f + exp(g / 2) * noise, where noise is a mixture of Gaussians.

`protocol` says what a likelihood must offer, and `gaussian`, `mixture` and `local` come with the
library. `expectation` is the term of the bound that any of them gives. `warp` is the curve through
which a target that is whole or bounded is seen.
"""

from hetgp_jax.likelihoods.gaussian import Gaussian
from hetgp_jax.likelihoods.local import LocalMixture
from hetgp_jax.likelihoods.mixture import Mixture
from hetgp_jax.likelihoods.protocol import Components, Likelihood

__all__ = ["Components", "Gaussian", "Likelihood", "LocalMixture", "Mixture"]
