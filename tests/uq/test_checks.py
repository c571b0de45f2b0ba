import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from uq_jax import checks
from uq_jax.rows import batches
from uq_jax.table import Table


@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("dtype", [np.float64, jnp.bfloat16])
def test_the_first_bad_row_is_named(bad, word, dtype):
    x = np.zeros((9, 2, 2), dtype)
    x[[4, 7], 1, 0] = bad
    with pytest.raises(ValueError, match=f"x has {word} in row 4"):
        checks.numeric("x", x)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "missing"),
        (np.zeros((0, 3)), "no rows"),
        (np.zeros((3, 0)), "no columns"),
        (["a", "b"], "real numbers"),
        ([1j], "real numbers"),
        ([[1], [1, 2]], "rectangular"),
        (3.0, "single number"),
        (np.ma.masked_equal([1, 2], 2), "masked"),
    ],
)
def test_what_is_no_array_of_rows_is_refused(value, message):
    with pytest.raises((TypeError, ValueError), match=message):
        checks.numeric("x", value)


def test_shapes_match_only_up_to_a_last_axis_of_one():
    assert checks.like("y", np.zeros((5, 1)), (5,)).shape == (5,)
    assert checks.like("y", np.zeros(5), (5, 1)).shape == (5, 1)
    with pytest.raises(ValueError, match=r"\(2, 3\).*\(3, 2\)"):
        checks.like("y", np.zeros((2, 3)), (3, 2))
    with pytest.raises(ValueError, match=r"x has shape \(3, 2\), y has shape \(4,\)"):
        checks.same_rows(x=np.zeros((3, 2)), y=np.zeros(4), mask=None)


@pytest.mark.parametrize("level", [95, -0.5, np.nan, 0, 1, "0.9", [0.9], True])
def test_bad_levels_are_refused(level):
    with pytest.raises((TypeError, ValueError), match="between 0 and 1"):
        checks.level(level)


def test_a_mistyped_choice_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'regression'"):
        checks.choice("task", "Regresion", ["classification", "regression"])


def test_seeds_and_both_styles_of_key_agree():
    keys = [checks.key(k) for k in (3, jax.random.key(3), jax.random.PRNGKey(3))]
    assert len({float(jax.random.normal(key)) for key in keys}) == 1


def test_rows_are_mapped_in_few_shapes():
    shapes = set()

    def double(chunk):
        shapes.add(chunk["a"].shape)
        return 2 * chunk["a"]

    for rows in range(1, 300):
        a = np.arange(rows)
        np.testing.assert_array_equal(batches.map_rows(double, {"a": a}, 100), 2 * a)
    assert len(shapes) == 4


def test_users_text_stays_text_in_a_table():
    table = Table(["name", "value"], [["<b>a|b</b> *c*\nblock_1", 0.5]])
    assert "<b>" not in table._repr_html_()
    assert table.markdown().splitlines()[2] == r"| \<b\>a\|b\</b\> \*c\* block_1 | 0.500 |"
    assert table["value"] == [0.5]


def test_the_names_of_an_arrow_table_are_not_its_cells():
    cells = {"column_names": [1.5, 2.5], "columns": [3.5, 4.5]}
    for table in (pa.table(cells), pa.record_batch(cells), pd.DataFrame(cells)):
        assert checks.column_names(table) == ("column_names", "columns")
        np.testing.assert_array_equal(checks.numeric("x", table), [[1.5, 3.5], [2.5, 4.5]])
    assert checks.column_names(pd.Series({"columns": "abc"})) == ()
