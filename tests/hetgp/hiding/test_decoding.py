"""A saved fit gives no row back, to decoders that do get them from a fit whose rows are not hidden.

A row has come back if a guess is within a fifth of the usual distance between neighbouring rows.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.spatial import KDTree

import hetgp_jax as hetgp
from hetgp_jax.gp import sparse
from hetgp_jax.gp.gaussians import inverse_root
from hetgp_jax.hiding import gps
from hetgp_jax.storage import fits
from uq_jax.hardware.compiling import quick_jit


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    return x, rng.normal(x[:, 0] + np.sin(2 * x).sum(1), 0.1), x[:, 0].copy()


def saved(gp, folder):
    gp.save(folder)
    return fits.FORMAT.load(folder)


def unscaled(arrays, scaled):
    weight = arrays["scaling/x/weight"]
    stretched = 3 * np.sinh(scaled[:, : len(weight)].astype(float) / 3)
    return stretched / np.where(weight > 0, weight, np.inf) + arrays["scaling/x/centre"]


def stored_points(arrays):
    both = [arrays[f"params/{name}/inducing"][0] for name in ("mean", "noise")]
    return unscaled(arrays, np.vstack(both))


def come_back(x, guesses):
    """Which distinct rows of `x` do."""
    x = np.unique(x, axis=0)
    usual = np.median(KDTree(x).query(x, 2)[0][:, 1])
    return KDTree(guesses).query(x)[0] < usual / 5


@quick_jit
def rows_of_the_covariance(gp, start):
    """The posterior's precision is the prior's plus a term for each row: this fits such terms."""
    root = inverse_root(sparse.covariances(gp, start).gram)
    whitening = jnp.linalg.cholesky(gp.posterior.covariance).T
    target = jnp.eye(len(root)) - whitening @ whitening.T

    def mismatch(guess):
        rows, log_precision = guess
        features = whitening @ root @ gp.kernel(gp.inducing, rows)
        return jnp.sum(((features * jnp.exp(log_precision)[None]) @ features.T - target) ** 2)

    adam = optax.adam(optax.cosine_decay_schedule(0.1, 1500))

    def step(_, carry):
        guess, state = carry
        updates, state = adam.update(jax.grad(mismatch)(guess), state)
        return optax.apply_updates(guess, updates), state

    guess = start, jnp.zeros(len(start))
    return jax.lax.fori_loop(0, 1500, step, (guess, adam.init(guess)))[0][0]


def decoded_covariance(contents, rows):
    gp = jax.tree.map(lambda leaf: leaf[0], fits.record(contents).params.mean)
    start = np.resize(gp.inducing, (rows, gp.inducing.shape[1]))
    start += np.float32(np.random.default_rng(0).normal(0, 0.1, start.shape) * (start != 0))
    return unscaled(contents.arrays, np.asarray(rows_of_the_covariance(gp, start)))


@pytest.fixture
def not_hidden(monkeypatch):
    def fit(*rows):
        with monkeypatch.context() as patch:
            patch.setattr(gps, "hidden", lambda gp, *_: gp)
            return hetgp.fit(*rows)

    return fit


@pytest.mark.parametrize(
    ("rows", "columns"), [(60, 1), (60, 2), (60, 20), (1000, 1), (1000, 2), (60_000, 2)]
)
def test_no_inducing_point_is_a_row(rows, columns, tmp_path):
    x, y, prediction = table(rows, columns)
    arrays, _ = saved(hetgp.fit(x, y, prediction), tmp_path)
    assert not come_back(x, stored_points(arrays)).any()


@pytest.mark.parametrize("columns", [2, 6])
def test_the_covariance_gives_rows_back_no_more_often_than_chance(columns, not_hidden, tmp_path):
    rows = table(100, columns)
    shares = []
    for fit in (not_hidden, hetgp.fit):
        guesses = decoded_covariance(saved(fit(*rows), tmp_path), 100)
        shares.append(come_back(rows[0], guesses).mean())
    # In few columns any guess is near some row, be it of a table that was never fitted.
    chance = [come_back(table(100, columns, seed)[0], guesses).mean() for seed in range(1, 100)]
    assert shares[1] <= np.quantile(chance, 0.99) < 0.4 < shares[0]


def test_rows_on_a_plane_in_many_columns_do_not_come_back_by_projection(tmp_path):
    flat, y, prediction = table(100, 4)
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 4)))[0].T
    arrays, _ = saved(hetgp.fit(flat @ axes, y, prediction), tmp_path)
    assert come_back(flat, stored_points(arrays) @ axes.T).mean() <= 0.01


@pytest.mark.parametrize("copies", [2, 4])
def test_a_row_that_is_repeated_a_few_times_stays_hidden(copies, tmp_path):
    x, y, prediction = (np.repeat(array, copies, 0) for array in table(30, 3))
    arrays, _ = saved(hetgp.fit(x, y, prediction), tmp_path)
    assert not come_back(x, stored_points(arrays)).any()


def test_of_discrete_rows_only_the_common_ones_are_kept(tmp_path):
    rng = np.random.default_rng(0)
    common = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]])
    rare = np.array([[3, 0], [3, 2], [0, 3]])
    x = np.vstack([np.repeat(common, 16, 0), rare])
    gp = hetgp.fit(x, rng.normal(x[:, 0] ** 2 + 3 * x[:, 1], 0.1), np.zeros(len(x)))
    distance = KDTree(stored_points(saved(gp, tmp_path).arrays)).query(rare)[0]
    assert distance.min() > 0.2
    corrected = gp.predict(common, np.zeros(6)).prediction
    np.testing.assert_allclose(corrected, common[:, 0] ** 2 + 3 * common[:, 1], atol=0.1)


def test_a_lone_outlier_leaves_none_of_its_values(tmp_path):
    x, y, prediction = table(100, 3)
    x[:, 2] = 0
    x[0], y[0], prediction[0] = [40, -25, 73_215], 900, 60
    arrays, _ = saved(hetgp.fit(x, y, prediction), tmp_path)
    ranges = unscaled(arrays, arrays["scaling/seen/0"])
    assert np.abs(np.vstack([stored_points(arrays), ranges])).max() < 10
    assert np.abs(arrays["scaling/checked"]).max() < 10
    assert arrays["scaling/x/weight"][2] == 0 and arrays["scaling/unit"] < 3


def test_no_stored_centre_or_range_is_a_row_s_value(tmp_path):
    x, y, prediction = table(101, 1)
    arrays, _ = saved(hetgp.fit(x, y, prediction), tmp_path)
    ranges = unscaled(arrays, arrays["scaling/seen/0"]).ravel()
    names = "x/centre", "prediction/centre", "offset"
    stored = np.concatenate([ranges, *(arrays[f"scaling/{name}"] for name in names)])
    assert np.abs(stored[:, None] - np.r_[x[:, 0], y - prediction][None]).min() > 1e-5


def test_calibration_keeps_neither_the_order_of_its_rows_nor_a_rare_name(gp, draw, tmp_path):
    rows, strata = draw(100, seed=2), np.array(["north"] * 48 + ["south"] * 48 + ["Ada"] * 4)
    order = np.random.default_rng(0).permutation(100)
    first = saved(gp.calibrate(*rows, strata=strata), tmp_path)
    second = saved(gp.calibrate(*(a[order] for a in rows), strata=strata[order]), tmp_path)
    for name in ("scores/values", "scores/codes"):
        np.testing.assert_allclose(first.arrays[name], second.arrays[name], rtol=1e-5)
    assert "north" in (text := (tmp_path / "manifest.json").read_text()) and "Ada" not in text


def test_hiding_hardly_changes_the_answers(not_hidden, gp, draw, new):
    plain, hidden = (fit.predict(new.x, new.prediction) for fit in (not_hidden(*draw(1000)), gp))
    assert abs(np.mean(plain.log_prob(new.y) - hidden.log_prob(new.y))) < 0.005
    assert np.median(np.abs(plain.prediction - hidden.prediction) / plain.variance**0.5) < 0.02
    assert np.median(hidden.epistemic / plain.epistemic) == pytest.approx(1, abs=0.3)
