"""The study `uci`: the HetGP paper's Table 1, on nine regression tables.

`protocols` has the two ways to split and train. `tables` and `claims` set the figures beside the
paper's, which are in `table_1`.
"""
