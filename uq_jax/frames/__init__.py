"""Data frames as inputs, in two steps: one number for each cell, and then a model's inputs.

`encoding` says how each column is used, and takes the second step. It alone does not load pandas.
`choosing` finds the encoding of a frame, `reading` takes the first step, and `levels` says which
texts count as the same. `estimators` holds what the two scikit-learn wrappers share.
"""
