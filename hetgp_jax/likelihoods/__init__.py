"""Noise distributions: residual = f + exp(g / 2) * noise, where noise is a mixture of Gaussians.

`protocol` says what a likelihood must offer, and `gaussian` and `mixture` are the two that come
with the library. `expectation` is the term of the bound that any of them gives.
"""

from hetgp_jax.likelihoods.gaussian import Gaussian
from hetgp_jax.likelihoods.mixture import Mixture
from hetgp_jax.likelihoods.protocol import Components, Likelihood

__all__ = ["Components", "Gaussian", "Likelihood", "Mixture"]
