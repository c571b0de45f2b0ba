"""What only looks like numbers is text."""

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("postal", ["02139", "01002", "90210", "10001"]),
        ("shop_id", ["7", "8", "9.0"]),
        ("flat", ["1 room", "2 rooms", "studio"] * 9),
        ("body", ["2-door", "4-door"]),
        ("rank", ["1st", "2nd", "3rd"] * 9),
        ("term", ["3M", "6M", "1Y"] * 9),
        ("seat", [f"{row}{seat}" for row in range(1, 30) for seat in "ABCDEFGH"]),
        ("team", ["Marketing 2020", "Mayors 2021"]),
        ("mail", [f"{number}@example.org" for number in range(100)]),
    ],
)
def test_labels_stay_as_they_are(name, cells, column):
    assert list(column(cells, name).values) == cells


def test_long_numbers_that_do_not_repeat_are_amounts(column):
    stamps = 1_700_000_000 * 10**9 + np.arange(20) * 10**12
    np.testing.assert_allclose(column(list(map(str, stamps))).values, stamps, rtol=1e-15)
