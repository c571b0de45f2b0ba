"""`hetgp-jax monitor`."""

import json

import pandas as pd
import pytest
from matplotlib import image
from sales_table import run, sales, saved

import hetgp_jax as hetgp


@pytest.fixture(scope="module")
def model(home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    sales(400, 2).to_csv(folder / "held_out.csv", index=False)
    run("calibrate", home / "model", folder / "held_out.csv", "--out", folder / "model")
    return folder / "model"


@pytest.fixture
def monitor(model, file, tmp_path, capsys):
    """Runs the command on a table, and returns its exit status and its report."""

    def monitor(table, *options):
        capsys.readouterr()
        status, state = 0, tmp_path / "state.json"
        try:
            run("monitor", model, file(saved(table)), "--state", state, "--json", *options)
        except SystemExit as end:
            status = end.code
        return status, json.loads(capsys.readouterr().out)

    return monitor


def unlabelled(rows, seed):
    return sales(rows, seed).drop(columns="price")


def test_days_pass_quietly_until_a_column_changes_and_the_alarm_then_stays(monitor, tmp_path):
    for day in range(3):
        status, found = monitor(unlabelled(200, 10 + day).assign(sold=f"2024-12-0{day + 1}"))
        assert (status, found["alarm"], found["rows"]) == (0, False, 200 * (day + 1))
    status, found = monitor(unlabelled(200, 13).replace("Köln", "Cologne"))
    assert status == 3 and found["moved"] == ["region"] and abs(found["began"] - 600) < 40
    assert "region: share of other text" in [change["signal"] for change in found["changes"]]
    assert monitor(unlabelled(50, 14), "--plot", tmp_path / "stream.png")[0] == 3
    assert image.imread(tmp_path / "stream.png").std() > 0.05


def test_a_table_passed_again_or_grown_counts_each_row_once(monitor, model, tmp_path):
    log = unlabelled(300, 20)
    assert [monitor(log[:end])[1]["rows"] for end in (100, 100, 300, 100)] == [100, 100, 300, 300]
    assert hetgp.load(model).monitor(resume=tmp_path / "state.json").rows == 300


def test_targets_are_used_where_they_are_and_when_they_come_late(monitor):
    table = sales(300, 30)
    assert monitor(table[:100].assign(price=""))[1]["labels"] == 0
    some = table[100:].assign(price=table.price.where(table.index % 2 == 0, ""))
    status, found = monitor(some)
    assert (status, found["rows"], found["labels"]) == (0, 300, 100) and found["coverage"] > 0.8
    dearer = table[:100].assign(price=pd.to_numeric(table.price) + 500)
    for _ in range(2):
        status, found = monitor(dearer, "--late")
        assert (status, found["rows"], found["labels"], found["moved"]) == (3, 300, 200, [])


@pytest.mark.parametrize("options", [(), ("--late",)])
def test_targets_that_fill_in_out_of_order_each_count_once(monitor, options):
    log = sales(200, 35)
    monitor(log.assign(price=""))
    for step in (8, 4, 4, 1):
        found = monitor(log.assign(price=log.price.where(log.index % step == 0, "")), *options)[1]
        assert (found["rows"], found["labels"]) == (200, 200 // step)


def test_a_log_gains_rows_and_the_targets_of_earlier_ones(monitor):
    log = sales(300, 36)
    for end in (100, 200, 300):
        today = log.assign(price=log.price.where(log.index < end - 100, ""))[:end]
        found = monitor(today)[1]
        assert (found["rows"], found["labels"]) == (end, end - 100)
    assert monitor(log[:200])[1]["labels"] == 200


def test_the_plain_report_is_in_words(model, file, tmp_path, capsys):
    run("monitor", model, file(saved(unlabelled(40, 40))), "--state", tmp_path / "state")
    assert "No alarm after 40 rows.\nEstimated mean squared error" in capsys.readouterr().out


def test_mistakes_end_with_status_2_and_leave_files_alone(home, model, file, tmp_path, refusal):
    table, notes = file(saved(unlabelled(40, 50))), file("mine", "notes.txt")
    state = "--state", tmp_path / "state.json"
    assert "hetgp-jax calibrate" in refusal(run, "monitor", home / "model", table, *state)
    assert "not the state of a monitor" in refusal(run, "monitor", model, table, "--state", notes)
    assert "between 0 and 1" in refusal(run, "monitor", model, table, *state, "--false-alarm", 5)
    assert "price" in refusal(run, "monitor", model, table, *state, "--late")
    assert notes.read_text() == "mine" and not state[1].exists()
    run("monitor", model, table, *state, "--false-alarm", 0.01)
    assert "0.01" in refusal(run, "monitor", model, table, *state, "--false-alarm", 0.05)
