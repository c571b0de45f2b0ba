"""Keeps the training rows out of a fit: it may hold only what several of them share.

A trained GP gives its rows away twice. Its inducing points settle on them, and its posterior
covariance is a sum with one term for each. `stand_ins` makes up rows from groups of real ones,
`closeness` says which points are too close to a row, and `gps` puts stand-ins in both places.
`summaries` has the centre and the range of a column, which are no one row's values.
"""
