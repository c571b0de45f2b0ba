"""`hetgp-jax fit`. All that can be refused is, before any training."""

import itertools
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hetgp_jax import fitting
from hetgp_jax.cli import arguments, models, tables
from hetgp_jax.cli.cells import kinds, units
from hetgp_jax.cli.cells.parsing import Parser
from hetgp_jax.cli.files import destination
from hetgp_jax.cli.files.sheet import Sheet
from hetgp_jax.fitted import FittedGP
from hetgp_jax.rows.sampling import MIN_ROWS
from hetgp_jax.rows.sources import MAX_COLUMNS
from hetgp_jax.rows.tables import UNBOUNDED_BYTES, Chosen
from hetgp_jax.storage import fits
from hetgp_jax.storage.notes import Notes, Spelling
from hetgp_jax.supports.support import Support
from uq_jax import report
from uq_jax.frames import choosing
from uq_jax.frames.encoding import Encoding
from uq_jax.frames.levels import plain
from uq_jax.rows import batches
from uq_jax.storage import folders
from uq_jax.warning import warn

# One row in so many is held out: at least four to give any score, and more add only time.
_HELD_OUT_ONE_IN, MIN_CHECKED_ROWS, MAX_HELD_OUT_ROWS = 5, 20, 20_000
# A series is scored in blocks of at least so many rows, and in at most so many blocks.
_BLOCK_ROWS, _MOST_BLOCKS = 10, 200
# Targets and predictions whose usual sizes differ by more are not in one scale.
_SAME_SCALE = 10


class Examples(NamedTuple):
    """A table's usable rows. With --time, `time` is that column."""

    frame: pd.DataFrame
    y: np.ndarray
    prediction: np.ndarray
    time: pd.Series | None
    notes: Notes

    @property
    def moments(self) -> np.ndarray | None:
        """`time` in numbers."""
        return None if self.time is None else tables.as_numbers(self.time).to_numpy()

    def fitted(self, encoding: Encoding, rows: slice, support: Support | None) -> FittedGP:
        """`hetgp.fit` on some of them."""
        return fitting.fit(
            Chosen(self.frame.iloc[rows], encoding),
            self.y[rows],
            self.prediction[rows],
            time=None if (time := self.moments) is None else time[rows],
            support=support,
            cache_bytes=UNBOUNDED_BYTES,
        )


def run(options: Namespace) -> None:
    """Print the columns' uses and the scores on held-out rows, then fit on all rows and save."""
    folders.refuse_foreign(options.out, fits.FORMAT.name)
    if options.plot:
        destination.check("--plot", options.plot, options.table, options.out)
    examples = read(options)
    support, notes = _support(options, examples.y), examples.notes
    spellings = dict(notes.spellings)
    encoding = choosing.encoding(examples.frame, {name: s.kind for name, s in spellings.items()})
    by_name = sorted(encoding.columns, key=lambda column: (plain(column.name), column.name))
    encoding = encoding._replace(columns=tuple(by_name))  # So their order changes no fit.
    if examples.time is not None:
        encoding = choosing.ordered_by(encoding, examples.time)
    if not encoding.columns:
        warn("No column is used, so intervals follow the prediction alone.")
    shared = {name: s.unit or s.stated_unit for name, s in spellings.items() if s.kind == "number"}
    print(f"{encoding.summary(shared)}\n", flush=True)

    if support != Support() and not options.support:
        print(f"The targets are taken for {support}. If they are not, pass --support.\n")

    _check(encoding, examples, notes.level, support, options)
    # A series finds its support again, and then knows that later rows may overrule it.
    told = None if options.time and not options.support else support
    used = {notes.prediction, notes.target, notes.time, *encoding.spans}
    notes = notes._replace(spellings=tuple(pair for pair in notes.spellings if pair[0] in used))
    models.Model(examples.fitted(encoding, slice(None), told), notes).save(options.out)
    print(f"Fitted on {len(examples.y):,} rows, and saved to {options.out}")


