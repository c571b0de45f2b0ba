"""What users read off a fit.

`predictive` has the densities and quantiles of a residual, and `uncertainty` is the result of
`predict`.
"""
