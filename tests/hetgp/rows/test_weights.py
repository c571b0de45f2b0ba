"""Weights, groups, and outputs that are empty in some rows."""

import chex
import numpy as np
import pytest

import hetgp_jax as hetgp


def test_a_row_of_weight_zero_does_not_count_and_the_unit_does_not_matter(small_gp, draw):
    others = draw(50, seed=5)
    x, y, prediction = map(np.concatenate, zip(draw(100), others, strict=True))
    y[100:] += 1000
    weights = np.r_[np.full(100, 1e6), np.zeros(50)]
    chex.assert_trees_all_equal(hetgp.fit(x, y, prediction, weights=weights), small_gp)
    loader = [
        (x[part], y[part], prediction[part], weights[part]) for part in np.split(np.arange(150), 3)
    ]
    chex.assert_trees_all_equal(hetgp.fit(loader), small_gp)


@pytest.mark.parametrize("rows", [1000, 3000])
def test_weights_decide_the_mean(rows):
    rng = np.random.default_rng(0)
    x, heavy = rng.normal(size=(rows, 2)), rng.random(rows) < 0.5
    gp = hetgp.fit(x, rng.normal(heavy * 1.0, 0.5), np.zeros(rows), weights=np.where(heavy, 9, 1))
    assert gp.predict(x, np.zeros(rows)).prediction.mean() == pytest.approx(0.9, abs=0.06)


def test_groups_keep_the_fit_from_memorising_patients():
    def patients(count, seed):
        rng = np.random.default_rng(seed)
        patient = np.repeat(np.arange(count), 20)
        x = rng.normal(size=(count, 4))[patient] + rng.normal(0, 0.05, (len(patient), 4))
        return x, rng.normal(rng.normal(size=count)[patient], 0.2), 0 * patient, patient

    *rows, patient = patients(50, 0)
    x, y, prediction, _ = patients(400, 1)
    grouped, plain = (hetgp.fit(*rows, groups=g).predict(x, prediction) for g in (patient, None))
    low, high = grouped.interval(0.9)
    assert np.mean((low <= y) & (y <= high)) > 0.85
    assert np.median(grouped.aleatoric) > 0.5 > np.median(plain.aleatoric)


def test_groups_that_mean_nothing_change_next_to_nothing(gp, draw, new):
    grouped = hetgp.fit(*draw(1000), groups=np.arange(1000) % 50)
    plain, u = (fit.predict(new.x, new.prediction) for fit in (gp, grouped))
    assert abs(np.mean(plain.log_prob(new.y) - u.log_prob(new.y))) < 0.01


def test_an_output_that_is_often_empty_is_fitted_on_the_other_rows(gp, draw, new):
    x, y, prediction = draw(1000)
    pair = lambda values: np.column_stack([values, values])
    both = pair(y)
    both[200:, 1] = np.nan
    u = hetgp.fit(x, both, pair(prediction)).predict(new.x, pair(new.prediction))
    alone = gp, hetgp.fit(x[:200], y[:200], prediction[:200])
    expected = [fit.predict(new.x, new.prediction).log_prob(new.y).mean() for fit in alone]
    np.testing.assert_allclose(u.log_prob(pair(new.y)).mean(0), expected, atol=0.03)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": np.r_[1, -2, np.ones(18)]}, "weights has -2 in row 1"),
        ({"weights": np.r_[np.nan, np.ones(19)]}, "weights has NaN in row 0"),
        ({"weights": np.zeros(20)}, "All weights are zero"),
        ({"weights": np.ones(19)}, r"weights has shape \(19,\)"),
        ({"groups": [None] * 20}, "groups has no value in row 0"),
        ({"y": np.where(np.arange(40) // 2 == 5, np.nan, 1).reshape(20, 2)}, "y has NaN in row 5"),
        ({"y": np.tile([0.5, np.nan], (20, 1))}, "Output 1 of y has 0 targets"),
    ],
)
def test_what_is_refused(change, message):
    rows = {"x": np.arange(20), "y": np.ones((20, 2)), "prediction": np.zeros((20, 2))}
    with pytest.raises(ValueError, match=message):
        hetgp.fit(**rows | change)
