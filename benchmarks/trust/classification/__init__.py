"""CUPID's part of `trust`.

`measuring` scores CUPID and the `rivals` on nine problems, and `tables` shows the figures.
`ablations` leaves out parts of a score, and `meaning` tests what the scores say.
"""
