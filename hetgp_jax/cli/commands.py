"""`hetgp-jax fit` and `hetgp-jax predict`. All that can be refused is, before any training."""

import sys
from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hetgp_jax import table_model
from hetgp_jax.cli.cells.parsing import Parser
from hetgp_jax.cli.files import reading, writing
from hetgp_jax.cli.files.reading import Sheet
from hetgp_jax.rows.columns import Encoding, Kind, plain
from hetgp_jax.rows.sampling import MIN_ROWS
from hetgp_jax.rows.sources import MAX_COLUMNS
from uq_jax.storage import folders
from uq_jax.warning import warn

MIN_CHECKED_ROWS, MAX_HELD_OUT_ROWS = 20, 20_000
_TOTALS = {"total", "totals", "grand total", "sum"}


def fit(options: Namespace) -> None:
    """Print the columns' uses and the scores on held-out rows, then fit on all rows and save."""
    folders.refuse_foreign(options.out, table_model.FORMAT.name)
    if options.plot:
        writing.check_destination("--plot", options.plot, options.table, options.out)
    outcomes = [options.target, options.prediction]
    parser = _open(options, outcomes)
    positions = parser.sheet.find(outcomes)
    y, prediction = (parser.column(position, "number").to_numpy() for position in positions)
    _refuse_totals(parser.sheet, prediction)
    frame = _features(parser, options, positions)
    rows = _usable_rows(parser.sheet, y, prediction)
    frame, y, prediction = frame.iloc[rows], y[rows], prediction[rows]

    encoding = Encoding.of(frame)
    if not encoding.columns:
        warn("No column is used, so intervals follow the prediction alone.")
    print(f"{encoding.summary()}\n", flush=True)
    _check(encoding, frame, y, prediction, options)
    gp = table_model.train(encoding, frame, y, prediction)
    name = parser.sheet.names[positions[1]]
    table_model.TableModel(gp, encoding, name, parser.missing).save(options.out)
    print(f"Fitted on {len(y):,} rows, and saved to {options.out}")


def predict(options: Namespace) -> None:
    """Write the table with the five columns of results after its own."""
    if options.out:
        writing.check_destination("--out", options.out, options.table, options.model)
    fitted = table_model.load(options.model)
    kinds: dict[str, Kind] = {fitted.prediction: "number"}
    kinds |= {c.name: c.kind for c in fitted.encoding.columns}
    parser = _open(options, list(kinds), fitted.missing)
    names = [options.prefix + name for name in table_model.RESULTS]
    if clashes := [name for name in names if name in parser.sheet.names]:
        raise ValueError(
            f"{options.table} already has the column {', '.join(map(repr, clashes))}. Pass "
            f"--prefix {options.prefix}gp_ to give the results other names."
        )
    positions = dict(zip(kinds, parser.sheet.find(list(kinds)), strict=True))
    frame = pd.DataFrame({name: parser.column(positions[name], kinds[name]) for name in kinds})
    prediction = frame[fitted.prediction].to_numpy()
    _refuse_totals(parser.sheet, prediction, [v for c in fitted.encoding.columns for v in c.levels])
    _warn_of(parser.sheet, np.isnan(prediction), "no prediction, and get empty results")
    fitted.encoding.warn_of_surprises(frame)

    results = fitted.results(frame, prediction, options.level)
    numbers = {positions[name] for name in kinds if kinds[name] == "number"}
    cells = writing.extended(parser, numbers, dict(zip(names, results.T, strict=True)))
    if options.out is None:
        writing.write_csv(sys.stdout.buffer, cells, options.verbatim)
        return
    with writing.replacing(options.out) as file:
        if reading.is_parquet(options.out):
            writing.write_parquet(file, cells)
        else:
            writing.write_csv(file, cells, options.verbatim)


def _open(options: Namespace, expected: Sequence[str], missing: Sequence[str] = ()) -> Parser:
    sheet = reading.read(options.table, expected, options.encoding)
    return Parser(sheet, options.decimal, options.dates, (*missing, *options.missing))


