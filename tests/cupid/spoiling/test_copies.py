import numpy as np
import pandas as pd
import pytest

from cupid_jax.novelty.views import Pooling
from cupid_jax.outputs.classes import Classes
from cupid_jax.outputs.layout import Layout
from cupid_jax.rows.checks import Rows, Shapes
from cupid_jax.spoiling import copies, tables

RNG = np.random.default_rng(0)


def spoiled(x, mask=None, *, activation=(8,), leaves=(), **layout):
    layout = Layout(Classes(), **{"per_position": False, "channels_first": False} | layout)
    shapes, y = Shapes(layout, (len(x), *activation), (len(x), 2)), np.arange(len(x))
    (made,) = copies.of(Rows(x, y, mask), 10 * len(x), 10**6, shapes, Pooling(leaves, (), False), 0)
    assert made.x.dtype == x.dtype
    np.testing.assert_array_equal(made.y, np.tile(y, 10))
    return made.x, x[made.y]


def test_a_table_keeps_the_values_that_each_column_can_take():
    codes, flags = RNG.choice([3, 170, 90_001], 200), RNG.choice([-0.5, 2.25], 200)
    amounts, stamps = RNG.lognormal(size=200), 1.7e9 + RNG.normal(size=200)
    x = np.column_stack([codes, flags, amounts, stamps, np.full(200, 0.1)])
    found, clean = spoiled(x)
    assert set(found[:, 0]) == set(codes) and set(found[:, 1]) == set(flags)
    assert found[:, 2].min() > 0 and 1 < found[:, 3].std() < 2 and set(found[:, 4]) == {0.1}
    assert np.all((found != clean)[:, :4].mean(axis=0) > 0.05)


def test_a_tables_copies_follow_its_units():
    x, units = RNG.normal(size=(100, 3)), np.array([5000, 0.001, 1])
    np.testing.assert_allclose(spoiled(x * units)[0] / units, spoiled(x)[0], atol=1e-9)


@pytest.mark.parametrize("shape", [(40, 6), (40, 6, 3)], ids=["ids", "vectors"])
def test_padding_is_neither_read_nor_changed(shape):
    x = RNG.integers(1, 99, shape) if len(shape) == 2 else RNG.normal(size=shape)
    mask = np.arange(6) < RNG.integers(2, 6, (40, 1))
    other, real = x.copy(), np.tile(mask, (10, 1))
    other[~mask] = 1000
    (first, clean), (second, _) = (spoiled(a, mask, activation=(6, 8)) for a in (x, other))
    np.testing.assert_array_equal(first[real], second[real])
    assert np.all(second[~real] == 1000) and np.mean(first[real] != clean[real]) > 0.1


def test_images_stay_in_range_wherever_their_channels_are():
    x = RNG.integers(20, 200, (30, 9, 7, 3), np.uint8)
    found, clean = spoiled(x, leaves=(0,))
    assert found.min() == 20 and found.max() == 199 and np.mean(found != clean) > 0.8
    leading, _ = spoiled(np.moveaxis(x, -1, 1), leaves=(0,))
    np.testing.assert_array_equal(np.moveaxis(leading, 1, -1), found)


def test_pixels_that_have_labels_of_their_own_do_not_move():
    x = np.zeros((200, 21, 21, 1), np.float32)
    x[:, 9:12, 9:12] = 0.5

    def lopsided(**layout):  # Only noise and warps make the spot so.
        found = spoiled(x, **layout)[0]
        return np.mean(np.abs(found - found[:, ::-1, ::-1]).max(axis=(1, 2, 3)) > 1e-4)

    assert lopsided(per_position=True) == pytest.approx(1 / 4, abs=0.04)
    assert lopsided() == pytest.approx(2 / 5, abs=0.04)


def test_a_frame_gets_only_cells_that_its_columns_hold():
    frame = pd.DataFrame(
        {
            "size": np.where(RNG.random(80) < 0.1, np.nan, RNG.normal(size=80)),
            "town": pd.Categorical(RNG.choice(["Ely", "Rye", None], 80)),
            "day": pd.date_range("2024", periods=80),
        },
        index=RNG.permutation(80),
    )
    numbers = np.arange(800) % 80
    found = tables.spoiled(frame, frame, numbers, RNG)
    pd.testing.assert_series_equal(found.dtypes, frame.dtypes)
    for name in frame:
        cells, clean = (a.astype(str).fillna("").to_numpy() for a in (found[name], frame[name]))
        assert set(cells) <= set(clean) and 0.3 < np.mean(cells == clean[numbers]) < 0.95
