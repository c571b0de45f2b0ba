"""What `toy`, `simulations` and `uci` share.

`methods` runs HetGP and its rivals, `scoring` scores their predictive distributions, and `curves`
compares them with a known truth.
"""
