"""`fitted.monitor`, for each kind of task, live and served."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import problems
import pytest

import cupid_jax as cupid

COLUMNS = ["age", "dose", "weight"]
MODEL, _ = problems.linear(3)
QUICK = {"max_steps": 100, "progress": False}


def table(rows, seed, noise=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3)).astype(np.float32)
    y = np.argmax(4 * np.asarray(MODEL(x)) + noise * rng.gumbel(size=(rows, 3)), axis=1)
    return pd.DataFrame(x, columns=COLUMNS), y


@functools.cache
def table_fit():
    x, y = table(400, 0)
    parts = cupid.split(lambda x: 4 * MODEL(x), x[:2].to_numpy())
    return cupid.fit(parts, x, y, task="classification", **QUICK).calibrate(*table(600, 1))


def assert_same(one, other):
    for pair in zip(jax.tree.leaves(one._state), jax.tree.leaves(other._state), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4)


def test_a_clean_stream_is_quiet_and_its_error_rate_is_known_without_labels():
    x, y = table(4000, 2)
    monitor = table_fit().monitor().update(x)
    wrong = np.asarray(MODEL(x.to_numpy())).argmax(axis=1) != y
    assert not monitor.alarm and monitor.rows == 4000
    assert monitor.error == pytest.approx(wrong.mean(), abs=0.04)


def test_the_column_that_moved_is_named():
    x, _ = table(1300, 3)
    x.loc[1000:, "dose"] += 1
    found = table_fit().monitor().update(x).report()
    assert found.moved == ("dose",) and 1000 < found.raised < 1100
    assert abs(found.began - 1000) < 30


def test_a_change_in_the_labels_alone_is_seen_only_once_they_come():
    x, y = table(600, 4, noise=4)
    monitor = table_fit().monitor().update(x)
    assert not monitor.alarm
    some = pd.Series(y, dtype="Int64").where(np.arange(600) % 2 == 0)
    found = monitor.update(x, some, late=True).report()
    assert (found.rows, found.labels, found.raised) == (600, 300, 599)
    assert [change.signal for change in found.changes if change.found] == ["wrong answers"]
    wrong = np.asarray(MODEL(x.to_numpy())).argmax(axis=1) != y
    assert found.observed_error == pytest.approx(wrong[::2].mean())


def test_rows_one_at_a_time_a_loaded_fit_and_an_export_all_agree(tmp_path):
    fitted, (x, y) = table_fit(), table(60, 5)
    fitted.save(tmp_path / "fit")
    fitted.export(tmp_path / "export")
    monitor = cupid.load(tmp_path / "fit", fitted.parts).monitor()
    for row in range(10):
        monitor = monitor.update(x[row : row + 1], y[row : row + 1])
    monitor.save(tmp_path / "state.json")
    served = cupid.load_exported(tmp_path / "export").monitor(resume=tmp_path / "state.json")
    assert_same(served.update(x[10:], y=y[10:]), fitted.monitor().update(x, y))


def test_rows_of_a_few_distinct_values_raise_no_alarm_in_batches_of_another_size():
    (x, y), (stream, _) = table(300, 6), table(2100, 7)
    monitor = table_fit().calibrate(np.sign(x), y).monitor()
    for start in range(0, len(stream), 7):
        monitor = monitor.update(np.sign(stream[start : start + 7]).astype(float))
    assert not monitor.alarm


def test_images_that_darken_are_caught_and_their_brightness_is_named():
    x, _ = problems.digits()[2]
    monitor = problems.digit_fit().monitor().update(x[:500])
    assert not monitor.alarm
    found = monitor.update(0.7 * x[500:600]).report()
    assert 500 < found.raised < 530 and "brightness" in found.moved


def test_regression_expects_the_squared_error_and_tests_the_coverage():
    fitted, (x, y, _) = problems.curve_fit(), problems.curve(1500, 20)
    squared = (y - fitted.predict(x).prediction) ** 2
    monitor = fitted.monitor().update(x, y)
    assert not monitor.alarm and monitor.error == pytest.approx(squared.mean(), rel=0.2)
    assert monitor.report().coverage == pytest.approx(0.9, abs=0.04)

    x, y, deviation = problems.curve(400, 21)
    quiet = monitor.update(x[x[:, 0] > 0])
    assert quiet.alarm and quiet.error < monitor.error / 3
    noisier = monitor.update(x, y + np.random.default_rng(0).normal(0, deviation)).report()
    assert "misses of the interval" in [each.signal for each in noisier.changes if each.found]
    assert noisier.coverage < 0.82
    biased = monitor.update(x, y + 0.7 * deviation).report()
    assert biased.changes[0].signal == "targets above the prediction" and biased.moved == ()


def test_many_labels():
    rng, (x, _) = np.random.default_rng(0), table(1000, 8)
    x = x.to_numpy()
    y = np.asarray(3 * MODEL(x) + rng.logistic(size=x.shape) > 0)
    parts = cupid.split(lambda x: 3 * MODEL(x), x[:2])
    fitted = cupid.fit(parts, x[:200], y[:200], task="multilabel", **QUICK)
    monitor = fitted.calibrate(x[200:500], y[200:500]).monitor().update(x[500:], y[500:])
    wrong = np.asarray(MODEL(x[500:]) > 0) != y[500:]
    assert not monitor.alarm and monitor.report().observed_error == pytest.approx(wrong.mean())
    assert monitor.error == pytest.approx(wrong.mean(), abs=0.04)
    assert "column 2" in monitor.update(x[:200] * [1, 1, 0]).report().moved


def test_padding_and_empty_rows_count_for_nothing():
    rng = np.random.default_rng(0)
    embedding, head = (jnp.asarray(rng.normal(size=shape)) for shape in ((20, 8), (8, 4)))
    model = lambda ids: cupid.tag(jnp.tanh(embedding[ids]), "tokens") @ head
    ids = rng.integers(20, size=(300, 6))
    y = np.argmax(model(ids) + rng.gumbel(size=(300, 6, 4)), axis=-1)
    mask = np.arange(6) < rng.integers(7, size=(300, 1))
    parts = cupid.split(model, ids[:2], "tokens")
    fitted = cupid.fit(parts, ids[:100], y[:100], mask=mask[:100], task="classification", **QUICK)
    start = fitted.calibrate(ids[100:200], y[100:200], mask=mask[100:200]).monitor()
    ids, y, mask = ids[200:], y[200:], mask[200:]
    monitor = start.update(ids, y, mask=mask)
    assert monitor.rows == mask.any(axis=1).sum() < 100 and not monitor.alarm
    assert_same(start.update(np.where(mask, ids, 0), np.where(mask, y, -100), mask=mask), monitor)


def test_what_cannot_be_watched_is_refused():
    fitted, (x, y) = table_fit(), table(19, 9)
    with pytest.raises(ValueError, match=r"First call `fitted = fitted\.calibrate"):
        dataclasses.replace(fitted, _calibration=None).monitor()
    with pytest.raises(ValueError, match="at least 20 rows"):
        fitted.calibrate(x, y).monitor()
    with pytest.raises(TypeError, match="Pass y too"):
        fitted.monitor().update(x, late=True)
    with pytest.raises(ValueError, match="numbers of rows differ"):
        fitted.monitor().update(x, y[:5])
    with pytest.raises(ValueError, match="y in row 0 has the label"):
        fitted.monitor().update(x, y + 3)
    with pytest.raises(ValueError, match="same columns in the same order"):
        fitted.monitor().update(x[COLUMNS[::-1]])
