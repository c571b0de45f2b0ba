"""Parquet in and out."""

import numpy as np
import pandas as pd
from sales_table import CLEAN, RESULTS, SMALL, as_table


def test_parquet_gives_the_same_result_and_keeps_its_types(
    tmp_path, file, training_rows, predict, clean_results
):
    typed = SMALL.assign(
        sold=pd.to_datetime(SMALL["sold"]),
        region=SMALL["region"].mask(SMALL["region"] == "").astype("category"),
        **SMALL[["area", "price", "guess"]].apply(pd.to_numeric),
        tags=[[row] for row in range(40)],
    )
    table, out = tmp_path / "in.parquet", tmp_path / "out.PARQUET"
    typed.set_index("ref").to_parquet(table)
    np.testing.assert_array_equal(training_rows(table), training_rows(file(CLEAN)))
    assert as_table(predict(table, "--decimal", ",").out)[RESULTS].equals(clean_results)
    predict(table, "--out", out)
    written = pd.read_parquet(out)
    pd.testing.assert_frame_equal(written[list(typed)[:-1]], typed.iloc[:, :-1])
    np.testing.assert_allclose(written[RESULTS], clean_results.astype(float), rtol=1e-12)
