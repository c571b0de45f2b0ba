"""Figures for any method's uncertainty, on plain arrays.

Each function draws on `ax`, or on a new figure, and returns the Axes. Arguments come in the order
of `uq_jax.metrics`. Where methods are compared, pass one array or a dict of named arrays; one that
has a first axis of seeds gets a thin line for each.
"""

from uq_jax.plots.curves import conditional_coverage, reliability, risk_coverage, sparsification
from uq_jax.plots.images import gallery, uncertainty_map
from uq_jax.plots.values import interval_band, intervals, residuals

__all__ = [
    "conditional_coverage",
    "gallery",
    "interval_band",
    "intervals",
    "reliability",
    "residuals",
    "risk_coverage",
    "sparsification",
    "uncertainty_map",
]
