import json

import numpy as np
import pytest

from benchmarks import catalogue, docs, runner
from benchmarks.__main__ import main


def test_a_stopped_run_resumes_and_a_finished_one_starts_again(tmp_path):
    calls, stops = [], [KeyboardInterrupt]

    def measure(seed):
        calls.append(seed)
        if seed == 1 and stops:
            raise stops.pop()
        return {"square": np.float32(seed**2), "undefined": np.nan}

    def part(run):
        return {seed: run.step(str(seed), lambda seed=seed: measure(seed)) for seed in run.seeds}

    def execute(**options):
        experiment = runner.Experiment("", {"a": part, "b": lambda run: {"n": len(calls)}}, list)
        folders = dict.fromkeys(("data", "cache", "out"), tmp_path)
        return runner.execute("toy", experiment, **folders, **options)

    with pytest.raises(KeyboardInterrupt):
        execute()
    stored = execute()
    assert calls == [0, 1, 1, 2]
    assert stored == json.loads((tmp_path / "toy.json").read_text())
    assert stored["figures"]["a"]["2"] == {"square": 4, "undefined": None}
    assert stored["seeds"] == [0, 1, 2] and "jax" in stored["versions"] and stored["hardware"]
    assert execute(parts=["a"])["figures"] == stored["figures"]
    assert calls[4:] == [0, 1, 2]


def test_list_names_every_experiment(capsys):
    main(["list"])
    names = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert names == {path.stem for path in runner.RESULTS.glob("*.json")} > {"uci", "trust"}


@pytest.mark.parametrize(("name", "file"), [("covertype", "covertype.npz"), ("uci", "uci")])
def test_missing_data_says_what_to_fetch_and_where(name, file, tmp_path, capsys):
    folders = [word for flag in ("--data", "--out", "--cache") for word in (flag, str(tmp_path))]
    with pytest.raises(SystemExit):
        main(["run", name, "--quick", *folders])
    message = capsys.readouterr().err
    assert str(tmp_path / file) in message and "Fetch" in message


def test_the_results_pages_show_the_stored_runs():
    pages = docs.pages()
    assert {path: (docs.DOCS / path).read_text(encoding="utf-8") for path in pages} == pages


@pytest.mark.parametrize(
    ("name", "path", "value", "claim"),
    [
        ("theory", ("digits", "0", "rank-one gap"), 0.5, "change of the weights"),
        ("covertype", ("errors", "0", "scores", "aleatoric, paper preset"), [0, 1, 0], "aleatoric"),
    ],
)
def test_a_verdict_follows_the_figures(name, path, value, claim):
    figures = json.loads((runner.RESULTS / f"{name}.json").read_bytes())["figures"]
    verdict = lambda: next(c for c in catalogue.declared(name).claims(figures) if claim in c.claim)[
        3
    ]
    assert verdict() == "holds"
    record = figures
    for key in path[:-1]:
        record = record[key]
    record[path[-1]] = value
    assert verdict() == "does not hold"
