"""The command line: `python -m benchmarks list | run NAME | docs`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from benchmarks import catalogue, docs, runner
from benchmarks.data import MissingDataError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="name the experiments")
    commands.add_parser("docs", help="write the docs' results and claims from the stored runs")
    run = commands.add_parser("run", help="run an experiment; a stopped run resumes")
    run.add_argument("name", choices=catalogue.names())
    size = run.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="the small form, of about a minute")
    size.add_argument("--full", action="store_true", help="the paper's sizes, for a GPU")
    run.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="where NAME.json goes (default: benchmarks/results, or quick/ or full/ in it)",
    )
    run.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        default=os.environ.get("CUPID_JAX_DATA", "data"),
        help="the data folder (default: $CUPID_JAX_DATA, or ./data)",
    )
    run.add_argument(
        "--cache",
        type=Path,
        metavar="DIR",
        default=Path.home() / ".cache" / "cupid-jax",
        help="where trained networks are kept (default: ~/.cache/cupid-jax)",
    )
    run.add_argument("--part", action="append", default=[], help="run only this part")
    run.add_argument("--fresh", action="store_true", help="forget the steps of a stopped run")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    """Carry out the command in `argv`."""
    parser = _parser()
    args = parser.parse_args(argv)
    if args.command == "list":
        for name in catalogue.names():
            print(f"{name:<12}{catalogue.declared(name).summary}")
        return
    if args.command == "docs":
        docs.write()
        return
    experiment = catalogue.declared(args.name)
    if unknown := set(args.part) - set(experiment.parts):
        parser.error(f"{args.name} has the parts {list(experiment.parts)}, not {min(unknown)!r}")
    out = args.out or runner.RESULTS / ("quick" if args.quick else "full" if args.full else "")
    try:
        stored = runner.execute(
            args.name,
            experiment,
            data=args.data,
            cache=args.cache,
            out=out,
            quick=args.quick,
            full=args.full,
            parts=args.part,
            fresh=args.fresh,
        )
    except MissingDataError as error:
        parser.exit(1, f"{error}\n")
    except ModuleNotFoundError as error:
        parser.exit(1, f'{args.name} needs {error.name}: pip install ".[benchmarks]"\n')
    runner.draw(args.name, experiment, stored["figures"], out)
    print(*experiment.tables(stored["figures"]), f"Wrote {out / args.name}.json", sep="\n\n")


if __name__ == "__main__":
    main()
