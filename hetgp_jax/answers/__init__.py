"""What users read off a fit.

`predictive` has the density, quantiles and draws of one residual, `latent` those of many targets,
and `sharing` what their errors have in common. `bending` moves the quantiles of a series,
`calibration` makes them conformal, `linked` takes them to targets that are whole or bounded, and
`uncertainty` is the result of `predict`. `correction` says how much of the residual mean to add,
and `fading` takes it away off the data. `doubts` warns of residuals that are too small.
"""
