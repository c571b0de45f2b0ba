"""The command's arguments and their help."""

import argparse
from pathlib import Path
from typing import Any

from uq_jax import checks, commands

_FILES = ".csv, .csv.gz, .xlsx or .parquet"
SUPPORTS = "count, none, or two bounds of which either may be none"
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hetgp-jax", description="Uncertainty for any regression model, from its residuals."
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands.add_demo(subparsers, "run a curve and a real table, and draw both")
    _add_fit(subparsers)
    _add_predict(subparsers)
    _add_calibrate(subparsers)
    _add_update(subparsers)
    _add_monitor(subparsers)
    return parser


def _add_fit(subparsers: Any) -> None:
    summary = "learn a model's errors from a table of targets and its predictions"
    fit = subparsers.add_parser("fit", help=summary, description=summary)
    add = fit.add_argument
    add("table", type=Path, metavar="TABLE", help=f"rows that the model did not train on: {_FILES}")
    add("--target", required=True, metavar="COLUMN", help="the true values")
    add("--prediction", required=True, metavar="COLUMN", help="the model's predictions")
    add("--out", required=True, type=Path, metavar="MODEL", help="the folder to save to")
    add("--time", metavar="COLUMN", help="of a series: the dates or numbers that order its rows")
    add("--support", nargs="+", metavar="WORD", help=f"of the target: {SUPPORTS} (default: found)")
    add("--columns", **_NAMES, help="use only these as inputs (default: all the others)")
    add("--drop", **_NAMES, help="do not use these")
    add("--text", **_NAMES, help="take these as categories, though they look like numbers or dates")
    add(
        "--plot",
        type=_picture,
        metavar="FILE",
        help="draw diagnostics as .png, .pdf or .svg, or write the whole report as .html",
    )
    _add_shared(fit, "0.95", "utf-8")


def _add_predict(subparsers: Any) -> None:
    summary = "add a corrected prediction, its interval and marks of unfamiliar rows to a table"
    predict = subparsers.add_parser("predict", help=summary, description=summary)
    add = predict.add_argument
    _add_model(predict, "prediction")
    add("table", type=Path, metavar="TABLE", help=f"inputs and predictions: {_FILES}")
    add("--out", type=Path, metavar="FILE", help=f"{_FILES} (default: standard output)")
    levels: dict[str, Any] = _NAMES | {"metavar": "LEVEL", "type": _level}
    add("--quantiles", **levels, help="add these too, as columns such as q0.9")
    add("--strata", metavar="COLUMN", help="the labels that `calibrate --strata` was given")
    add("--prefix", default="", metavar="TEXT", help="put this before the new columns' names")
    add("--verbatim", action="store_true", help="put no ' before text that looks like a formula")
    _add_shared(predict, "as in fit", "as in fit")


def _add_calibrate(subparsers: Any) -> None:
    summary = "guarantee the intervals' coverage, from rows that nothing was fitted on"
    calibrate = subparsers.add_parser("calibrate", help=summary, description=summary)
    add = calibrate.add_argument
    _add_model(calibrate, "prediction", "target")
    add("table", type=Path, metavar="TABLE", help=f"with the columns of the fit: {_FILES}")
    add("--out", type=Path, metavar="FOLDER", help="save here (default: over MODEL)")
    add("--strata", metavar="COLUMN", help="guarantee it within each of this column's labels")
    _add_spelling(calibrate, "as in fit")


def _add_update(subparsers: Any) -> None:
    summary = "follow a series: teach a model fitted with --time the rows whose truth has come"
    update = subparsers.add_parser("update", help=summary, description=summary)
    add = update.add_argument
    _add_model(update, "prediction", "target", "time")
    add("table", type=Path, metavar="TABLE", help=f"with the columns of the fit: {_FILES}")
    add("--out", type=Path, metavar="FOLDER", help="save here (default: over MODEL)")
    add("--late", action="store_true", help="also learn rows that are no later than those learned")
    _add_spelling(update, "as in fit")


def _add_monitor(subparsers: Any) -> None:
    summary = "watch a calibrated model's new rows for a change"
    statuses = "The exit status is 0 while all is well, 3 after an alarm, and 2 for bad input."
    monitor = subparsers.add_parser("monitor", help=summary, description=summary, epilog=statuses)
    add = monitor.add_argument
    _add_model(monitor, "prediction", "target")
    add("table", type=Path, metavar="TABLE", help=f"the next rows, with any targets: {_FILES}")
    add("--state", required=True, type=Path, metavar="FILE", help="kept from run to run")
    chance = "the chance of one, ever, if nothing changes (default: 0.05)"
    add("--false-alarm", type=float, metavar="CHANCE", help=chance)
    add("--late", action="store_true", help="the rows were passed before; only the targets are new")
    add("--json", action="store_true", help="print the report as JSON")
    add("--plot", type=_picture, metavar="FILE", help="draw the stream as .png, .pdf or .svg")
    _add_spelling(monitor, "as in fit")


def _add_model(parser: argparse.ArgumentParser, *roles: str) -> None:
    """MODEL, and the options that `models.load` reads for these `roles`."""
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a folder that `fit` or Python saved"
    )
    add = parser.add_argument_group("columns, where the model does not know them").add_argument
    for role in roles:
        add(f"--{role}", metavar="COLUMN", help=f"that holds the {role}")
    add("--columns", **_NAMES, help="of a model that was fitted on an array, in its order")


def _add_shared(parser: argparse.ArgumentParser, level: str, encoding: str) -> None:
    parser.add_argument("--level", type=_level, help=f"of intervals (default: {level})")
    _add_spelling(parser, encoding)


def _add_spelling(parser: argparse.ArgumentParser, encoding: str) -> None:
    add = parser.add_argument_group("how TABLE is written, where it does not show").add_argument
    add("--sheet", metavar="NAME", help="of a workbook with several such tables")
    add("--encoding", type=_encoding, help=f"such as cp1252 (default: {encoding})")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". for 1,234.5 or , for 1.234,5")
    orders = ["day-first", "month-first", "year-first"]
    add("--dates", choices=orders, help="for dates such as 01/02/03")
    words: dict[str, Any] = _NAMES | {"metavar": "WORD"}
    add("--missing", **words, help="more words or numbers that mean an empty cell")
    values: dict[str, Any] = _NAMES | {"metavar": "NUMBER", "type": float}
    add("--not-missing", **values, help="numbers such as -999 that are values, though far out")


def _level(text: str) -> float:
    try:
        return checks.level(float(text))
    except ValueError:
        message = f"must lie between 0 and 1, such as 0.95 for 95%, not {text}"
        raise argparse.ArgumentTypeError(message) from None


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        message = f"{name} is not known. Try utf-8, utf-16, cp1252 or shift_jis"
        raise argparse.ArgumentTypeError(message) from None
    return name


def _picture(name: str) -> Path:
    if Path(name).suffix.lower() not in (".png", ".pdf", ".svg", ".html"):
        raise argparse.ArgumentTypeError(f"{name} must end in .png, .pdf, .svg or .html")
    return Path(name)
