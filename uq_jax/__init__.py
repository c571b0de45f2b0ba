"""What both methods share. `metrics`, `plots` and `report` take plain arrays and are public.

The other modules serve `cupid_jax` and `hetgp_jax`, and may change between releases.
"""
