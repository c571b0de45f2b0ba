"""`hetgp-jax demo`."""

import pytest

from hetgp_jax import cli


def test_the_demo_prints_two_tables_and_draws_two_figures(tmp_path, capsys):
    cli.main(["demo", "--out", str(tmp_path / "figures")])
    assert capsys.readouterr().out.count("constant variance") == 2
    assert [path.read_bytes()[:4] for path in (tmp_path / "figures").iterdir()] == [b"\x89PNG"] * 2


def test_the_command_names_an_out_folder_that_it_cannot_make(tmp_path, capsys):
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit):
        cli.main(["demo", "--out", str(tmp_path / "file")])
    assert "cannot make the folder" in capsys.readouterr().err
