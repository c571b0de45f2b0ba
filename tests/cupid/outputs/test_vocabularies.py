"""Language models: the logits of a large vocabulary are never held whole."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import assert_same
from scipy import special
from sklearn.metrics import roc_auc_score

import cupid_jax as cupid
from cupid_jax.answers import measuring
from cupid_jax.rows import activations
from cupid_jax.splitting.parts import head_is_by_token

RNG = np.random.default_rng(0)
WORDS, TOKENS, WIDTH = 8192, 48, 8
EMBEDDING = jnp.asarray(RNG.normal(size=(50, WIDTH)) * RNG.uniform(1, 9, (50, 1)), "f")
PLACES = jnp.asarray(0.1 * RNG.normal(size=(1, TOKENS, WIDTH)), "f")
LAST = jnp.asarray(RNG.normal(size=(WIDTH, WORDS)), "f")
X = RNG.integers(50, size=(120, TOKENS))
MASK = np.arange(TOKENS) < RNG.integers(20, TOKENS + 1, (120, 1))


def model(x):  # It takes no other length.
    return (EMBEDDING[x] + PLACES) @ LAST


@functools.cache
def targets():
    drawn = jax.jit(lambda key, x: jax.random.categorical(key, model(x[None]))[0])
    return np.array([drawn(jax.random.key(i), x) for i, x in enumerate(X)])


@functools.cache
def fitted():
    y, parts = targets(), cupid.split(model, X[:2])
    result = cupid.fit(parts, X[:20], y[:20], mask=MASK[:20], task="classification", max_steps=25)
    return result.calibrate(X[20:80], y[20:80], mask=MASK[20:80])


HEADS = {
    "dense": (True, lambda m, w: m @ w + w[0][None, None]),
    "layer norm": (
        True,
        lambda m, w: nn.LayerNorm(use_bias=False, use_scale=False).apply({}, m) @ w,
    ),
    "tied": (True, lambda m, w: jnp.einsum("ntc,vc->ntv", nn.gelu(m), w.T)),
    "log softmax": (True, lambda m, w: jax.nn.log_softmax(30 * jnp.tanh(nn.relu(m) @ w / 30))),
    "banned words": (True, lambda m, w: jnp.where((w[0] > 1)[None, None], -1e9, m @ w)),
    "running sum": (False, lambda m, w: m.cumsum(axis=1) @ w),
    "centred": (False, lambda m, w: (m - m.mean(axis=1, keepdims=True)) @ w),
    "attention": (False, lambda m, w: jax.nn.softmax(m @ m.mT) @ m @ w),
    "by place": (False, lambda m, w: m @ w + w[None]),
    "across": (False, lambda m, w: m.mT @ w),
}


@pytest.mark.usefixtures("quick_compiler")
@pytest.mark.parametrize("name", HEADS)
def test_a_head_takes_other_lengths_only_if_it_treats_tokens_alone(name):
    # Every axis has one size, so that none can be told by it.
    (by_token, head), (w, *m) = HEADS[name], jnp.asarray(RNG.normal(size=(3, 6, 6)), "f")
    m = jnp.stack(m)
    parts = cupid.split(lambda m: head(m, w), m, "input")
    features = parts.backbone(m)
    assert head_is_by_token(parts, features) == by_token
    some = features.replace(activation=m[:, 2:5])
    if by_token:
        np.testing.assert_allclose(parts.head(some), parts.head(features)[:, 2:5], 1e-4, 1e-4)
    else:
        with pytest.raises(ValueError, match="must have shapes"):
            parts.head(some)


def test_scores_are_those_of_whole_logits():
    x, mask = X[80:82], MASK[80:82]
    u, whole = fitted().predict(x, mask=mask), cupid.apply(fitted().params, fitted().parts, x, mask)
    assert "prediction" not in vars(u) and f"prediction=(2, {TOKENS}, {WORDS})" in repr(u)
    np.testing.assert_allclose(
        u.prediction, special.softmax(np.asarray(model(x)), axis=-1), atol=1e-4
    )
    np.testing.assert_allclose([u.aleatoric, u.epistemic], whole[1:], rtol=2e-3, atol=1e-4)
    traced = jax.jit(cupid.Fitted.apply)(fitted(), x, mask=mask)
    np.testing.assert_allclose(traced.sequence_risk, u.sequence_risk, atol=1e-4)
    np.testing.assert_array_equal(
        jax.tree.map(lambda a: a[1:], u).label_set(), traced.label_set()[1:]
    )


def test_risks_and_sets_are_right():
    (x, y, mask), u = (
        (a[80:] for a in (X, targets(), MASK)),
        fitted().predict(X[80:], mask=MASK[80:]),
    )
    wrong, sure = u.prediction.argmax(axis=-1) != y, u.prediction.max(axis=-1)
    assert abs(u.risk[mask].mean() - wrong[mask].mean()) < 0.03
    assert (
        roc_auc_score(wrong[mask], u.risk[mask]) > roc_auc_score(wrong[mask], -sure[mask]) - 0.005
    )
    assert 0.88 < np.take_along_axis(u.label_set(0.9), y[..., None], -1)[mask].mean() < 0.95
    np.testing.assert_allclose(u.sequence_risk, np.mean(u.risk, axis=1, where=mask), rtol=1e-5)
    assert fitted().report(x, y, mask=mask)["risk", "Brier"] < 0.25


def test_the_words_of_a_calibration_row_are_not_kept_but_errors_are_bounded():
    kept = fitted()._calibration.mistakes.decisions
    assert max(kept.true.max(), kept.choices.predicted.max(), kept.choices.rivals.max()) < 0
    with pytest.raises(ValueError, match="leave max_miss out"):
        fitted().deferral(max_miss={3: 0.5})
    u, mask = fitted().predict(X[80:], mask=MASK[80:]), MASK[80:]
    accepted = fitted().deferral(0.5).accepts(u) & mask
    assert (
        accepted.any() and np.mean(u.prediction.argmax(-1) != targets()[80:], where=accepted) < 0.5
    )
    assert len(u[3:5].to_frame()) == mask[3:5].sum()


def test_no_program_holds_more_than_a_few_tokens_logits(monkeypatch):
    weights = jnp.zeros((WIDTH, 32_000))
    x, y = np.zeros((16, 2048), int), np.zeros((16, 2048), int)
    unchecked = cupid.splitting.verification.Verified(np.full(1, 9), 9, False)
    monkeypatch.setattr(cupid.splitting.verification, "verify", lambda *_: unchecked)
    parts, seen = cupid.split(lambda x: EMBEDDING[x] @ weights, x[:2]), []

    def train(state, parts, feed, schedule, *_):
        assert feed.leading().frozen.output is None
        seen.append(next(feed.minibatches(schedule, schedule.batch_size, 0, None)).y.shape)
        return state.params, None

    monkeypatch.setattr(cupid.training.loop, "train", train)
    result = cupid.fit(parts, x, y, task="classification")
    assert math.prod(seen[0]) <= 65
    encoded = activations.run(result.params.layout, result._pooling, parts, x[:1], None)
    program = measuring.measure.lower(result.params, result._bank, parts, encoded, None).compile()
    assert program.memory_analysis().temp_size_in_bytes < 0.5 * 2048 * 32_000 * 4


@pytest.mark.usefixtures("quick_compiler")
def test_saved_and_served(tmp_path):
    live, x, mask = fitted(), X[80:83], MASK[80:83]
    live.save(tmp_path / "fit")
    live.export(tmp_path / "served")
    expected = live.predict(x, mask=mask)
    for other in cupid.load(tmp_path / "fit", live.parts), cupid.load_exported(tmp_path / "served"):
        u = other.predict(x, mask=mask)
        np.testing.assert_allclose(u.risk, expected.risk, atol=1e-4)
        assert "prediction" not in vars(u)
        assert_same(u, expected, 2e-3)


@pytest.mark.usefixtures("quick_compiler")
def test_a_head_that_mixes_tokens_runs_row_by_row():
    def mixing(x):
        m = cupid.tag(EMBEDDING[x], "early")
        return (m.cumsum(axis=1) / 4 + x[..., None] / 50)[:, :-1] @ LAST[:, :1024]

    x, parts = X[:30, :6], cupid.split(mixing, X[:2, :6], "early")
    u = cupid.fit(parts, x, x[:, 1:], task="classification", max_steps=2).predict(x[:3])
    assert "prediction" not in vars(u)
    np.testing.assert_allclose(u.prediction, jax.nn.softmax(mixing(x[:3])), atol=1e-4)
