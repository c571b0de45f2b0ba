"""CUPID's regression intervals, on familiar rows and on a slab that was withheld from training.

`measuring` scores CUPID and the `rivals` on the `problems`, and `tables` shows the figures.
"""
