"""Follows a series as its truth arrives: what `fit(time=)` starts and `update` carries on.

A `tracker` has an `output` for each target, which follows the `bias` and the `noise` with running
`averages`, and keeps the `coverage`. `series` finds the series of a table that has several, and
`blocks` says what a block of rows is, and `asked` makes one of the GP's answers. `history` replays
the rows of a fit along their `timeline`.
"""
