"""Reads a sheet's columns, by what the user told, the file shows, and the model remembers."""

import functools
import re
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from hetgp_jax.cli.cells import clocks, codes, numbers, units
from hetgp_jax.cli.cells.dates import Dates
from hetgp_jax.cli.cells.text import Doubt, matches, only, refuse, tidy
from hetgp_jax.cli.files.sheet import SHOWN_LENGTH, Sheet
from hetgp_jax.storage.notes import DATE_ORDERS, Spelling
from uq_jax.frames.encoding import NOUNS
from uq_jax.frames.levels import EMPTY_WORDS

# So many rows of each column are asked for the file's decimal mark.
_HINT_ROWS = 5_000
# A message offers --missing for so many stray words.
_SHOWN_WORDS = 4
_EMPTY = f"(?i){'|'.join(map(re.escape, sorted(EMPTY_WORDS)))}"


class Told(NamedTuple):
    """The options --decimal, --dates, --missing and --not-missing."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[float, ...] = ()


@dataclass(frozen=True)
class Parser:
    """Reads some `rows` of a sheet.

    Only `in_fit` does it work out units and codes for empty. Its messages offer --text and --drop
    for the positions in `optional`.
    """

    sheet: Sheet
    rows: np.ndarray
    told: Told
    in_fit: bool
    optional: Container[int] = ()

    def read(
        self, spellings: Mapping[int, Spelling]
    ) -> tuple[dict[int, pd.Series], dict[int, Spelling]]:
        """By position, each column's values, and its spelling with all that was worked out.

        One error names every column that cannot be read for certain.
        """
        dates = {p: Dates(self.tidied(p)) for p, s in spellings.items() if s.kind == "date"}
        orders = set(DATE_ORDERS).intersection(
            *(column.possible_orders(DATE_ORDERS) for column in dates.values())
        )
        values, worked_out, doubts = {}, dict(spellings), {}
        for position, spelling in spellings.items():
            try:
                if spelling.kind == "text":
                    values[position] = self._text(position)
                    continue
                if spelling.kind == "number":
                    found, worked_out[position] = self._numbers(position, spelling)
                elif spelling.kind == "date":
                    found, worked_out[position] = self._dates(dates[position], spelling, orders)
                else:
                    found, worked_out[position] = self._durations(position, spelling)
                if spelling.kind != "number":
                    stray = found.isna() & (self.tidied(position) != "")
                    refuse(stray, f"is not a {NOUNS[spelling.kind]}")
                values[position] = found
            except Doubt as doubt:
                doubts[position] = doubt
        if doubts:
            raise ValueError(self._message(doubts))
        return values, worked_out

    def tidied(self, position: int) -> pd.Series:
        """A column's text in plain characters, with "" for each word for empty."""
        text = tidy(self._text(position))
        return only(text, ~matches(text, _EMPTY))

    def _text(self, position: int) -> pd.Series:
        text = self.sheet.columns[position].text().iloc[self.rows]
        words = [word.strip().lower() for word in self.told.missing]
        return text.mask(text.str.strip().str.lower().isin(words), "") if words else text

    def _numbers(self, position: int, spelling: Spelling) -> tuple[pd.Series, Spelling]:
        text = self.tidied(position)
        if self.in_fit:
            spelling = spelling._replace(abbreviated=units.is_abbreviated(text))
        amounts = units.split(text, spelling.abbreviated)
        held = self.sheet.columns[position].held_as_numbers()[self.rows]
        written = only(amounts.digits, ~held)
        mark = self._decimal_mark(amounts._replace(digits=written), spelling.decimal)
        if mark:
            numbers.refuse_other_mark(written, mark, told=self.told.decimal is not None)
        values = numbers.values(written, mark or ".")
        if held.any():
            values[held] = numbers.values(amounts.digits[held], ".")
        refuse(np.isnan(values) & text.ne("").to_numpy(bool), "is not a number")

        as_typed = values * np.sign(amounts.factor)
        empty = np.isin(as_typed, self._missing_numbers[mark or "."])
        if self.in_fit:
            found = codes.found_in(np.where(empty, np.nan, as_typed)[np.abs(amounts.factor) <= 1])
            spelling = spelling._replace(codes=found)
        kept = tuple(code for code in spelling.codes if code not in self.told.not_missing)
        empty |= np.isin(as_typed, kept) & (np.abs(amounts.factor) <= 1)
        amounts = amounts._replace(digits=only(amounts.digits, ~empty))
        unit = amounts.commonest_unit() if self.in_fit else spelling.unit
        stated = "" if spelling.stated_unit in units.SCALING else spelling.stated_unit
        units.refuse_others(amounts, unit or stated, self.in_fit)
        values = np.where(empty, np.nan, values * amounts.factor)
        return pd.Series(values, text.index), spelling._replace(decimal=mark, unit=unit, codes=kept)

    @functools.cached_property
    def _missing_numbers(self) -> dict[str, np.ndarray]:
        """Those of --missing under each decimal mark, so that -999 also stands for -999.0."""
        words = tidy(pd.Series(self.told.missing, dtype="string[pyarrow]"))
        return {mark: numbers.values(words, numbers.shown_mark(words) or mark) for mark in ".,"}

    def _decimal_mark(self, amounts: units.Amounts, in_model: str | None) -> str | None:
        """As told or as the column shows, or else as all hints agree. None if it has no marks."""
        digits = amounts.digits
        shown, doubtful = numbers.shown_mark(digits), numbers.allow_both(digits)
        # One typed 1,5 must not turn every 1.234 into thousands.
        if self.told.decimal or (shown and doubtful.sum() <= numbers.allow_one(digits).sum()):
            return self.told.decimal or shown
        if shown:
            return numbers.settled_mark(doubtful, {shown, *self._marks_of_file})
        hints = self._marks_of_file | ({in_model} if in_model else set())
        if matches(digits, r".*\..*").any():
            told_twice = self._marks_of_file == {","} and in_model == ","
            usual = self.sheet.has_decimal_points and not told_twice
        else:
            usual = bool(doubtful.any()) and amounts.commonest_unit() in units.POINT_CURRENCIES
        return numbers.settled_mark(doubtful, hints | {"."} if usual else hints)

    @functools.cached_property
    def _marks_of_file(self) -> set[str]:
        """The decimal marks that its columns of numbers show."""
        marks, rows = set(), self.rows[:_HINT_ROWS]
        for column in self.sheet.columns:
            head = column._replace(values=column.values[: rows.max(initial=0) + 1])
            text = tidy(only(head.text(), ~head.held_as_numbers()).iloc[rows])
            amounts = units.split(text, abbreviated=False)
            if amounts.found.sum() > text.ne("").sum() / 2:
                marks.add(numbers.shown_mark(amounts.digits))
        return {mark for mark in marks if mark}

    def _dates(
        self, dates: Dates, spelling: Spelling, of_file: set[str]
    ) -> tuple[pd.Series, Spelling]:
        told = self.told.dates
        allowed = (told,) if told else spelling.orders
        orders = dates.possible_orders(allowed)
        orders = tuple(order for order in orders if order in of_file) or orders
        if told:
            dates.refuse_other_orders(told, "--dates says")
            if told not in dates.possible_orders(DATE_ORDERS):
                dates.refuse_ambiguity(orders)
        else:
            why = "in the fit" if len(allowed) == 1 else "others there are"
            dates.refuse_other_orders(orders[0], why)
            dates.refuse_ambiguity(orders)
        middle = dates.middle_year(orders[0]) if self.in_fit else spelling.middle_year
        return dates.in_utc(orders[0], middle), spelling._replace(orders=orders, middle_year=middle)

    def _durations(self, position: int, spelling: Spelling) -> tuple[pd.Series, Spelling]:
        text = self.tidied(position)
        if spelling.kind == "time":  # Timetables run past 24:00.
            times = clocks.times(text)
            later = clocks.durations(text.where(times.isna(), ""), clocks.HOURS_AND_MINUTES)
            return times.fillna(later), spelling
        two_parts = spelling.unit or clocks.two_parts_of(text)
        return clocks.durations(text, two_parts), spelling._replace(unit=two_parts)

    def _message(self, doubts: Mapping[int, Doubt]) -> str:
        """An example of each problem, with the other columns that have it, and its mend."""
        alike = defaultdict(list)
        for position, doubt in doubts.items():
            alike[doubt.problem, doubt.mend or self._mend(position, doubt)].append(position)
        sentences = []
        for (problem, mend), (position, *others) in alike.items():
            row = self.rows[doubts[position].cells.argmax()]
            cell = self.sheet.row(row)[position].strip()[:SHOWN_LENGTH]
            names = ", ".join(repr(self.sheet.names[other]) for other in others)
            sentences.append(
                f"{self.sheet.where(row)}: {cell!r} in column {self.sheet.names[position]!r} "
                f"{problem}{f'; likewise in {names}' if others else ''}. {mend}"
            )
        return " ".join(sentences)

    def _mend(self, position: int, doubt: Doubt) -> str:
        """The advice for stray cells."""
        name = self.sheet.names[position]
        words = self._text(position)[doubt.cells].str.strip().str[:SHOWN_LENGTH].unique()
        options = [" ".join(f"--missing={word!r}" for word in words) + " if that means empty"]
        options = options if len(words) <= _SHOWN_WORDS else []
        options += [f"--text {name!r}", f"--drop {name!r}"] if position in self.optional else []
        cells = "the cell" if doubt.cells.sum() == 1 else f"those {doubt.cells.sum():,} cells"
        return f"Correct {cells}{', or pass ' if options else ''}{', or '.join(options)}."
