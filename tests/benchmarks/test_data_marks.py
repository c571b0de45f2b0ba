"""A test that reads real data skips only when one of its own files is absent."""

import pytest


@pytest.fixture
def ask(request, tmp_path, monkeypatch):
    """Asks for `data_folder` as a test marked with some files does, where only `here.npz` is."""
    monkeypatch.setenv("CUPID_JAX_DATA", str(tmp_path))
    (tmp_path / "here.npz").touch()

    def ask(*files):
        request.applymarker(pytest.mark.data(*files))
        try:
            return request.getfixturevalue("data_folder")
        except pytest.skip.Exception as skipped:
            return skipped.msg

    return ask


def test_a_test_runs_when_its_own_files_are_there(ask, tmp_path):
    assert ask("here.npz") == tmp_path


def test_a_skip_names_only_the_absent_files(ask, tmp_path):
    assert ask("here.npz", "uci/gone.csv.gz").startswith(f"needs uci/gone.csv.gz in {tmp_path}:")


def test_with_no_folder_a_skip_names_the_variable(ask, monkeypatch):
    monkeypatch.delenv("CUPID_JAX_DATA")
    assert ask("here.npz").startswith("needs here.npz: set CUPID_JAX_DATA")


def test_a_mark_must_name_its_files(ask):
    with pytest.raises(pytest.fail.Exception, match="Name the files"):
        ask()
