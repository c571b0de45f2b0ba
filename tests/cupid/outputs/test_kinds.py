"""Classifiers that give probabilities, one number or many labels, on rows whose truth is known."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import assert_same
from scipy import special
from sklearn.metrics import roc_auc_score

import cupid_jax as cupid
from cupid_jax import outputs
from cupid_jax.outputs.binary import Binary
from cupid_jax.rows.checks import shapes_of

RNG = np.random.default_rng(0)
X = RNG.normal(size=(5000, 4)).astype("f")
FIRST, LAST = RNG.normal(size=(4, 8)).astype("f"), RNG.normal(size=(8, 3)).astype("f")
FIT, HELD, TEST = slice(500), slice(500, 2500), slice(2500, None)


def logits(x):
    return jnp.tanh(x @ FIRST) @ LAST


def sparse(x):
    kept = jax.nn.relu(jax.nn.softmax(logits(x)) - 0.05)
    return kept / kept.sum(axis=1, keepdims=True)


Z = np.asarray(logits(X))
CLASSES = np.argmax(Z + RNG.gumbel(size=Z.shape), axis=1)
LABELS = RNG.random(Z.shape) < special.expit(Z)
MODELS = {
    "logits": (logits, CLASSES),
    "probabilities": (lambda x: jax.nn.softmax(logits(x)), CLASSES),
    "zeros": (sparse, CLASSES),
    "logs of zeros": (lambda x: jnp.log(sparse(x)), CLASSES),
    "one logit": (lambda x: logits(x)[:, :1], LABELS[:, 0]),
    "one probability": (lambda x: jax.nn.sigmoid(logits(x)[:, 0]), LABELS[:, 0]),
    "label logits": (logits, LABELS),
    "label probabilities": (lambda x: jax.nn.sigmoid(logits(x)), LABELS),
}


@functools.cache
def fitted(name):
    model, y = MODELS[name]
    task = "multilabel" if y.ndim == 2 else "classification"
    result = cupid.fit(cupid.split(model, X[:2]), X[FIT], y[FIT], task=task, max_steps=50)
    return result.calibrate(X[HELD], y[HELD])


@pytest.mark.usefixtures("quick_compiler")
@pytest.mark.parametrize(
    ("ending", "task", "kind"),
    [
        (jax.nn.log_softmax, "classification", "logits"),
        (lambda z: jax.nn.softmax(z).astype(jnp.bfloat16), "classification", "probabilities"),
        (lambda z: 0.5 + 0.01 * z[:, 0], "classification", "one logit"),
        (lambda z: -30 + z[:, :1], "classification", "one logit"),
        (lambda z: jax.nn.softmax(z)[:, 1], "classification", "one probability"),
        (lambda z: jax.nn.log_sigmoid(z[:, 0]), "classification", "one log probability"),
        (lambda z: 0.5 + 0.01 * z, "multilabel", "label logits"),
        (jax.nn.log_sigmoid, "multilabel", "label log probabilities"),
    ],
)
def test_the_kind_is_told_from_the_model_and_not_from_a_few_values(ending, task, kind):
    parts = cupid.split(lambda x: ending(logits(x)), X[:2])
    assert outputs.of(task, parts) == outputs.KINDS[kind]


@pytest.mark.parametrize(
    ("given", "form"),
    [
        ("logit", lambda z: z),
        ("probability", special.expit),
        ("log probability", special.log_expit),
    ],
)
def test_each_form_of_one_number_reads_alike(given, form):
    z = np.array([-np.inf, -5, 0, 3, np.inf])
    raw = jnp.asarray(form(z))
    np.testing.assert_allclose(np.diff(Binary(given).read(raw))[:, 0], z.clip(-30, 30), atol=1e-4)
    np.testing.assert_allclose(Binary(given).prediction(raw)[:, 1], special.expit(z), atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_risk_and_sets_are_right(name):
    (model, y), u = MODELS[name], fitted(name).predict(X[TEST])
    own, y = np.asarray(model(X[TEST])), y[TEST]
    if y.ndim == 2:
        own = special.expit(Z[TEST])
        wrong, doubt = (own > 0.5) != y, -np.abs(own - 0.5)
        sets = u.label_set(0.9)
        each_row = (sets & y).sum(axis=1)[y.any(axis=1)] / y.sum(axis=1)[y.any(axis=1)]
        assert 0.88 < min(sets[y].mean(), each_row.mean()) < 0.92
        by_label = (u.label_set(0.9, by_class=True) & y).sum(axis=0) / y.sum(axis=0)
        np.testing.assert_allclose(by_label, 0.9, atol=0.035)
        np.testing.assert_allclose(u.sequence_risk, u.risk.mean(axis=1), rtol=1e-6)
    else:
        own = special.softmax(own, axis=1) if name in ("logits", "logs of zeros") else own
        own = special.expit(Z[TEST, :1] * [[-1, 1]]) if name.startswith("one") else own
        wrong, doubt = own.argmax(axis=1) != y, -own.max(axis=1)
        assert 0.88 < u.label_set(0.9)[np.arange(len(y)), y.astype(int)].mean() < 0.93
        assert u.label_set(0.9, by_class=True).shape == own.shape
    np.testing.assert_allclose(u.prediction, own, atol=1e-5)
    assert u.risk.shape == y.shape and abs(u.risk.mean() - wrong.mean()) < 0.02
    aurocs = [roc_auc_score(wrong.ravel(), score.ravel()) for score in (u.risk, doubt)]
    assert aurocs[0] > aurocs[1] - 0.005
    assert fitted(name).report(X[TEST], y)["risk", "AUROC"] == pytest.approx(aurocs[0])
    assert wrong[u.risk <= fitted(name).threshold(0.3)].mean() < 0.3


@pytest.mark.parametrize(
    "twins",
    [
        ("logits", "probabilities"),
        ("zeros", "logs of zeros"),
        ("one logit", "one probability"),
        ("label logits", "label probabilities"),
    ],
)
def test_probabilities_get_the_scores_of_their_logits(twins):
    a, b = (fitted(name).predict(X[TEST]) for name in twins)
    assert_same(a, b, 0.02)  # Rounding can put a row on the other side of a kink in the loss.
    np.testing.assert_allclose(a.risk, b.risk, atol=1e-3)
    assert np.mean(a.label_set(0.9) != b.label_set(0.9)) < 1e-3


def test_exact_zeros_stay_in_the_prediction():
    own = np.asarray(sparse(X[TEST]))
    assert (own == 0).mean() > 0.05 and not fitted("zeros").predict(X[TEST]).prediction[
        own == 0
    ].any()


@pytest.mark.usefixtures("quick_compiler")
@pytest.mark.parametrize("name", ["zeros", "one probability", "label logits"])
def test_saved_served_and_traced(name, tmp_path):
    live, x = fitted(name), X[TEST][:8]
    live.save(tmp_path / "fit")
    live.export(tmp_path / "served")
    others = cupid.load(tmp_path / "fit", live.parts), cupid.load_exported(tmp_path / "served")
    expected = live.predict(x)
    for u in (*(other.predict(x) for other in others), jax.jit(cupid.Fitted.apply)(live, x)):
        assert_same(u, expected, 1e-3)
        np.testing.assert_allclose(u.risk, expected.risk, atol=1e-4)
        np.testing.assert_array_equal(u.label_set(0.9), expected.label_set(0.9))
    assert cupid.theory.decompose(live, x).first_order.shape == expected.epistemic.shape


def test_a_segmentation_holds_each_objects_pixels_and_heeds_its_neighbours():
    rng, grid = np.random.default_rng(0), np.indices((12, 12)) - 5.5
    centres, radii = rng.uniform(-3, 3, (900, 2, 1, 1)), rng.uniform(1, 5, (900, 1, 1))
    y = np.linalg.norm(grid[None] - centres, axis=1) < radii
    # Small objects are faint, and the model sees each pixel alone.
    x = ((y * radii / 2 + 0.6 * rng.normal(size=y.shape))[..., None]).astype("f")
    parts = cupid.split(lambda x: (x @ jnp.array([[4.0]]))[..., 0] - 5, x[:2])
    result = cupid.fit(parts, x[:100], y[:100], task="multilabel", max_steps=25)
    result = result.calibrate(x[100:400], y[100:400])
    u, y = result.predict(x[400:]), y[400:]
    sets, wrong = u.label_set(0.9), (u.prediction > 0.5) != y
    assert 0.88 < np.mean((sets & y).sum(axis=(1, 2)) / y.sum(axis=(1, 2))) < 0.93
    assert abs(u.risk.mean() - wrong.mean()) < 0.02
    own = roc_auc_score(wrong.ravel(), -np.abs(u.prediction - 0.5).ravel())
    assert roc_auc_score(wrong.ravel(), u.risk.ravel()) > own + 0.02
    # These images are plain to the model, which sees nothing in them, and strange to the bank.
    assert result.predict(x[400:] - 30).risk.mean() > 0.3


@pytest.mark.parametrize(
    ("name", "y", "task", "message"),
    [
        ("label probabilities", CLASSES, "classification", "do not add up.*multilabel"),
        ("logits", LABELS, "classification", "not one-hot.*multilabel"),
        ("logits", 2 * LABELS, "multilabel", "y has 2 in row .* 0 or 1"),
        ("logits", CLASSES, "multilabel", r"y has shape \(5000,\)"),
        ("one logit", CLASSES, "classification", "labels from 0 to 1"),
        ("one probability", CLASSES, "multilabel", "task='classification'"),
    ],
)
def test_targets_of_another_kind_are_refused(name, y, task, message):
    with pytest.raises(ValueError, match=message):
        cupid.fit(fitted(name).parts, X, y, task=task)


@pytest.mark.usefixtures("quick_compiler")
def test_the_kind_does_not_depend_on_the_cut():
    parts = cupid.split(lambda x: jax.nn.log_sigmoid(logits(x)[:, 0] - 9), X[:2], "input")
    assert outputs.of("classification", parts) == outputs.KINDS["one log probability"]


@pytest.mark.usefixtures("quick_compiler")
@pytest.mark.parametrize("pooled", [[[1], [1], [0]], [[1, 0], [0, 1], [0, 0]]])
def test_probabilities_summed_by_a_last_product_are_never_taken_for_logits(pooled):
    parts = cupid.split(lambda x: jax.nn.softmax(logits(x)) @ jnp.array(pooled, "f"), X[:2])
    with pytest.raises(ValueError, match=r"jnp\.clip"):
        cupid.fit(parts, X[FIT], LABELS[FIT, 0], task="classification")


@pytest.mark.usefixtures("quick_compiler")
def test_a_probability_that_later_is_none_is_refused():
    parts = cupid.split(lambda x: jax.nn.sigmoid(logits(x)[:, 0]) + (x[:, 0] > 9), X[:2])
    result = cupid.fit(parts, X[FIT], LABELS[FIT, 0], task="classification", max_steps=1)
    with pytest.raises(ValueError, match="for row 1 of x it does not"):
        result.predict(X[:3] + np.array([[0], [99], [0]]))


@pytest.mark.usefixtures("quick_compiler")
def test_labels_are_taken_for_tokens_only_if_the_head_keeps_tokens_apart():
    x, weight = X[:8].reshape(2, 4, 4), jnp.asarray(FIRST[:, :4])
    for head, by_token in ((lambda m: m.mean(1) @ weight, False), (lambda m: m @ weight[0], True)):
        parts = cupid.split(head, x, "input")
        assert shapes_of(parts, outputs.of("multilabel", parts), x).layout.per_position == by_token


def test_true_labels_are_kept_however_many_false_ones_there_are(monkeypatch):
    monkeypatch.setattr(cupid.answers.calibration, "_MAX_POSITIONS", 300)
    rare = LABELS[HELD] & (np.arange(2000) % 40 == 0)[:, None]
    assert (
        len(fitted("label logits").calibrate(X[HELD], rare)._calibration.scores.values)
        == rare.sum()
    )
    with pytest.raises(ValueError, match="No label is true"):
        fitted("label logits").calibrate(X[HELD], 0 * rare)


@pytest.mark.usefixtures("quick_compiler")
def test_a_traced_fit_answers_in_both_branches_of_a_condition():
    def either(fit, x):
        return jax.lax.cond(x[0, 0] > 9, lambda: fit.apply(-x).risk, lambda: fit.apply(x).risk)

    live, x = fitted("zeros"), X[TEST][:8]
    np.testing.assert_allclose(jax.jit(either)(live, x), live.predict(x).risk, atol=1e-4)
