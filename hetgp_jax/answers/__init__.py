"""What users read off a fit.

`predictive` has the density and draws of one residual, `quantiles` its tails, `latent` all these
for many targets, and `sharing` what their errors have in common. `bending` moves the quantiles of a
series, `calibration` makes them conformal, `linked` takes them to targets that are whole or
bounded, and `uncertainty` is the result of `predict`. `fading` takes the correction away off the
data. `doubts` warns of residuals that are too small.
"""
