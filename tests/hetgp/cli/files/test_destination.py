"""No output harms an input or an older file."""

import os
import sys
import threading

import pytest
from sales_table import CLEAN

from hetgp_jax.cli.files import delimited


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

    monkeypatch.setattr(delimited, "write", half)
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
