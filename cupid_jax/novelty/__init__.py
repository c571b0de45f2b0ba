"""How unlike the training data an example is.

`views` describes an example by a few short vectors. `spaces` gives each view its coordinates, in
the `units` of its columns. `averages` sums up the training rows there, and `building` makes a
`bank` of them. `search` measures the distances to it. `opinions` are small classifiers that read
the same coordinates, for `risk`.
"""