def _features(parser: Parser, options: Namespace, outcomes: list[int]) -> pd.DataFrame:
    """The columns that --columns and --drop leave, each as the kind that it looks like."""
    sheet = parser.sheet
    sheet.require([*options.columns, *options.drop, *options.text])
    chosen, dropped, as_text = (
        {position for name in names for position in sheet.matches(name)}
        for names in (options.columns, options.drop, options.text)
    )
    # A column with no name is the row labels of R or pandas.
    chosen = chosen or {position for position, name in enumerate(sheet.names) if name}
    names = [sheet.names[position] for position in sorted(chosen - dropped - set(outcomes))]
    if len(names) > MAX_COLUMNS:
        raise ValueError(
            f"{sheet.path} has {len(names):,} columns to use, and the limit is {MAX_COLUMNS:,}. "
            "Choose some with --columns."
        )
    columns = {}
    for name, position in zip(names, sheet.find(names), strict=True):
        kind = "text" if position in as_text else parser.kind(position)
        columns[name] = parser.column(position, kind, f", or --text {name!r}, or --drop {name!r}")
    return pd.DataFrame(columns, index=pd.RangeIndex(len(sheet.places)))


def _usable_rows(sheet: Sheet, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """The rows with both numbers, in a random order that does not depend on the file's."""
    lacking = np.isnan(y) | np.isnan(prediction)
    if (count := np.count_nonzero(~lacking)) < MIN_ROWS:
        raise ValueError(
            f"{sheet.path} has {count} rows with both a target and a prediction, and a fit needs "
            f"at least {MIN_ROWS}."
        )
    _warn_of(sheet, lacking, "no target or no prediction, and are left out")
    ordered = np.lexsort([y, prediction, lacking])[:count]
    return np.random.default_rng(0).permutation(ordered)


def _check(
    encoding: Encoding,
    frame: pd.DataFrame,
    y: np.ndarray,
    prediction: np.ndarray,
    options: Namespace,
) -> None:
    """Fit without the first fifth of the rows, and report on those."""
    if len(y) < MIN_CHECKED_ROWS:
        warn(
            f"With fewer than {MIN_CHECKED_ROWS} rows none are held out, so there are no scores "
            "and no plot. Do not lean on these intervals."
        )
        return
    held = min(len(y) // 5, MAX_HELD_OUT_ROWS)
    gp = table_model.train(encoding, frame.iloc[held:], y[held:], prediction[held:])
    x = encoding.inputs(frame.iloc[:held])
    report = gp.report(x, y[:held], prediction[:held], level=options.level)
    print(f"{report}\n", flush=True)
    if plot := options.plot:
        from matplotlib import pyplot

        figure = report.plot()
        with writing.replacing(plot) as file:
            figure.savefig(file, format=plot.suffix[1:].lower(), dpi=130)
        pyplot.close(figure)
        print(f"Wrote {plot}")


def _refuse_totals(sheet: Sheet, prediction: np.ndarray, levels: Sequence[str] = ()) -> None:
    """A last row that says "Total", where no other does, or that adds up the rows above it."""
    columns, words = map(sheet.text, range(len(sheet.names))), _TOTALS.difference(levels)
    labelled = any(plain(c.iloc[-1]) in words and c.eq(c.iloc[-1]).sum() == 1 for c in columns)
    above, last = np.nan_to_num(prediction[:-1]), prediction[-1]
    adds_up = np.count_nonzero(above) > 9 and np.isclose(above.sum(), last, rtol=1e-6, atol=0)
    if len(above) > 1 and (labelled or (adds_up and abs(last) > np.abs(above).max())):
        raise ValueError(f"{sheet.where(-1)}: this looks like a row of totals. Delete it.")


def _warn_of(sheet: Sheet, rows: np.ndarray, fate: str) -> None:
    if rows.any():
        first = sheet.where(int(rows.argmax()))
        warn(f"{rows.sum():,} of {len(rows):,} rows have {fate}. The first is at {first}.")
