"""The study `speed`: both methods' time and memory, beside their fastest peers.

Its parts are `gp_steps`, `gp_fits`, `gp_answers`, `plugins`, `scores` and `starts`. They time the
functions of `workers`, a peer's in one of the `environments`. Those import this file with no JAX at
hand, so it imports nothing.
"""
