"""`hetgp-jax fit` and `predict`. One real fit serves all: the others stop where training starts."""

import contextlib
import csv
import io
import os
import re
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from matplotlib import image

import hetgp_jax as hetgp
from hetgp_jax import cli
from hetgp_jax.cli import reading, writing

RESULTS = ["corrected", "low", "high", "aleatoric", "epistemic"]
NOISE = {"Köln": 20, "NA": 60, "None": 120, "": 240}
OUTCOMES = ["--target", "price", "--prediction", "guess"]


def sales(rows, seed):
    """Cells of text. The noise follows the region, and the black box is 100 too low."""
    rng = np.random.default_rng(seed)
    region, area = rng.choice(list(NOISE), rows), rng.uniform(500, 2500, rows)
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D")
    price = 2 * area + 100 + rng.normal(0, [NOISE[name] for name in region])
    numbers = {"area": area, "price": price, "guess": 2 * area}
    table = pd.DataFrame(
        {"ref": [f"{row:05d}" for row in range(rows)], "sold": days.strftime("%Y-%m-%d")}
        | {"region": region}
        | {name: [f"{value:.2f}" for value in values] for name, values in numbers.items()}
    )
    table.loc[3::10, "area"] = ""
    return table


SMALL = sales(40, 1)
CLEAN = SMALL.to_csv(index=False, lineterminator="\n")


def saved(table=SMALL, sep=",", **columns):
    return table.assign(**columns).to_csv(index=False, sep=sep, lineterminator="\n")


def with_cell(column, text, row=5):
    return saved(**{column: SMALL[column].mask(SMALL.index == row, text)})


def with_numbers(spell, sep=","):
    columns = SMALL[["area", "price", "guess"]].map(lambda cell: cell and spell(float(cell)))
    return saved(sep=sep, **columns)


def with_dates(pattern):
    return saved(sold=pd.to_datetime(SMALL["sold"]).dt.strftime(pattern))


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def run(*arguments):
    cli.main([str(argument) for argument in arguments])


