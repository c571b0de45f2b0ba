"""What users read off a fit.

`predictive` has the densities and quantiles of a residual, and `uncertainty` is the result of
`predict`. `correction` says how much of the residual mean to add, and `fading` takes it away off
the data. `calibration` keeps the conformal scores, and `doubts` warns of residuals that are too
small.
"""
