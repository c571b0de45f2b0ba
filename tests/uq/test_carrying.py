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
        lambda held, x: jax.tree.map(lambda leaf: leaf[3:5], jax.jit(result)(held, x)),
        jax.jit(sliced(slice(2))),
        jax.jit(sliced(slice(3, 5))),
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


def test_slicing_under_jit_leaks_no_tracer():
    with jax.checking_leaks():
        np.testing.assert_array_equal(jax.jit(sliced(slice(3, 5)))(HELD, X)[0], [6, 8])


def test_fits_that_are_mapped_over_each_keep_their_own():
    stacked = jax.tree.map(lambda leaf: np.stack([leaf, leaf + 1]), HELD)
    both = jax.jit(jax.vmap(result, (0, None)))(stacked, X)
    assert jax.tree.map(lambda leaf: leaf[1], both)[1].value()["offset"] == 3


def test_a_jitted_function_is_not_given_an_older_value():
    read, other = jax.jit(lambda field: field.value()["offset"]), HELD | {"offset": X[7]}
    assert [read(carried(held)) for held in (HELD, other)] == [2, 7]
