"""From a sheet's text to numbers and dates. What could be read in two ways is refused."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from hetgp_jax.cli.files.reading import Sheet
from hetgp_jax.rows.columns import EMPTY_WORDS, MAX_LEVELS, Kind, named_as_code

# For each --decimal, the marks that may stand between thousands.
_THOUSANDS = {None: "[ ']", ".": "[ ',]", ",": "[ '.]"}
_NUMBER = {
    decimal: rf"[+-]?((\d+|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})({point}\d*)?|{point}\d+)"
    r"(e[+-]?\d+)?"
    for decimal, mark in _THOUSANDS.items()
    for point in [f"[{decimal or '.'}]"]
}
_ANY_NUMBER = f"({_NUMBER['.']}|{_NUMBER[',']})"
_WITH_UNIT = rf"[(+-]?([$€£¥₹]|usd|eur|gbp|chf)? ?{_ANY_NUMBER} ?\D{{0,6}}[23]?"

_MONTH, _TIME = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", r"([ t,]+\d\d?:\d.*)?"
_YEAR_LAST = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)"
_DATE = (
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d|{_YEAR_LAST}"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+(\d{{4}}|\d\d)|{_MONTH}[. ]+(\d\d?,? +)?\d{{4}}){_TIME}"
)


@dataclass(frozen=True)
class Parser:
    """Reads a sheet's columns, by position, with the options --decimal, --dates and --missing."""

    sheet: Sheet
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()

    def kind(self, position: int) -> Kind:
        """What most of a column looks like. `column` then refuses the cells that differ."""
        text = self._tidy(position)
        counts = text[text != ""].value_counts()
        distinct = counts.index.to_series()

        def share(pattern: str) -> float:
            fits = _matches(distinct, pattern)
            return max(fits.mean(), np.average(fits, weights=counts.to_numpy(int)))

        if counts.empty:
            return "text"
        if share(_DATE) > 0.5:
            return "date"
        zero_padded = share(r"\d+") == 1 and share(r"0\d+") > 0
        if zero_padded or (named_as_code(str(text.name)) and share(_ANY_NUMBER) < 1):
            return "text"
        # "12 kg" and the like may be levels. If there are too many, the amounts would be lost.
        many = len(distinct) > min(MAX_LEVELS, len(text) / 3)
        return "number" if share(_WITH_UNIT if many else _ANY_NUMBER) > 0.5 else "text"

    def column(self, position: int, kind: Kind, mend: str = "") -> pd.Series:
        """The cells as `kind`. `mend` ends the message about one that is not of that kind."""
        if kind == "text":
            return self.sheet.text(position).mask(self._bare(position).isin(self._missing), "")
        text = self._tidy(position)
        values = self._dates(text) if kind == "date" else self._numbers(text, position)
        if (stray := (text != "").to_numpy(bool) & values.isna().to_numpy()).any():
            row = int(stray.argmax())
            cell, *others = self.sheet.text(position)[stray].str.strip().str[:40].unique()[:4]
            words = " ".join(f"--missing={word!r}" for word in (cell, *others))
            advice = f"Correct the line, or pass {words} if that means empty{mend}."
            if kind == "number":
                advice = _notation_advice(text[stray], text) or advice
            raise ValueError(
                f"{self.sheet.where(row)}: {cell!r} in column {text.name!r} is not a {kind}. "
                + advice
            )
        return values

    def with_points(self, position: int, is_number: bool) -> pd.Series | None:
        """A column's text with decimal points, if it holds numbers with decimal commas.

        Unless it `is_number` for the model, it must show a comma: 100.200 may be an identifier.
        """
        if self._notation(position) != ",":
            return None
        text = self._tidy(position)
        marked = text.str.contains("[,.]" if is_number or text.str.contains(",").any() else ",")
        if not marked.any() or not _matches(text[text != ""], _NUMBER[","]).all():
            return None
        return self.sheet.text(position).mask(marked, _without_marks(text, ","))

    @functools.cached_property
    def _missing(self) -> list[str]:
        return [word.strip().lower() for word in self.missing]

    def _bare(self, position: int) -> pd.Series:
        return self.sheet.text(position).str.strip().str.lower()

    def _tidy(self, position: int) -> pd.Series:
        """A column's text in lower case and with plain signs, and "" for each word for empty."""
        text = self._bare(position)
        for fancy, simple in {"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"}.items():
            text = text.str.replace(fancy, simple, regex=False)
        empty = text.isin(EMPTY_WORDS) | self._bare(position).isin(self._missing)
        if self._missing:  # A code such as -999 is written -999.0 in a column with decimals.
            empty |= self._unpadded(text).isin(self._unpadded(pd.Series(self._missing)))
        return text.mask(empty, "")

    def _unpadded(self, text: pd.Series) -> pd.Series:
        """Without the zeros that end a number's decimals."""
        point = f"[{self.decimal or '.'}]"
        text = text.str.replace(rf"^([+-]?\d+{point}\d*?)0+$", r"\1", regex=True)
        return text.str.replace(rf"^([+-]?\d+){point}$", r"\1", regex=True)

    def _notation(self, position: int) -> str | None:
        """--decimal is about text. Parquet's own numbers have been written out with points."""
        held = self.sheet.cells.field(position).type
        return "." if pa.types.is_floating(held) or pa.types.is_decimal(held) else self.decimal

    def _numbers(self, text: pd.Series, position: int) -> pd.Series:
        decimal = self._notation(position)
        valid = _matches(text, _NUMBER[decimal])
        if decimal is None and self.sheet.separator in (";", "\t"):
            pointed = valid & text.str.contains(".", regex=False).to_numpy(bool)
            if pointed.any() and not self._has_decimal_point:
                row = int(pointed.argmax())
                raise ValueError(
                    f"{self.sheet.where(row)}: the point in {text[row]!r}, in column "
                    f"{text.name!r}, could mark decimals or thousands. Pass --decimal . for "
                    "decimals, or --decimal , for thousands."
                )
        digits = _without_marks(text.where(valid, "nan"), decimal).str.lstrip("+")
        values = pa.array(digits).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return pd.Series(np.where(np.isfinite(values), values, np.nan), name=text.name)

    @functools.cached_property
    def _has_decimal_point(self) -> bool:
        """Whether some number in the sheet, such as 0.25, cannot have points between thousands."""
        return any(
            (_matches(text, _NUMBER["."]) & ~_matches(text, _NUMBER[","])).any()
            for text in map(self._tidy, range(len(self.sheet.names)))
        )

    def _dates(self, text: pd.Series) -> pd.Series:
        orders = [self.dates] if self.dates else ["day-first", "month-first"]
        readings = sorted((_dates(text, order) for order in orders), key=pd.Series.count)
        worse, better = readings[0], readings[-1]
        differ = (worse != better) & worse.notna()
        if worse.count() == better.count() and differ.any():
            row = int(differ.argmax())
            raise ValueError(
                f"{self.sheet.where(row)}: {text[row]!r} in column {text.name!r} could start with "
                "the day or the month. Pass --dates day-first or --dates month-first."
            )
        return better


