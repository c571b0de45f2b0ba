"""The command `cupid-jax`. `demo` is what `cupid-jax demo` runs."""

import argparse
from collections.abc import Sequence

from uq_jax import commands


def main(argv: Sequence[str] | None = None) -> None:
    """Carry out the command in `argv`."""
    parser = argparse.ArgumentParser(prog="cupid-jax", description="CUPID for trained JAX models.")
    commands.add_demo(
        parser.add_subparsers(dest="command", required=True),
        "run a curve and handwritten digits, and draw both",
    )
    out = parser.parse_args(argv).out

    from cupid_jax.cli.demo import run

    run(out)
