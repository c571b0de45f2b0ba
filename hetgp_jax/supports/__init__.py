"""Targets that are whole or bounded.

The GPs model a latent value that is neither. `support` says which targets are possible, and finds
that from the rows. `link` is the way between the two: a rising curve, then rounding and clipping.
"""
