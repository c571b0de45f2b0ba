"""The command `cupid-jax`."""

import argparse
from collections.abc import Sequence
from pathlib import Path


def main(argv: Sequence[str] | None = None) -> None:
    """Carry out the command in `argv`."""
    parser = argparse.ArgumentParser(prog="cupid-jax", description="CUPID for trained JAX models.")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="run a curve and handwritten digits, and draw both")
    demo.add_argument(
        "--out", type=Path, default="demo", metavar="DIR", help="for the figures (default: demo)"
    )
    out = parser.parse_args(argv).out
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {out}: {error.strerror}. Pass another --out.")

    from cupid_jax.demo import run

    run(out)
