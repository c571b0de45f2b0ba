"""A monitor of plain signals: its batches, its report and its file."""

import json

import jax
import numpy as np
import pytest

from uq_jax.monitoring import Monitor, readings, reference
from uq_jax.monitoring.readings import Readings, Signals
from uq_jax.rows import batches

NAMES = "age", "<b>$5 to $9", "weight"


def rows(count, seed, move=0.0, risk=0.1):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(count, 3)) * [10, 1, 1e-3] + [40, move, 0]
    read = Readings(
        scores=Signals.of({"novelty": rng.normal(size=count)}),
        columns=Signals(columns, NAMES),
        answers=Signals(np.empty((count, 0)), ()),
        expected=rng.uniform(0, 2 * risk, count),
    )
    return read, readings.of_classes(rng.random(count) < risk, np.ones(count, bool))


def reference_of(calibration):
    sample = reference.Sample()
    sample.add(*calibration)
    return sample.reference(np.ones(len(calibration[1].errors), bool), rescale=False)


def started(false_alarm=None, resume=None, seed=0):
    usual = reference_of(rows(300, seed))
    return Monitor._started(None, usual, false_alarm, resume)


def fed(monitor, stream, size=10**9):
    for start in range(0, len(stream[0].expected), size):
        read, known = batches.take(stream, slice(start, start + size))
        monitor = monitor._after(read, known, np.ones(len(known.errors), bool))
    return monitor


def assert_same(one, other):
    for pair in zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-12, strict=True)


@pytest.fixture(scope="module")
def stream():
    return batches.join([rows(4000, 1), rows(300, 2, move=1.5, risk=0.4)])


@pytest.fixture(scope="module")
def alarmed(stream):
    return fed(started(), stream)


def test_the_batches_change_nothing_and_the_size_stays(stream, alarmed):
    one_by_one = fed(started(), batches.take(stream, slice(50)), 1)
    assert_same(fed(one_by_one, batches.take(stream, slice(50, None)), 333), alarmed)
    assert jax.tree.map(np.shape, alarmed._state) == jax.tree.map(np.shape, started()._state)


def test_an_update_leaves_the_old_monitor_as_it_was(stream):
    monitor = started()
    fed(monitor, batches.take(stream, slice(100)))
    assert_same(monitor, started())
    assert not monitor.alarm and monitor.rows == 0 and np.isnan(monitor.error)


def test_the_report_says_when_what_and_how_badly(alarmed):
    found = alarmed.report()
    assert found.alarm and 4000 < found.raised < 4050 and abs(found.began - 4000) < 15
    assert found.moved == (NAMES[1],) and found.changes[0].change == "higher"
    assert found.error == alarmed.error == pytest.approx(0.4, abs=0.04)
    assert found.observed_error == pytest.approx(0.4, abs=0.08)
    assert found.usual_error == pytest.approx(0.1, abs=0.04)
    assert list(found.to_frame().signal[:2]) == [NAMES[1], "wrong answers"]
    assert NAMES[1] in repr(found) and "&lt;b&gt;$5" in found._repr_html_()
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["coverage"] is None


def test_the_error_is_that_of_the_latest_rows(stream):
    monitor = fed(started(), batches.take(stream, slice(4000)))
    assert not monitor.alarm and "No alarm after 4,000 rows" in repr(monitor.report())
    assert monitor.error == pytest.approx(stream[0].expected[4000 - 512 : 4000].mean())


def test_the_alarm_stays_when_the_fault_ends_and_a_long_one_overflows_nothing(alarmed):
    later = fed(fed(alarmed, rows(2000, 3, move=9)), rows(1000, 4))
    assert later.report().raised == alarmed.report().raised
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(later))


def test_the_plot_crosses_its_limit_at_the_alarm(alarmed):
    evidence, error = alarmed.report().plot().axes
    x, y = next(line for line in evidence.lines if line.get_label() == "columns").get_data()
    assert 0 < x[np.argmax(y >= 20)] - alarmed.report().raised <= 16
    assert error.lines[0].get_ydata()[[5, -1]] == pytest.approx([0.1, 0.4], abs=0.07)


