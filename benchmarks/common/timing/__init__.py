"""What `speed` and `scale` share: one call, measured in a fresh process.

`processes` starts that process, `__main__` runs in it, and `targets` judges its figures. Workers
use the clocks of `measuring` and the `simulated` rows, which need no more than NumPy.
"""
