"""How unlike the training data an example is.

`views` describes an example by a few short vectors, and `units` makes their columns comparable.
`bank` sums up the training rows in each view, and `search` measures the distances to them.
"""