def test_a_resumed_monitor_goes_on_as_if_it_had_never_stopped(stream, tmp_path):
    fed(started(0.01), batches.take(stream, slice(4010))).save(tmp_path / "new" / "state.json")
    resumed = started(resume=tmp_path / "new" / "state.json")
    assert resumed.false_alarm == 0.01
    assert_same(fed(resumed, batches.take(stream, slice(4010, None))), fed(started(0.01), stream))


def test_files_that_would_mislead_are_refused(alarmed, tmp_path):
    alarmed.save(file := tmp_path / "state.json")
    with pytest.raises(ValueError, match="another fit or calibration"):
        started(resume=file, seed=1)
    with pytest.raises(ValueError, match=r"started with a false-alarm rate of 0\.05"):
        started(0.2, file)
    with pytest.raises(FileNotFoundError, match="no file"):
        started(resume=tmp_path / "typo.json")
    text = file.read_text()
    for content, cause in [
        (text[:-50], "damaged"),
        (text.replace("4300", "4301"), "damaged"),
        (text.replace('"format_version": 1', '"format_version": 9'), "version 9"),
        ("a,b\n1,2\n", "not the state of a monitor"),
    ]:
        file.write_text(content)
        with pytest.raises(ValueError, match=cause):
            started(resume=file)
    for path in (file, tmp_path):
        with pytest.raises(FileExistsError):
            alarmed.save(path)
    assert file.read_text() == "a,b\n1,2\n" and len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("value", [0, 1, 5, -0.1, np.nan, "5%", [0.05]])
def test_a_false_alarm_rate_must_be_a_chance(value):
    with pytest.raises((TypeError, ValueError), match="false_alarm must"):
        started(value)


def test_a_monitor_that_lost_its_precision_on_a_device_is_refused(stream):
    with pytest.raises(TypeError, match="on a device"):
        fed(jax.device_put(started()), stream)


def test_of_many_calibration_rows_a_uniform_sample_is_kept():
    sample = reference.Sample()
    for seed in range(10):
        sample.add(*rows(9000, seed, risk=0.1 if seed < 5 else 0.3))
    usual = sample.reference(np.arange(90_000) >= 18_000, rescale=False)
    assert usual.scores.counts.sum() == pytest.approx(72_000 / 8, rel=0.05)
    assert usual.error == pytest.approx((3 * 0.1 + 5 * 0.3) / 8, abs=0.015)


def test_no_edge_is_a_cell_and_none_is_near_an_extreme_one():
    values = np.random.default_rng(0).lognormal(size=(40, 200))
    edges = reference.Usual.of(Signals(values, ("",) * 200), in_units=True).edges
    assert np.median(np.abs(edges[:, :, None] - values.T[:, None]).min(axis=2)) > 0.005
    assert np.all(edges.max(axis=1) < np.sort(values, axis=0)[-3] + 0.1)


def test_the_state_does_not_outline_the_latest_row():
    """The last bin that was bet on can be read from the wealth, but is seldom that row's."""
    rng, names = np.random.default_rng(0), ("",) * 500
    calibration, stream = (
        (read._replace(columns=Signals(rng.normal(size=(300, 500)), names)), known)
        for read, known in (rows(300, 0), rows(300, 1))
    )
    usual = reference_of(calibration)
    panel = fed(Monitor._started(None, usual, None, None), stream)._state.columns
    latest = usual.columns.bins(stream[0].columns.values[-1:], np.full((1, 500), 0.5))[0]
    on_one_bin = panel.evidence.wealth[:, -12:]
    guesses = [np.argmax(on_one_bin / np.median(on_one_bin, axis=0), axis=1), *panel.waiting.T]
    assert max(np.mean(guess == latest) for guess in guesses) < 0.4
