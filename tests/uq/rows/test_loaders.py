import numpy as np
import pytest

from uq_jax import checks
from uq_jax.rows import batches, digests
from uq_jax.rows.loaders import Form, Reader

FORM = Form(("x", "y"), ("mask",))
X, Y = np.arange(24.0).reshape(12, 2), np.arange(12) % 3


def check(batch, offset):
    return checks.numeric("x", batch[0], offset=offset), np.asarray(batch[1])


def reader(*arguments):
    return Reader("x", FORM.filled(arguments), FORM, check)


def test_the_digest_ignores_order_and_batching_but_not_which_label_a_row_has():
    whole, order = reader(X, Y).digest, np.random.default_rng(0).permutation(12)
    assert reader([(X[rows], Y[rows]) for rows in np.split(order, [5, 5])]).digest == whole
    assert reader(X, Y[order]).digest != whole
    assert reader(X[:, ::-1], Y).digest != whole


def test_rows_that_differ_only_in_signs_have_other_hashes():
    signs = 1.0 - 2 * ((np.arange(4096)[:, None] >> np.arange(12)) & 1)
    assert len(set(digests.of_each_row(signs))) == 4096


def test_a_loader_that_augments_is_noticed_at_its_second_pass():
    class Noisy:
        rng = np.random.default_rng(0)

        def __iter__(self):
            yield X + self.rng.normal(size=X.shape), Y

    for loader, varies in ((Noisy(), True), ([(X, Y)], False)):
        rows = reader(loader)
        list(rows), list(rows)
        assert rows.varies == varies


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X,), "y is missing"),
        (([(X, Y)], None, Y), "each mask in its batch"),
        ((iter([(X, Y)]),), "only once"),
        (([X, X],), r"must yield batches \(x, y\) or \(x, y, mask\), but item 0"),
        (([(X[:0], Y[:0])],), "no rows"),
        (([(X, Y), (X * np.nan, Y)],), "In batch 1: x has NaN in row 12.* starts at row 12"),
    ],
)
def test_what_cannot_be_read_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        list(reader(*arguments))


def test_two_batches_are_told_from_two_arrays():
    assert FORM.arguments("validation", ([1, 2], [0, 1])) == ([1, 2], [0, 1], None)
    two = [[X, Y], [X, Y]]
    assert FORM.arguments("validation", two)[0] is two


def test_chunks_survive_a_loader_that_refills_its_buffer():
    def refilled(buffer):
        for start in range(0, 12, 3):
            buffer[:] = X[start : start + 3]
            yield buffer

    chunks = list(batches.rechunked(refilled(np.empty((3, 2))), 5))
    assert [len(chunk) for chunk in chunks] == [5, 5, 2]
    np.testing.assert_array_equal(np.concatenate(chunks), X)
