"""Awkward and bad input."""

import chex
import numpy as np
import pytest

import hetgp_jax as hetgp
from hetgp_jax.training import loop


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(loop, "train", lambda *_: pytest.fail("training began"))


def with_value(array, row, value):
    array = array.copy()
    array[row] = value
    return array


def interval(gp, x, prediction):
    return np.array(gp.predict(x, prediction).interval())


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda r: {"x": with_value(r.x, 7, np.nan)}, ValueError, "x has NaN in row 7"),
        (lambda r: {"y": with_value(r.y, 0, np.inf)}, ValueError, "y has infinity in row 0"),
        (lambda r: {"prediction": with_value(r.y, 3, np.nan)}, ValueError, "prediction .* row 3"),
        (lambda r: {"x": r.x[:0]}, ValueError, "x has no rows"),
        (lambda r: {"y": r.y[:9]}, ValueError, r"y has shape \(9,\)"),
        (lambda r: {"prediction": r.x}, ValueError, r"prediction has shape \(20, 3\)"),
        (lambda r: {k: v[:3] for k, v in r._asdict().items()}, ValueError, "at least 4"),
        (lambda r: {"x": np.zeros((20, 4, 4))}, ValueError, "Flatten"),
        (lambda r: {"x": np.zeros((20, 5000))}, ValueError, "limit is 4,096"),
        (lambda r: {"x": ["a"] * 20}, TypeError, "x must hold real numbers"),
        (lambda r: {"x": (row for row in r.x)}, TypeError, "x must be a rectangular array"),
        (lambda r: {"preset": "papr"}, ValueError, "Did you mean 'paper'"),
        (lambda r: {"key": "zero"}, TypeError, "key"),
        (lambda r: {"validation": (r.x, r.y)}, TypeError, r"\(x, y, prediction\)"),
        (lambda r: {"validation": (r.x[:, :2], r.y, r.y)}, ValueError, "validation.*3 columns"),
        (lambda r: {"validation": (r.x, r.y[:5], r.y)}, ValueError, "validation: y has shape"),
    ],
)
def test_bad_input_is_refused_before_training(draw, no_training, change, error, message):
    with pytest.raises(error, match=message):
        hetgp.fit(**draw(20)._asdict() | change(draw(20)))


@pytest.mark.parametrize(
    "setting", [{"inducing_points": 10**5}, {"step_size": 2}, {"max_steps": 0}, {"widening": -1}]
)
def test_settings_past_their_limits_are_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        hetgp.Preset(**setting)


def test_bad_input_to_a_fit_is_refused(gp, new):
    x, y, prediction = new
    u = gp.predict(x, prediction)
    for call, message in [
        (lambda: gp.predict(x[:, :2], prediction), r"\(2000, 2\).*3 columns"),
        (lambda: gp.predict(x, prediction[:5]), "rows differ"),
        (lambda: gp.predict(with_value(x, 4, np.nan), prediction), "x has NaN in row 4"),
        (lambda: gp.calibrate(x, with_value(y, 2, np.nan), prediction), "y has NaN in row 2"),
        (lambda: u.log_prob(y[:5]), "y has shape"),
        (lambda: u.interval(strata=y > 0), "calibrate"),
        *((lambda level=level: u.interval(level), "level") for level in (95, -0.5, np.nan)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_column_and_a_vector_are_the_same(small_gp, draw, new):
    x, y, prediction = draw(100)
    expected = small_gp.predict(new.x, new.prediction).log_prob(new.y)
    u = hetgp.fit(x, y, prediction[:, None]).predict(new.x, new.prediction[:, None])
    np.testing.assert_array_equal(u.log_prob(new.y[:, None]), expected, strict=True)
    u = hetgp.fit(x, y[:, None], prediction).predict(new.x, new.prediction)
    np.testing.assert_allclose(u.log_prob(new.y), expected[:, None], atol=1e-5, strict=True)


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 1e12), (1e-6, 0)])
def test_units_and_constant_columns_do_not_matter(small_gp, draw, new, scale, shift):
    def columns(x):
        return np.column_stack([x * [5000, 0.001, 60] + [0, 0, 1.7e9], np.full(len(x), 0.1)])

    x, y, prediction = draw(100)
    gp = hetgp.fit(columns(x), scale * y + shift, scale * prediction + shift)
    found = interval(gp, columns(new.x), scale * new.prediction + shift)
    expected = interval(small_gp, new.x, new.prediction)
    assert np.all(np.abs((found - shift) / scale - expected) < 0.03 * np.diff(expected, axis=0))


def test_integers_are_as_good_as_floats(draw):
    rows = [np.round(20 * array + 128).astype(np.uint8) for array in draw(100)]
    chex.assert_trees_all_equal(
        hetgp.fit(*rows), hetgp.fit(*(array.astype(float) for array in rows))
    )


def test_the_key_decides_the_fit_and_the_order_of_rows_does_not(small_gp, draw):
    rows = draw(100)
    order = np.argsort(rows.x[:, 0])
    chex.assert_trees_all_equal(hetgp.fit(*(array[order] for array in rows)), small_gp)
    other = hetgp.fit(*rows, key=1)
    assert not np.allclose(other.params.mean.inducing, small_gp.params.mean.inducing)


def test_few_distinct_rows_get_few_inducing_points():
    rng = np.random.default_rng(0)
    x = np.arange(200) % 5
    gp = hetgp.fit(x, rng.normal(x**2, 0.5), np.zeros(200))
    u = gp.predict(np.arange(5), np.zeros(5))
    assert gp.params.mean.inducing.shape[1] == 5
    np.testing.assert_allclose(u.prediction, np.arange(5) ** 2, atol=0.3)
    np.testing.assert_allclose(np.sqrt(u.aleatoric), 0.5, rtol=0.3)


def test_eight_rows_give_wide_finite_intervals(draw, new):
    low, high = interval(hetgp.fit(*draw(8)), new.x, new.prediction)
    assert np.isfinite([low, high]).all()
    assert np.mean((low < new.y) & (new.y < high)) > 0.85


def test_noise_of_a_millionth_in_float32():
    rng = np.random.default_rng(0)
    x = np.float32(rng.uniform(-2, 2, 100))
    y = np.float32(rng.normal(np.sin(x), 1e-6))
    u = hetgp.fit(x, y, 0 * y).predict(x, 0 * y)
    assert np.all((u.aleatoric > 0) & (u.epistemic > 0) & (u.variance < 1e-3))
    np.testing.assert_allclose(u.prediction, y, atol=0.02)
