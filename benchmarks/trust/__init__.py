"""The study `trust`: both methods with their defaults, beside the strongest simple rivals.

Its parts are `classification`, for CUPID, and `regression`, for HetGP.
"""
