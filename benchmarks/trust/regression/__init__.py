"""HetGP's part of `trust`.

`measuring` scores HetGP and the `rivals` on the residuals of the `problems`, and `tables` shows the
figures.
"""
