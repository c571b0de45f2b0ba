"""Decimal marks, units and codes for empty."""

import numpy as np
import pytest
from sales_table import saved

NAN = float("nan")
READ = {
    "percentages": (["12.5%", "-3 %", "100%", "0"], [0.125, -0.03, 1, 0], "%"),
    "money": (["$1,200.50", "-$5", "$-6", "($7.25)", "8 USD"], [1200.5, -5, -6, -7.25, 8], "$"),
    "zeros": (["0.0%", "0%"], [0, 0], "%"),
    "an accountant's zero": ([" $-  ", " $5.00 "], [0, 5], "$"),
    "whole dollars": (["$1,200", "$950"], [1200, 950], "$"),
    "euros": (["1.200,50 €", "EUR 7,5", "3€"], [1200.5, 7.5, 3], "€"),
    "a shared unit": (["23.4 kmpl", "9kmpl", "17 KMPL", "12"], [23.4, 9, 17, 12], "kmpl"),
    "a plural": (["1 year", "2 years"], [1, 2], "year"),
    "a rate": (["5.5 l/100km", "7 l/100km"], [5.5, 7], "l/100km"),
    "abbreviations": (["1.2M", "57.32K", "3M", "950"], [1.2e6, 57_320, 3e6, 950], ""),
    "abbreviated money": (["£1.2m", "£57k", "£2bn"], [1.2e6, 57_000, 2e9], "£"),
    "kelvin": (["300K", "273.15K"], [300, 273.15], "K"),
    "negatives": (["(1.5)", "2.5-", "\u22123", "4", "+5"], [-1.5, -2.5, -3, 4, 5], ""),
    "wide digits": (["\uff11\uff12.\uff15", "3"], [12.5, 3], ""),
    "thousands": (["1,234,567", "1,23,456", "1 234", "1'234"], [1234567, 123456, 1234, 1234], ""),
    "three decimals": (["1.234", "5.678"], [1.234, 5.678], ""),
    "errors": (["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "1"], [NAN] * 5 + [1], ""),
    "one padded count": (["007", *map(str, range(100, 300))], [7, *range(100, 300)], ""),
}


@pytest.mark.parametrize("form", READ)
def test_amounts_are_numbers(form, column):
    cells, expected, unit = READ[form]
    found = column(cells)
    np.testing.assert_allclose(found.values, expected, rtol=1e-12)
    assert found.spelling.unit == unit
    np.testing.assert_allclose(found.again(cells[:1]), expected[:1], rtol=1e-12)


MANY = [f"{10 + step / 10:.1f}" for step in range(60)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*(f"{n} kmpl" for n in MANY), "17.3 km/kg"], "'17.3 km/kg' .* another unit .* 'kmpl'"),
        ([*(f"{n}%" for n in MANY), "0.125"], "'0.125' .* another unit"),
        ([*(f"{n}M" for n in MANY), "2Y"], "'2Y' .* another unit"),
        ([*MANY, "5m"], "'5m' .* another unit"),
        ([*MANY, "10²"], "'10²' .* is not a number"),
        ([*MANY, "(5"], "is not a number"),
        ([*MANY, "1,5"], "'1,5' .* another decimal mark"),
        (["1,200", "950"], "decimals or thousands. Pass --decimal"),
    ],
)
def test_doubtful_amounts_are_refused(cells, message, column):
    with pytest.raises(ValueError, match=message):
        column(cells)


def test_one_typed_comma_does_not_make_thousands_of_a_column(file, training_rows, refusal):
    table = file(saved(sep=";", rate=["1,5"] + ["1.234", "2.345", "3.456"] * 13))
    assert "'1.234' in column 'rate' has a mark" in refusal(training_rows, table)


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        ("5 kg", "5 lb"),
        ("5", "5 kg"),
        ("5%", "5"),
        ("5", "5%"),
        ("$5", "€5"),
        ("5 mW", "5 MW"),
        ("5", "5K"),
    ],
)
def test_another_unit_than_the_fits_is_refused(fitted, later, column):
    with pytest.raises(ValueError, match="another unit than in the fit"):
        column([fitted]).again([later])


@pytest.mark.parametrize(
    ("others", "code", "count", "is_empty"),
    [
        (np.linspace(315, 415, 200), -99.99, 13, True),
        (np.geomspace(1, 1e6, 200), -999, 2, True),
        (np.arange(200) % 5 + 1, 99, 4, True),
        (np.linspace(-80, 80, 200), -99, 13, False),
        (np.linspace(5, 500, 200), 999, 13, False),
        (np.linspace(5, 50, 200), 999, 1, False),
        (np.linspace(315, 415, 200), -98, 13, False),
    ],
)
def test_nines_far_from_all_other_values_are_empty(others, code, count, is_empty, column):
    cells = [str(value) for value in [code] * count + list(others)]
    np.testing.assert_array_equal(
        column(cells).values, [NAN if is_empty else code] * count + list(others)
    )
    assert column(cells, not_missing=(code,)).values[0] == code
