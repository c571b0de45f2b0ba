"""The command `hetgp-jax`. Reading and writing users' files happens here and nowhere else.

`program` runs what `arguments` describes: `commands` or `demo`. A table goes from a file to cells
of text in `files`, and from those to numbers and dates in `cells`.
"""

from hetgp_jax.cli.program import main

__all__ = ["main"]
