"""Amounts such as `12.5%`, `($1,200.50)`, `23.4 kmpl` and `1.2M`: digits, a factor and a unit."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from hetgp_jax.cli.cells import numbers
from hetgp_jax.cli.cells.text import matches, parts, refuse

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|(?i:usd|eur|gbp|chf|jpy|cny|inr|cad|aud|rs\.?|kr\.?)"
UNIT = r"""(?:[\pL%‰°\p{Sc}"'][\pL\p{Sc}.·^ *-]*[23]?)?(?:/[\pL\d. ]+)?"""
MAX_UNIT_LENGTH = 16  # More is a remark.
_AMOUNT = (
    rf"(?P<open>\(?)(?P<sign>[+-]?) ?(?P<currency>{_CURRENCY}|) ?(?P<inner>[(+-]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][+-]?\d+)?)"
    rf"(?P<trailing>-?)(?P<rest> ?{UNIT})(?P<close>\)?)"
)
_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "bn": 1e9}
# With no currency these could be metres or bytes.
_MONEY_FACTORS = _FACTORS | {"m": 1e6, "mn": 1e6, "B": 1e9, "b": 1e9}
_SIGNS = {"usd": "$", "eur": "€", "gbp": "£", "inr": "₹"}
# Where these are the money, $1,200 is never one dollar twenty.
POINT_CURRENCIES = ("$", "£", "₹", "¥")
# A bare number among these could be meant in either of two scales.
SCALING = {"%", "‰", *_FACTORS}


class Amounts(NamedTuple):
    """Each is (N,). A cell that is no amount has no digits. The factor of -5% is -0.01."""

    digits: pd.Series
    factor: np.ndarray
    unit: np.ndarray

    @property
    def found(self) -> np.ndarray:
        return matches(self.digits, ".+")

    def commonest_unit(self) -> str:
        """A bare 0 does not count, as it is the same in any unit."""
        telling = matches(self.digits, ".*[1-9].*") | (self.found & (self.unit != ""))
        commonest = pd.Series(self.unit[telling]).mode()
        return commonest.iloc[-1] if len(commonest) else ""


def split(text: pd.Series, abbreviated: bool) -> Amounts:
    """If `abbreviated`, the K of 57K is a thousand. Otherwise it is a unit."""
    bare = matches(text, numbers.NUMBER)
    digits = text.where(bare, "")
    factor, unit = np.ones(len(text)), np.full(len(text), "", object)
    if (zero := matches(text, "[$£€] *-")).any():  # As accountants write it.
        text = text.mask(zero, text.str[0] + "0")
    rest = ~bare & matches(text, r".*\d.*")
    if not rest.any():
        return Amounts(digits, factor, unit)
    cells = parts(text[rest], _AMOUNT)
    signs = cells["open"] + cells["sign"] + cells["inner"] + cells["trailing"] + cells["close"]
    valid = signs.isin(["", "+", "-", "()"]).to_numpy() & matches(cells["digits"], numbers.DIGITS)
    valid &= ~matches(cells["trailing"] + cells["rest"], r"-\pL.*")  # 4-door is not negative.
    valid &= cells["rest"].str.len().to_numpy(int) <= MAX_UNIT_LENGTH
    digits[rest] = cells["digits"].where(valid, "")

    codes, distinct = (cells["currency"] + "|" + cells["rest"]).factorize()
    meanings = [_meaning(marks, abbreviated) for marks in distinct]
    factor[rest] = np.array([scale for scale, _ in meanings])[codes]
    factor[rest] *= np.where(signs.isin(["-", "()"]), -1, 1)
    unit[rest] = np.array([name for _, name in meanings], object)[codes]
    return Amounts(digits, factor, unit)


def is_abbreviated(text: pd.Series) -> bool:
    """Whether K and M stand for thousands and millions, as in 57K beside 1.2M or 950, or in $5K."""
    if not matches(text, r".*\d[kKMmbB].*").any():
        return False
    as_units, as_factors = split(text, False), split(text, True)
    scaled = (as_units.factor != as_factors.factor) & as_units.found
    left = set(as_factors.unit[scaled | (as_units.found & (as_units.unit != ""))])
    kelvin = left == {""} and len(set(as_units.unit[as_units.found])) == 1
    return bool(scaled.any()) and len(left) == 1 and not kelvin


def refuse_others(amounts: Amounts, unit: str, in_fit: bool) -> None:
    """Refuse amounts in any unit but `unit`. A bare number is in it, unless that is a scale."""
    bare = (amounts.unit == "") & ((unit not in SCALING) | matches(amounts.digits, r"0([.,]0*)?"))
    expected = repr(unit) if unit else "none"
    refuse(
        amounts.found & (amounts.unit != unit) & ~bare,
        f"has another unit than {'most there, which have' if in_fit else 'in the fit, which had'} "
        + expected,
        None if in_fit else "Convert such columns, and write them as in the fit.",
    )


def named(unit: str) -> str:
    """One spelling for each unit. Letter case counts only in such as mW and MW, or Mb and MB."""
    unit = unit.strip().rstrip(".")
    if not re.fullmatch(r"K|[mM].{0,2}|[kKGT]?[bB]", unit):
        unit = unit.lower()
    unit = re.sub(r"^([a-z]{2,})s$", r"\1", unit)
    return _SIGNS.get(unit, unit)


def _meaning(marks: str, abbreviated: bool) -> tuple[float, str]:
    """The factor and the unit of an amount. `marks` is its text with | in place of the number."""
    currency, rest = marks.split("|")
    factors = _MONEY_FACTORS if currency else _FACTORS
    first, _, others = rest.partition(" ")
    if abbreviated and first in factors:
        return factors[first], named(currency + others)
    unit = named(currency + rest)
    return 0.01 if unit == "%" else 1.0, unit