def read(options: Namespace) -> Examples:
    """The rows with a target and a prediction: by --time, or else in a random order."""
    names = [options.target, options.prediction, *([options.time] if options.time else [])]
    sheet = tables.open_sheet(options, names)
    needed = target, guess, *clock = sheet.find(names)
    outcomes = [target, guess]
    features, told = _features(sheet, options, outcomes), tables.told(options)
    body = tables.Body.of(sheet, guess, told)
    optional = set(features) - set(clock)
    parser = Parser(sheet, body.rows_with(needed, told), told, in_fit=True, optional=optional)
    _refuse_too_few(sheet, len(parser.rows))

    as_text = {position for name in options.text for position in sheet.matches(name)}
    looks = {p: "text" if p in as_text else kinds.kind_of(parser.tidied(p)) for p in features}
    timed = kinds.kind_of(parser.tidied(target)) in ("time", "duration")
    looks |= dict.fromkeys(outcomes, "duration" if timed else "number")
    for position in clock:
        kind = kinds.kind_of(parser.tidied(position))
        looks[position] = kind if kind in ("date", "duration") else "number"
    values, spellings = parser.read({p: Spelling(looks[p]) for p in sorted(looks)})
    for position, unit in body.units.items():
        if position in spellings and spellings[position].kind == "number":
            spellings[position] = spellings[position]._replace(stated_unit=unit)
    _tell_of_codes(sheet, spellings)

    y, prediction, *time = (tables.as_numbers(values[position]).to_numpy() for position in needed)
    usable = np.flatnonzero(~np.isnan([y, prediction, *time]).any(0))
    _refuse_too_few(sheet, len(usable))
    lacking = "no target, prediction or time" if clock else "no target or no prediction"
    body.warn_of_others(parser.rows[usable], f"{lacking}, and are left out")
    rows = usable[np.lexsort([y[usable], prediction[usable]])]
    rows = np.random.default_rng(0).permutation(rows)
    frame = pd.DataFrame({sheet.names[p]: values[p] for p in features}, index=parser.rows)
    notes = Notes(
        prediction=sheet.names[guess],
        target=sheet.names[target],
        spellings=tuple((sheet.names[position], own) for position, own in spellings.items()),
        missing=tuple(options.missing),
        level=options.level or Notes().level,
        text_encoding=options.encoding,
        digest=models.digest(prediction[rows]),
    )
    times = None
    if clock:
        rows = rows[np.argsort(time[0][rows], kind="stable")]
        times = values[clock[0]].iloc[rows].rename(sheet.names[clock[0]])
        notes = notes._replace(time=str(times.name), latest=float(time[0][rows[-1]]))
    examples = Examples(frame.iloc[rows], y[rows], prediction[rows], times, notes)
    _refuse_two_units(sheet, examples, spellings[target], spellings[guess])
    return examples


def _support(options: Namespace, y: np.ndarray) -> Support:
    """The one that --support names, or else that all the targets show."""
    words = options.support
    if not words:
        return Support.found_in(y)
    named = {"count": Support(0, None, whole=True), "none": Support()}
    try:
        if len(words) == 1:
            support = named[words[0]]
        else:
            low, high = (None if word == "none" else float(word) for word in words)
            support = Support(low, high)
    except (KeyError, ValueError):
        raise ValueError(
            f"--support takes {arguments.SUPPORTS}, lower first, and not {' '.join(words)}."
        ) from None
    if len(outside := y[support.excludes(y)]):
        raise ValueError(
            f"The column {options.target!r} has {outside[0]:.12g}, but --support says {support}."
        )
    return support


def _features(sheet: Sheet, options: Namespace, outcomes: list[int]) -> list[int]:
    """The positions of the columns that --columns and --drop leave."""
    sheet.require([*options.columns, *options.drop, *options.text])
    chosen, dropped = (
        {position for name in names for position in sheet.matches(name)}
        for names in (options.columns, options.drop)
    )
    # A column with no name is the row labels of R or pandas.
    chosen = chosen or {position for position, name in enumerate(sheet.names) if name}
    names = [sheet.names[position] for position in sorted(chosen - dropped - set(outcomes))]
    if len(names) > MAX_COLUMNS:
        raise ValueError(
            f"{sheet.source} has {len(names):,} columns to use, and the limit is {MAX_COLUMNS:,}. "
            "Choose some with --columns."
        )
    return sheet.find(names)


