"""HetGP on counts, amounts that are often zero, and bounded scores.

`experiment` scores it and the `rivals` on the `problems`, and on the `simulated` targets whose
truth is known.
"""
