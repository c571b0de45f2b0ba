import jax
import numpy as np
import pytest

from uq_jax.rows import batches, packing


@pytest.mark.parametrize("rows", [1, 8, 21])
def test_a_packed_result_comes_back_whole_and_writable_from_any_chunks(rows):
    def answer(x):
        return {"a": x[:, 0], "b": (x.argmax(axis=1), None, x), "c": -x[:, 1]}

    x = np.random.default_rng(0).normal(size=(rows, 3)).astype("f")
    found = batches.map_rows(jax.jit(lambda x: packing.packed(answer(x))), x, 8)
    assert len(jax.tree.leaves(found)) == 3
    found = packing.unpacked(found)
    jax.tree.map(np.testing.assert_array_equal, found, answer(x))
    assert found["b"][0].dtype.kind == "i"
    assert all(leaf.flags.writeable for leaf in jax.tree.leaves(found))