def _refuse_too_few(sheet: Sheet, count: int) -> None:
    if count < MIN_ROWS:
        raise ValueError(
            f"{sheet.source} has {count} rows with both a target and a prediction, and a fit needs "
            f"at least {MIN_ROWS}."
        )


def _refuse_two_units(sheet: Sheet, examples: Examples, target: Spelling, guess: Spelling) -> None:
    """Residuals mean nothing unless both are in one unit. Bare numbers are, if of a like size."""
    names = [spelling.unit or spelling.stated_unit for spelling in (target, guess)]
    if names[0] == names[1] or target.kind != "number":
        return
    smaller, larger = sorted(np.abs(values).mean() for values in (examples.y, examples.prediction))
    if all(names) or (units.SCALING.intersection(names) and larger > _SAME_SCALE * smaller):
        first, second = (repr(name) if name else "no unit" for name in names)
        raise ValueError(
            f"In {sheet.source} the target has {first}, and the prediction {second}. Write both in "
            "one unit."
        )


def _tell_of_codes(sheet: Sheet, spellings: dict[int, Spelling]) -> None:
    found = [(code, sheet.names[p]) for p, spelling in spellings.items() for code in spelling.codes]
    if found:
        listed = ", ".join(f"{code:.12g} in column {name!r}" for code, name in found)
        warn(
            f"Taken as empty, being far from all other values: {listed}. Pass --missing to agree, "
            f"or --not-missing {found[0][0]:.12g} if it is a value."
        )


def _check(
    encoding: Encoding, examples: Examples, level: float, support: Support, options: Namespace
) -> None:
    """Fit without a fifth of the rows, of a series the latest, and report on those."""
    frame, y, prediction, time = examples.frame, examples.y, examples.prediction, examples.moments
    if len(y) < MIN_CHECKED_ROWS:
        warn(
            f"With fewer than {MIN_CHECKED_ROWS} rows none are held out, so there are no scores "
            "and no plot. Do not lean on these intervals."
        )
        return
    held = min(len(y) // _HELD_OUT_ONE_IN, MAX_HELD_OUT_ROWS)
    if time is None:
        gp = examples.fitted(encoding, slice(held, None), support)
        scores = gp.report(frame.iloc[:held], y[:held], prediction[:held], level=level)
    else:
        first = np.searchsorted(time, time[-held])
        if len(np.unique(time[MIN_ROWS - 1 : first])) < 2:
            warn("There are too few times to hold some out, so there are no scores and no plot.")
            return
        gp = examples.fitted(encoding, slice(first), support)
        later = frame.iloc[first:], y[first:], prediction[first:]
        scores = _walked_forward(gp, later, time[first:], level)
    print(f"{scores}\n", flush=True)
    if options.plot:
        _write(scores, options.plot)
        print(f"Wrote {options.plot}")


def _write(scores: report.Report, path: Path) -> None:
    from matplotlib import pyplot

    kind = path.suffix[1:].lower()
    with destination.replacing(path) as file:
        if kind == "html":
            file.write(scores.to_html().encode())
            return
        figure = scores.plot()
        figure.savefig(file, format=kind, dpi=130)
        pyplot.close(figure)


def _walked_forward(
    gp: FittedGP, rows: tuple[Any, ...], time: np.ndarray, level: float
) -> report.Report:
    """Scores of rows in order of `time`, each block being predicted and then learned."""
    size, said = max(_BLOCK_ROWS, len(time) // _MOST_BLOCKS), []
    frame, y, prediction = rows
    cells = gp._layout.read(frame, prediction)[0]
    for ends in itertools.pairwise([*np.unique(np.searchsorted(time, time[::size])), len(time)]):
        block = slice(*ends)
        u = gp._predicted(cells[block], prediction[block, None])
        said.append((u.prediction, u.variance, u.interval(level), u.log_prob(y[block])))
        gp = gp.update(frame.iloc[block], y[block], prediction[block])
    mean, variance, interval, log_prob = batches.join(said)
    ours = report.Forecast(mean, variance, interval, log_prob, level)
    constant = report.gaussian(y, prediction, level=level)
    return report.regression(y, {"HetGP": ours, "constant variance": constant})
