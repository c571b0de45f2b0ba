import collections

import numpy as np

from uq_jax import results


def test_a_frame_has_a_line_for_each_position_that_is_kept():
    columns = {"score": np.arange(6).reshape(2, 3, 1), "of_row": np.array([7, 8])}
    kept = np.array([[True, True, False], [True, False, True]])
    frame = results.frame(collections.UserList(range(2)), columns, kept)
    assert frame.index.names == ["row", "axis 1"]
    assert frame.index.tolist() == [(0, 0), (0, 1), (1, 0), (1, 2)]
    assert frame.to_dict("list") == {"score": [0, 1, 3, 5], "of_row": [7, 7, 8, 8]}