def _matches(text: pd.Series, pattern: str) -> np.ndarray:
    return text.str.fullmatch(f"({pattern})").to_numpy(bool)


def _without_marks(text: pd.Series, decimal: str | None) -> pd.Series:
    return text.str.replace(_THOUSANDS[decimal], "", regex=True).str.replace(",", ".", regex=False)


def _notation_advice(stray: pd.Series, text: pd.Series) -> str | None:
    """What to do if the first stray cell is a number in another notation, or has a unit."""
    examples = {",": "1.234,5 or 12,5", ".": "1,234.5 or 12.5"}
    options = [
        f"--decimal {decimal} if numbers are written like {example}"
        for decimal, example in examples.items()
        if _matches(stray[:1], _NUMBER[decimal]).all()
    ]
    if options:
        return f"Pass {', or '.join(options)}."
    if _matches(stray, _WITH_UNIT).sum() > max(1, text.ne("").sum() / 10):
        return (
            "Write plain numbers, such as -12.5, with no units; or fit with --drop on the column."
        )
    return None


def _dates(text: pd.Series, order: str) -> pd.Series:
    """Times in UTC, with NaT for each cell that is no date in this order of day and month."""
    text = text.where(_matches(text, _DATE), "")
    year_first = r"\3-\2-\1" if order == "day-first" else r"\3-\1-\2"
    rewrites = {f"^{_YEAR_LAST}": year_first, r"^([7-9]\d-\d)": r"19\1", r"^(\d\d-\d)": r"20\1"}
    for pattern, replacement in rewrites.items():
        text = text.str.replace(pattern, replacement, regex=True)
    return pd.to_datetime(text.str.upper(), format="mixed", utc=True, errors="coerce")
