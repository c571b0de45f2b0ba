"""Input as users bring it: the right result, or an error that says what to do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import (
    assert_same,
    curve,
    curve_fit,
    curve_parts,
    digit_fit,
    digit_model,
    digit_parts,
    digits,
    linear,
)
from sklearn.metrics import roc_auc_score

import cupid_jax as cupid
from cupid_jax.rows import sources


def classify(*data, **options):
    options = {"task": "classification", "max_steps": 25, "progress": False} | options
    return cupid.fit(digit_parts(), *data, **options)


def regress(*data, **options):
    return cupid.fit(curve_parts(), *data, task="regression", max_steps=50, **options)


def with_value(array, row, value):
    array = array.astype(float)
    array[row] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: ((with_value(x, 7, np.nan), y), {}), "x has NaN in row 7"),
        (lambda x, y: ((x, with_value(y, 9, np.inf)), {}), "y has infinity in row 9"),
        (lambda x, y: ((x, with_value(y, 3, 10)), {}), "y in row 3 .* 0 to 9"),
        (lambda x, y: ((x, with_value(y, 3, -1)), {}), "y in row 3"),
        (lambda x, y: ((x, with_value(y, 4, 1.5)), {}), "y in row 4"),
        (lambda x, y: ((x, np.full((400, 10), 0.1)), {}), "row 0 is not one-hot"),
        (lambda x, y: ((x, y.astype(str)), {}), "y must hold real numbers"),
        (lambda x, y: ((x[:0], y[:0]), {}), "x has no rows"),
        (lambda x, y: ((x[:1], y[:1]), {}), "two rows"),
        (lambda x, y: ((x, y[:-1]), {}), r"\(400, 8, 8, 1\).*\(399,\)"),
        (lambda x, y: ((x[:, :7], y), {}), r"7, 8, 1.*8, 8, 1"),
        (lambda x, y: ((x,), {}), "y is missing"),
        (lambda x, y: ((((x, y) for _ in "ab"),), {}), "only once.*list"),
        (lambda x, y: (([(x, y), (with_value(x, 2, np.nan), y)],), {}), "NaN in row 402"),
        (lambda x, y: (([x, x],), {}), "must yield batches"),
        (lambda x, y: (([],), {}), "no batches"),
        (lambda x, y: ((x, y), {"task": "clasification"}), "Did you mean 'classification'"),
        (lambda x, y: ((x, y), {"preset": "Paper"}), "Did you mean 'paper'"),
        (lambda x, y: ((x, y), {"batch_size": 0}), "batch_size"),
        (lambda x, y: ((x, y), {"bank_size": 10**9}), "1,000,000"),
        (lambda x, y: ((x, y), {"groups": np.zeros(400)}), "two groups"),
        (lambda x, y: ((x, y), {"groups": np.zeros(3)}), "groups has shape"),
        (lambda x, y: ((x, y), {"mask": np.ones((400, 3))}), "mask has shape"),
        (lambda x, y: ((x, y), {"mask": np.zeros(400)}), "false everywhere"),
        (lambda x, y: ((x, y), {"validation": (x, y + 10)}), "validation y in row 0"),
        (lambda x, y: ((x, y), {"plugin": cupid.plugins.DensePlugin}), "an instance"),
    ],
)
def test_bad_input_is_refused_before_training(change, message, monkeypatch):
    monkeypatch.delattr(cupid.training.loop, "train")
    data, options = change(*digits()[0])
    with pytest.raises((ValueError, TypeError), match=message):
        classify(*data, **options)


def test_images_that_look_channels_first_get_a_warning(monkeypatch):
    monkeypatch.delattr(cupid.training.loop, "start")
    x = np.ones((8, 3, 5, 5), np.float32)
    parts = cupid.split(lambda x: x.mean(axis=(2, 3)), x, "input")
    with pytest.warns(UserWarning, match="look channels-first"), pytest.raises(AttributeError):
        cupid.fit(parts, x, x[:, :, 0, 0], task="regression")


def test_a_row_on_which_the_model_itself_fails_is_named():
    model, x = linear(1)
    x = with_value(np.abs(x), 17, -1)
    with pytest.raises(ValueError, match="NaN or infinite for row 17"):
        cupid.fit(cupid.split(lambda x: model(jnp.log(x)), x[:2]), x, x[:, 0], task="regression")


def test_an_unsplit_model_is_named():
    with pytest.raises(TypeError, match=r"cupid\.split"):
        cupid.fit(digit_model(), *digits()[0], task="classification")


def test_other_spellings_of_the_same_rows_give_the_same_fit():
    (x, y), test = digits()[0], digits()[2][0][:200]
    expected = classify(x, y).predict(test)
    batches = [(x[i : i + 90], y[i : i + 90]) for i in range(0, 400, 90)]
    for data in ((x, y[:, None]), (x, np.eye(10)[y]), (x.tolist(), y * 1.0), (batches,)):
        assert_same(classify(*data).predict(test), expected)
    assert not np.array_equal(classify(x, y, key=1).predict(test).epistemic, expected.epistemic)
    x, y, _ = curve(300, 0)
    assert_same(regress(x, y[:, 0]).predict(x), regress(x, y).predict(x))


def test_units_of_inputs_and_targets_do_not_matter():
    model, x = linear(1)
    x = np.c_[x, np.ones(200, np.float32)]
    y = np.asarray(model(x[:, :3])) + np.random.default_rng(0).normal(size=(200, 1)) * x[:, :1]

    def result(columns, unit):
        parts = cupid.split(lambda x: unit * model((x / columns)[:, :3]), x[:2] * columns)
        fitted = cupid.fit(parts, x * columns, y * unit, task="regression", max_steps=25)
        u = fitted.predict(x * columns)
        return u.aleatoric / unit**2, u.epistemic.mean() / unit, u.novelty

    small, large = result(np.ones((1, 4)), 1e-6), result(np.array([[5e3, 1e-3, 1, 0.1]]), 1e6)
    for a, b in zip(small, large, strict=True):
        np.testing.assert_allclose(a, b, rtol=0.03, atol=0.03)


@pytest.mark.filterwarnings("ignore:.*as large as `aleatoric`")
@pytest.mark.parametrize("kind", ["five distinct", "no residuals", "eight rows"])
def test_degenerate_rows_give_a_finite_fit(kind):
    x, y, _ = curve(300, 0)
    if kind == "five distinct":
        x, y = x[np.arange(300) % 5], y[np.arange(300) % 5]
    if kind == "no residuals":
        y = curve_fit().predict(x).prediction
    rows = 8 if kind == "eight rows" else 300
    u = regress(x[:rows], y[:rows]).calibrate(x + 1e-3, y).predict(np.r_[x, [[1e30]]])
    assert np.isfinite([u.aleatoric, u.epistemic, *u.interval(0.9)]).all()
    assert np.isfinite(u.novelty).all() and u.novelty.argmax() == 300
    assert (u.aleatoric > 0).all()


def test_groups_are_held_back_whole():
    groups = np.arange(300) // 7
    train, held = sources.hold_back(np.arange(300), groups, 0.15, 99, np.random.default_rng(0))
    assert not set(groups[train]) & set(groups[held])
    assert len(train) + len(held) == 300 and 35 <= len(held) <= 45


def test_rows_beyond_the_cache_are_still_learned_from():
    x, y, _ = curve(3000, 0)
    order = np.argsort(x[:, 0])
    batches = [(x[rows], y[rows]) for rows in np.array_split(order, 7)]
    with pytest.warns(UserWarning, match="backbone will run again.*cache_bytes="):
        fitted = cupid.fit(
            curve_parts(), batches, task="regression", cache_bytes=100_000, max_steps=200
        )
    deviation = np.sqrt(fitted.predict(np.array([[-1.0], [1.5]])).aleatoric[:, 0])
    np.testing.assert_allclose(deviation, [0.7, 0.2], rtol=0.3)


def test_memorised_rows_get_a_warning(recwarn):
    (x, y, _), held = curve(300, 0), curve(300, 1)[:2]
    regress(x, y, validation=held)
    assert not [w for w in recwarn if "memorised" in str(w.message)]
    prediction = curve_fit().predict(x).prediction
    with pytest.warns(UserWarning, match="too small.*held-out"):
        regress(x, prediction + 0.1 * (y - prediction), validation=held)


def test_validation_rows_can_calibrate_but_training_rows_are_refused():
    train, held, (test, _) = digits()
    with pytest.warns(UserWarning, match="memorised"):
        fitted = classify(*train, validation=[(held[0][:300], held[1][:300])] * 2)
    p_values = fitted.calibrate(*held).predict(test).novelty_p_value
    assert 0.02 < np.mean(p_values < 0.05) < 0.08
    with pytest.raises(ValueError, match="all given to `fit`"):
        fitted.calibrate(*train)


def test_slicing_a_result_leaves_its_calibration_whole():
    u = digit_fit().predict(digits()[2][0])
    part = jax.tree.map(lambda leaf: leaf[:20], u)
    np.testing.assert_array_equal(part.novelty_p_value, u.novelty_p_value[:20])
    np.testing.assert_array_equal(part.label_set(0.99), u.label_set(0.99)[:20])


def test_what_needs_calibration_says_so():
    fitted = classify(*digits()[0])
    u = fitted.predict(digits()[2][0])
    for ask in (lambda: u.risk, lambda: u.novelty_p_value, u.label_set, fitted.threshold):
        with pytest.raises(ValueError, match="calibrate"):
            ask()
    with pytest.raises(ValueError, match="task='regression'"):
        digit_fit().predict(digits()[2][0]).interval()


def test_predict_and_intervals_check_their_input():
    with pytest.raises(ValueError, match="NaN in row 1"):
        curve_fit().predict([[0.0], [np.nan]])
    with pytest.raises(ValueError, match=r"\[2\].*\[1\]"):
        curve_fit().predict(np.zeros((4, 2)))
    with pytest.raises(ValueError, match=r"x\['id'\]"):
        curve_fit().predict({"id": np.zeros(4), "x": np.zeros((4, 1))})
    x, y, _ = curve(5, 7)
    u = curve_fit().calibrate(x, y).predict(x)
    for level in (95, -0.5, np.nan):
        with pytest.raises(ValueError, match="between 0 and 1"):
            u.interval(level)
    with pytest.warns(UserWarning, match="at least 9"):
        assert np.isinf(u.interval(0.9)).all()


def test_calibration_rows_with_no_errors_and_a_missing_class():
    (x, y), test = digits()[1], digits()[2][0]
    kept = (digit_fit().predict(x).prediction.argmax(axis=1) == y) & (y != 9)
    u = digit_fit().calibrate(x[kept], y[kept]).predict(test)
    assert ((u.risk > 0) & (u.risk <= 1)).all() and len(np.unique(u.risk)) > 700
    assert u.label_set(0.9).shape == (len(test), 10) and u.label_set(0.9).any(axis=1).all()
    with pytest.warns(UserWarning, match="class 9"):
        assert u.label_set(0.9, by_class=True)[:, 9].all()


def test_an_overconfident_bfloat16_model_is_still_ranked():
    parts = cupid.split(lambda x: (30 * digit_model()(x)).astype(jnp.bfloat16), digits()[0][0][:2])
    fitted = cupid.fit(parts, *digits()[0], task="classification", max_steps=300)
    x, y = digits()[2]
    u = fitted.calibrate(*digits()[1]).predict(x)
    assert np.mean(u.prediction.max(axis=1) == 1) > 0.8
    for score in (u.aleatoric, u.epistemic, u.risk):
        assert roc_auc_score(u.prediction.argmax(axis=1) != y, score) > 0.85
        assert len(np.unique(score)) > 700
    assert u.label_set(0.97).sum(axis=1).mean() < 1.5


def test_batch_sizes_compile_few_programs_and_agree_with_apply(compilations):
    fitted, x = digit_fit(), digits()[2][0]
    whole = fitted.predict(x[:100])
    compilations.clear()
    for rows in range(1, 101):
        np.testing.assert_allclose(fitted.predict(x[:rows]).risk, whole.risk[:rows], rtol=2e-3)
    assert len(compilations) <= 6

    def traced(fitted, x):
        u = fitted.apply(x)
        return u, u.risk, u.novelty_p_value, u.label_set(0.99)

    u, risk, p_value, sets = jax.jit(traced)(fitted, x[:100])
    np.testing.assert_array_equal(sets, whole.label_set(0.99))
    assert_same(u, whole, 2e-3)
    np.testing.assert_allclose([risk, p_value], [whole.risk, whole.novelty_p_value], atol=5e-3)


@pytest.mark.filterwarnings("ignore:The cache has room")
def test_a_shuffling_loader_never_trains_on_the_rows_held_back(monkeypatch):
    (x, y, _), rng, targets = curve(1200, 0), np.random.default_rng(0), {}

    class Shuffling:
        def __iter__(self):
            return ((x[rows], y[rows]) for rows in np.split(rng.permutation(1200), 4))

    def watch(state, parts, feed, schedule, *_):
        targets["held"] = feed.held(100, 9, None)[0].y
        stream = feed.minibatches(schedule, 128, 0, None)
        targets["trained"] = np.concatenate([next(stream).y for _ in range(50)])
        return state.params, None

    monkeypatch.setattr(cupid.training.loop, "train", watch)
    regress(Shuffling(), cache_bytes=60_000)
    assert len(np.unique(targets["trained"])) > 900
    assert not np.isin(targets["held"], targets["trained"]).any()
