"""64-bit rows give the model's own output, or are refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from model_zoo import matrices

from cupid_jax.splitting import precision, split

A, C = matrices((1, 8), (8, 3))
SECONDS = 1.7e9 + np.random.default_rng(0).uniform(0, 1000, (300, 1))
MILLISECONDS = (1000 * SECONDS).astype(np.int64)


def net(x):
    return jnp.tanh(x @ A) @ C


def by_hour(t):
    return net(t // 3_600_000 % 24 / 24)


def since_start(t):
    return net((t - 1.7e9) / 1000)


def rejoined(parts, x):
    return parts.head(parts.backbone(x))


def test_whole_numbers_past_32_bits_are_refused_at_the_split_and_later():
    with pytest.raises(ValueError, match=rf"x has {MILLISECONDS[0, 0]} in row 0.*wrap"):
        split(by_hour, MILLISECONDS)
    early = np.array([[0], [7_200_000], [2_000_000_001]])
    parts = split(by_hour, early)
    np.testing.assert_allclose(rejoined(parts, early), by_hour(early), atol=1e-5)
    with pytest.raises(ValueError, match="in row 3"):
        parts.backbone(np.r_[early, MILLISECONDS])


@pytest.mark.parametrize(
    ("model", "harmless", "delicate"),
    [
        (since_start, np.array([[1.7e9], [1.7e9 + 512]]), SECONDS),
        (since_start, np.array([[1_700_000_000], [1_700_000_512]]), SECONDS.astype(np.int32)),
        (lambda x: net((x - 1) * 1e9), np.ones((2, 1)), 1 + (SECONDS - 1.7e9) / 1e12),
        (lambda i: net(i * 1_000_003 % 97 / 97), np.c_[[0, 1]], np.c_[50_000:50_300]),
    ],
    ids=["float64", "int32", "small", "overflow"],
)
def test_what_numpy_would_do_in_64_bits_is_refused_at_the_split_and_later(
    model, harmless, delicate
):
    with pytest.raises(ValueError, match="more than 32 bits for row 0 of x"):
        split(model, delicate)
    parts = split(model, harmless)
    with pytest.raises(ValueError, match="more than 32 bits for row 2 of x"):
        parts.backbone(np.concatenate([harmless, delicate]).astype(delicate.dtype))


def test_one_stamp_that_rounding_moves_into_another_hour_is_found():
    hours = 1_700_002_800 + 3600.0 * np.arange(300)[:, None]
    stamps = hours + 1800.5
    parts = split(lambda t: net(t // 3600 % 24 / 24), stamps)
    parts.backbone(stamps)
    stamps[201] = hours[201] - 0.5
    assert np.float32(stamps[201]) >= hours[201]
    with pytest.raises(ValueError, match="row 201"):
        parts.backbone(stamps)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (jax.jit(since_start), SECONDS),
        (lambda x: since_start(jnp.asarray(x)), SECONDS),
        (lambda i: net(i % 1000 / 1000), SECONDS.astype(np.int64)),
    ],
    ids=["jitted", "converted", "exact"],
)
def test_large_values_pass_where_the_halves_agree_with_the_model(model, x):
    np.testing.assert_allclose(rejoined(split(model, x), x), model(x), atol=1e-5)


def test_with_x64_the_halves_give_the_models_own_output():
    with jax.enable_x64():
        for model, x in ((by_hour, MILLISECONDS), (since_start, SECONDS)):
            np.testing.assert_allclose(rejoined(split(model, x), x), model(x), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda x: net((x - 3e5) / 1e5), np.random.default_rng(0).normal(3e5, 1e5, (300, 1))),
        (lambda ids: C[ids[:, 0] % 8] @ C.T, np.c_[:300]),
    ],
    ids=["prices", "ids"],
)
def test_ordinary_64_bit_rows_never_call_the_model_itself(model, x, monkeypatch):
    monkeypatch.setattr(precision.Guard, "_own_output", lambda *_: pytest.fail("It was called."))
    np.testing.assert_allclose(rejoined(split(model, x), x), model(x), atol=1e-4)
