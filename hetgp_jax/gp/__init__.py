"""One sparse variational Gaussian process.

`gaussians` has its posterior, `sparse` its marginals at any rows, and `natural` the
natural-gradient step as an optax transformation. `tails` has a Gaussian's masses.
"""
