import jax
import numpy as np
import pytest

from uq_jax.carrying import carried

HELD = {"scores": np.arange(5, dtype="f"), "offset": np.float32(2)}
X = np.arange(8, dtype="f")


def result(held, x):
    return 2 * x, carried(held)


def sliced(rows):
    return lambda held, x: jax.tree.map(lambda leaf: leaf[rows], result(held, x))


@pytest.mark.parametrize(
    "function",
    [
        sliced(slice(3, 5)),
        lambda held, x: jax.tree.map(lambda leaf: leaf[:5], jax.jit(result)(held, x)),
        jax.jit(sliced(slice(2))),
        jax.jit(sliced(np.array([7, 1]))),
        jax.jit(sliced(0)),
        jax.vmap(result, (None, 0)),
        jax.jit(jax.vmap(result, (None, 0))),
        jax.jit(lambda held, x: jax.lax.map(lambda row: result(held, row), x)),
    ],
)
def test_it_comes_whole_through_slicing_and_mapping(function):
    for held in (HELD, HELD | {"offset": X[7]}):  # JAX's second call takes a path of its own.
        np.testing.assert_equal(function(held, X)[1].value(), held)


def test_a_slice_that_would_lose_it_is_an_error():
    with pytest.raises(ValueError, match="answer first"):
        jax.jit(sliced(slice(3, 5)))(HELD, X)[1].value()


def test_a_jitted_function_is_not_given_an_older_value():
    read, other = jax.jit(lambda field: field.value()["offset"]), HELD | {"offset": X[7]}
    assert [read(carried(held)) for held in (HELD, other)] == [2, 7]
