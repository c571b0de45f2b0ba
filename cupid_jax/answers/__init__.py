"""What users read off a fit.

`measuring` runs the plug-in and the bank. `risk` is the chance that a class is wrong, and
`calibration` is what held-out rows teach. `uncertainty` is the result of `predict`, with its sets
and intervals, and `report` scores it.
"""
