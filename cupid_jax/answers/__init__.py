"""What users read off a fit.

`measuring` runs the plug-in and the bank. `risk` is the chance that a class is wrong, from the
`clues` at each position, and `calibration` is what held-out rows teach. `uncertainty` is the result
of `predict`, with its sets and intervals, and `report` scores it. `deferring` stands in for the
logits of a large vocabulary.
"""
