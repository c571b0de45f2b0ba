"""The study `simulations`: HetGP on curves whose true mean and noise are known.

`pictures` draws the paper's figures, and `claims` judges what it says of them.
"""