def as_table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a real model, the plot of its fit, and what the fit printed."""
    home = tmp_path_factory.mktemp("tables")
    sales(1000, 0).to_csv(home / "train.csv", index=False)
    files = "--out", home / "model", "--plot", home / "plot.png", "--missing", "-1"
    with open(home / "printed", "w", encoding="utf-8") as out, contextlib.redirect_stdout(out):
        run("fit", home / "train.csv", *OUTCOMES, *files)
    return home


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def predict(home, capsys):
    def predict(table, *options):
        capsys.readouterr()
        run("predict", home / "model", table, *options)
        return capsys.readouterr()

    return predict


@pytest.fixture
def training_rows(tmp_path, monkeypatch):
    """Runs `fit` up to its first training, and returns the rows that this was given."""

    class Reached(Exception):
        pass

    def stop(*arrays, **_):
        raise Reached(np.column_stack(arrays))

    def fit(table, *options):
        with pytest.raises(Reached) as reached:
            run("fit", table, *OUTCOMES, "--out", tmp_path / "model", *options)
        return reached.value.args[0]

    monkeypatch.setattr(hetgp, "fit", stop)
    return fit


@pytest.fixture
def refusal(capsys):
    def refusal(command, *arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit, match=r"^2$"):
            command(*arguments)
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return refusal


def test_fit_prints_columns_and_held_out_scores_and_draws(home):
    printed = (home / "printed").read_text(encoding="utf-8")
    uses = ("ref +not used: an identifier", "sold +date", "region +text, 4 levels", "10.0% empty")
    assert all(re.search(use, printed) for use in uses)
    assert "200 held-out rows" in printed and "Fitted on 1,000 rows" in printed
    ours, constant = (
        [float(figure) for figure in re.search(f"{method}(.*)", printed)[1].split()[:4]]
        for method in ("HetGP", "constant variance")
    )
    assert 0.9 < ours[2] <= 0.99 and ours[3] < 0.8 * constant[3]
    assert image.imread(home / "plot.png").std() > 0.05


@pytest.mark.parametrize("level", [0.95, 0.8])
def test_intervals_cover_and_follow_the_noise(predict, file, level):
    table = sales(3000, 2)
    out = as_table(predict(file(saved(table)), "--level", level).out)
    assert list(out) == [*table, *RESULTS] and out[list(table)].equals(table)
    price, corrected, low, high, aleatoric, _ = out[["price", *RESULTS]].astype(float).T.to_numpy()
    assert np.mean((low <= price) & (price <= high)) == pytest.approx(level, abs=0.03)
    assert abs(np.mean(price - corrected)) < 20
    for region, noise in NOISE.items():
        assert np.median(aleatoric[out["region"] == region]) ** 0.5 == pytest.approx(noise, rel=0.2)


HEADER, BODY = CLEAN.split("\n", 1)
ALIKE = {
    "byte order mark and CRLF": ["\ufeff" + CLEAN.replace("\n", "\r\n")],
    "CR": [CLEAN.replace("\n", "\r")],
    "semicolons": [saved(sep=";")],
    "tabs in UTF-16": [saved(sep="\t").encode("utf-16"), "--encoding", "utf-16"],
    "cp1252": [CLEAN.encode("cp1252"), "--encoding", "cp1252"],
    "empty rows": [f"\n{HEADER}\n,,,,,\n  \n{BODY},,,,,\n\n"],
    "title": [f'"Sales, 2024" report\ntarget,price\n\n{CLEAN}'],
    "spaces and quotes": [re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", ")],
    "names": [f"{HEADER.upper().replace(',', ' ,')}\n{BODY}"],
    "levels": [CLEAN.replace("Köln", " KO\u0308LN ")],
    "separator at the end": [CLEAN.replace("\n", ",\n")],
    "separator at the end of rows only": [HEADER + "\n" + BODY.replace("\n", ",\n")],
    "reversed columns": [saved(SMALL[SMALL.columns[::-1]])],
    "row labels": [SMALL.to_csv()],
    "words for empty": [saved(area=SMALL["area"].replace("", "#N/A"))],
    "own code with decimals": [saved(area=SMALL["area"].replace("", "-999.00")), "--missing=-999"],
    "own word for empty": [saved(area=SMALL["area"].replace("", "-999")), "--missing", "-999"],
    "exponents": [with_numbers("{:+.8E}".format)],
    "thousands commas": [with_numbers("{:,.2f}".format), "--decimal", "."],
    "thousands spaces": [with_numbers(lambda value: f"{value:,.2f}".replace(",", "\u202f"))],
    "decimal commas": [with_numbers(german, ";"), "--decimal", ","],
    "day first": [with_dates("%d.%m.%Y")],
    "month first": [with_dates("%m/%d/%y %I:%M %p")],
    "month names": [with_dates("%d-%b-%y")],
    "time zones": [with_dates("%Y-%m-%dT02:00:00+02:00")],
}


@pytest.fixture(scope="module")
def clean_results(home):
    (home / "clean.csv").write_bytes(CLEAN.encode())
    run("predict", home / "model", home / "clean.csv", "--out", home / "out.csv")
    return as_table((home / "out.csv").read_text(encoding="utf-8"))[RESULTS]


@pytest.mark.parametrize("form", ALIKE)
def test_a_file_as_people_save_it_gives_the_clean_result(
    form, file, training_rows, predict, clean_results
):
    content, *options = ALIKE[form]
    np.testing.assert_array_equal(
        training_rows(file(content), *options), training_rows(file(CLEAN, "clean.csv"))
    )
    out, err = predict(file(content), *options)
    assert as_table(out)[RESULTS].equals(clean_results) and err == ""


def test_the_order_of_rows_does_not_change_the_fit(file, training_rows):
    np.testing.assert_array_equal(
        training_rows(file(saved(SMALL[::-1]))), training_rows(file(CLEAN))
    )


REFUSED = {
    r"line 7: 'about 5' in column 'area' is not a number.*--missing": with_cell("area", "about 5"),
    "line 7: 'inf' in column 'guess'": with_cell("guess", "inf"),
    "line 7: '2023-02-30' in column 'sold' is not a date": with_cell("sold", "2023-02-30"),
    "line 2: .* Pass --decimal , if": with_numbers(german, ";"),
    r"line 2: .* Pass --decimal \. if": with_numbers("{:,.2f}".format),
    r"--decimal , if .*, or --decimal \. if": with_numbers("{:,.0f}".format),
    "could mark decimals or thousands": with_numbers(lambda value: german(value)[:-3], ";"),
    "'area' is not a number. Write plain numbers": saved(area=SMALL["area"] + " m2"),
    "the day or the month. Pass --dates": with_dates("01/%m/%Y"),
    "not utf-8 text.*--encoding": CLEAN.encode("cp1252"),
    "no column 'guess'.* are 'gues'": CLEAN.replace("guess", "gues"),
    "2 columns called 'area'": CLEAN.replace("ref", "area"),
    "line 42: the header has 6 cells, but this row has 5": CLEAN + "a,2024-01-01,NA,1,2\n",
    "line 42: the header has 6 cells, but this row has 7": CLEAN + "a,2024-01-01,NA,1,5,2,\n",
    "line 3: .*Close each quoted cell": CLEAN.replace("00001", '"00001'),
    "line 42: this looks like a row of totals": CLEAN + "Total,,,,1,2\n",
    "line 42: .* totals": CLEAN + f"Summe,,,,1,{SMALL['guess'].astype(float).sum():.2f}\n",
    "has a header but no rows": HEADER,
    "is empty": "\n,,\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_doubtful_file_gets_one_line_with_the_cause(
    message, file, training_rows, predict, refusal
):
    for command in (training_rows, predict):
        assert re.search(message, refusal(command, file(REFUSED[message])))


def test_the_order_of_day_and_month_is_the_one_given(file, training_rows):
    expected = training_rows(file(with_dates("%Y-%m-01")))
    for pattern, order in {"01/%m/%Y": "day-first", "%m/01/%Y": "month-first"}.items():
        found = training_rows(file(with_dates(pattern)), "--dates", order)
        np.testing.assert_array_equal(found, expected)


def test_columns_can_be_chosen_dropped_and_taken_as_text(file, training_rows, capsys):
    table = file(
        saved(doors=["2", "4", "4", "5more"] * 10, shop_id=[7, 8] * 20, zone=["01", "2"] * 20)
    )
    training_rows(table, "--text", "Doors", "--drop", "sold", "--drop", "ref")
    printed = capsys.readouterr().out
    assert re.search("doors +text, 3 levels\n.*\nshop_id +text, 2 levels\nzone +text", printed)
    assert "sold" not in printed and "ref" not in printed
    # The area, whether it is empty, the target and the prediction.
    assert training_rows(table, "--columns", "area").shape == (32, 4)
    assert training_rows(table, "--columns", "ref").shape == (32, 3)
    assert "prediction alone" in capsys.readouterr().err


def test_rows_that_lack_a_prediction_are_told_of(
    file, training_rows, predict, capsys, clean_results
):
    table = file(with_cell("guess", ""))
    assert len(training_rows(table)) == 39 - 39 // 5
    assert re.search("1 of 40 rows .* left out.* line 7", capsys.readouterr().err)
    out, err = predict(table)
    results = as_table(out)[RESULTS]
    assert results.drop(index=5).equals(clean_results.drop(index=5))
    assert set(results.loc[5]) == {""} and "get empty results" in err


def test_unseen_levels_and_new_empty_cells_are_told_of(file, predict):
    out, err = predict(file(saved(region="Paris", sold="")))
    assert np.isfinite(as_table(out)[RESULTS].astype(float)).all(axis=None)
    assert "'Paris' in column 'region', an empty cell in column 'sold'" in err


def test_text_passes_through_and_formulas_stay_text(file, predict):
    kept = [
        "007",
        "1e5",
        "-1.50",
        "+44 20 7946",
        "-",
        " a ",
        'x "y", z',
        "a\rb",
        "a\nb",
        "科",
        "NA",
    ]
    formulas = ["=1+1", "-2+3", "@SUM(A1)", "\t+cmd|x"]
    notes = (kept + formulas) * 2 + [""] * 10
    table = file(SMALL.assign(**{"=note": notes}).to_csv(index=False, lineterminator="\r\n"))

    def column(text):
        return [row[6] for row in csv.reader(io.StringIO(text, newline=""))]

    out, err = predict(table)
    assert column(out)[:16] == ["'=note", *kept, *("'" + text for text in formulas)]
    assert "9 cells" in err and "--verbatim" in err
    out, err = predict(table, "--verbatim")
    assert column(out) == ["=note", *notes] and err == ""


def test_output_has_commas_and_decimal_points(file, predict):
    assert predict(file(with_numbers(german, ";")), "--decimal", ",") == predict(file(CLEAN))
    table = as_table(CLEAN.replace(".", "")).assign(ref="100.200", share="0,5")
    out = as_table(predict(file(saved(table)), "--decimal", ",").out)
    assert (out["ref"][0], out["share"][0]) == ("100.200", "0.5")


def test_the_model_remembers_the_words_for_empty(file, predict, clean_results):
    table = file(saved(area=SMALL["area"].replace("", "-1")))
    assert as_table(predict(table).out)[RESULTS].equals(clean_results)


def test_a_clash_of_names_needs_a_prefix(file, predict, refusal):
    table = file(saved(low="1"))
    assert re.search("already has the column 'low'.*--prefix", refusal(predict, table))
    assert list(as_table(predict(table, "--prefix", "gp_").out))[6:9] == [
        "low",
        "gp_corrected",
        "gp_low",
    ]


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


def test_no_output_takes_the_place_of_an_input(
    home, tmp_path, file, predict, training_rows, refusal
):
    table = file(CLEAN)
    (tmp_path / "soft.csv").symlink_to(table)
    (tmp_path / "hard.png").hardlink_to(table)
    for name in ("table.csv", "soft.csv", "hard.png"):
        assert "is the input table" in refusal(predict, table, "--out", tmp_path / name)
    assert "model's folder" in refusal(predict, table, "--out", home / "model/manifest.json")
    assert "does not exist" in refusal(predict, table, "--out", tmp_path / "no/out.csv")
    assert "is the input table" in refusal(training_rows, table, "--plot", tmp_path / "hard.png")
    assert "is a file" in refusal(training_rows, table, "--out", table)
    assert "holds other files" in refusal(training_rows, table, "--out", tmp_path)
    assert table.read_bytes() == CLEAN.encode()


def test_a_failed_write_leaves_the_older_file(tmp_path, file, predict, refusal, monkeypatch):
    def half(out, *_):
        out.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(writing, "write_csv", half)
    older = file("older", "out.csv")
    assert "out.csv: No space left" in refusal(predict, file(CLEAN), "--out", older)
    assert older.read_text() == "older" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_pipes_are_written_to_and_may_close_early(tmp_path, file, predict, monkeypatch, capsys):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    predict(file(CLEAN), "--out", pipe)
    reader.join(10)
    assert received == [predict(file(CLEAN)).out.encode()] and pipe.is_fifo()

    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "w") as closed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        with pytest.raises(SystemExit, match="141"):
            predict(file(CLEAN))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_a_table_past_a_limit_is_refused(
    limit, tmp_path, file, training_rows, refusal, monkeypatch
):
    monkeypatch.setattr(reading, limit, 200)
    SMALL.to_parquet(tmp_path / "table.parquet")
    for table in (file(CLEAN), tmp_path / "table.parquet"):
        assert "past the limit" in refusal(training_rows, table)


def test_each_kind_of_saved_fit_says_what_opens_it(home, tmp_path, file, gp, refusal):
    with pytest.raises(ValueError, match="hetgp-jax predict"):
        hetgp.load(home / "model")
    gp.save(tmp_path / "python")
    assert "hetgp_jax.load" in refusal(run, "predict", tmp_path / "python", file(CLEAN))
    assert "no saved fit" in refusal(run, "predict", file(CLEAN), home / "model")
