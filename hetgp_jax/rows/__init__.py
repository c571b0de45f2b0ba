"""From users' rows to what training needs.

`sources` checks arrays, tables or loaders against a fit's `layout`,
 `sampling` keeps a bounded sample, `scaling` finds its units,
and `scaled` is the sample in them. `weighting` says how much each row counts, `cutting` measures
whole or bounded targets, and `screening` finds the few among many columns. `precision` says
whether 32 bits can hold such rows.
"""
