"""The command `hetgp-jax`. Reading and writing users' files happens here and nowhere else.

`program` runs what `arguments` describes: `fitting`, `predicting`, `calibrating`, `updating` or
`demo`. `models` opens a saved fit, and reads a table for it. `tables` go from a file to cells of
text in `files`, and from those to values in `cells`.
"""

from hetgp_jax.cli.program import main

__all__ = ["main"]
