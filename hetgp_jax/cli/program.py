"""Runs a subcommand, and turns its warnings and errors into single lines."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from hetgp_jax.cli import arguments


def main(argv: Sequence[str] | None = None) -> None:
    """Carry out the command in `argv`. Bad input ends it with one line and status 2."""
    options = arguments.parser().parse_args(argv)
    if options.command == "demo":
        from hetgp_jax.cli.demo import run

        return run(options.out)

    # Imported here, so that --help and a mistyped option do not wait for pandas.
    from hetgp_jax.cli import calibrating, fitting, monitoring, predicting, updating

    commands = {
        "fit": fitting.run,
        "predict": predicting.run,
        "calibrate": calibrating.run,
        "update": updating.run,
        "monitor": monitoring.run,
    }

    if isinstance(sys.stdout, io.TextIOWrapper):  # A column's name may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            commands[options.command](options)
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would try to flush once more when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    except (OSError, ValueError, FloatingPointError, MemoryError) as error:
        if isinstance(error, OSError) and error.filename:
            _say("error", f"{error.filename}: {error.strerror}.")
        else:
            _say("error", error)
        sys.exit(2)


def _say(kind: str, message: Any) -> None:
    print(f"hetgp-jax: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)
