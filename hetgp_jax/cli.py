"""The command `hetgp-jax`."""

import argparse
from collections.abc import Sequence

from uq_jax import commands


def main(argv: Sequence[str] | None = None) -> None:
    """Carry out the command in `argv`."""
    parser = argparse.ArgumentParser(
        prog="hetgp-jax", description="Uncertainty for any regression model, from its residuals."
    )
    commands.add_demo(
        parser.add_subparsers(dest="command", required=True),
        "run a curve and a real table, and draw both",
    )
    out = parser.parse_args(argv).out

    from hetgp_jax.demo import run

    run(out)
