"""What the two commands share."""

import argparse
from pathlib import Path
from typing import Any


def add_demo(commands: Any, summary: str) -> None:
    """Add `demo [--out DIR]` to a parser's subcommands. Parsing it makes the folder."""
    demo = commands.add_parser("demo", help=summary)
    demo.add_argument(
        "--out", type=_folder, default="demo", metavar="DIR", help="for the figures (default: demo)"
    )


def _folder(name: str) -> Path:
    try:
        Path(name).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"cannot make the folder {name}: {error.strerror}. Pass another."
        raise argparse.ArgumentTypeError(message) from error
    return Path(name)
