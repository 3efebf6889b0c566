"""The benchmarks still run, and the manual's commands name real parts of them."""

import importlib
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
NAMES = sorted(path.stem for path in ROOT.glob("benchmarks/[a-z]*.py"))
# A command that gives only ARGS takes its NAME from the one before.
COMMAND = re.compile(r'NAME=(\w+)|ARGS=(?:"([^"]+)"|(\w+))')


@pytest.fixture
def load(monkeypatch):
    """Import a benchmark as its script would find it."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


@pytest.fixture
def tiny_data(rare, tmp_path, monkeypatch):
    """One numeric set, and the same rows as tables with and without a time."""
    X, y = rare[0][:300], rare[1][:300]
    for folder in "binary", "tables":
        (tmp_path / folder).mkdir()
    np.savez(tmp_path / "binary/tiny.npz", X=X, y=y)
    frame = pd.DataFrame(X).add_prefix("x").assign(day=range(len(y)), target=y)
    index = {}
    for name, time in ("ordered", "day"), ("unordered", None):
        frame.to_parquet(tmp_path / f"tables/{name}.parquet")
        index[name] = {"categories": [], "dates": [], "text": [], "time": time}
    (tmp_path / "tables/tables.json").write_text(json.dumps(index))
    monkeypatch.setenv("SKIMBAL_DATA", str(tmp_path))


@pytest.fixture
def run(load, tiny_data, capsys):
    """Run a benchmark's command line, and return the cells of each printed row."""

    def run(name, arguments):
        load("_common").run("", load(name).PARTS, arguments.split())
        lines = capsys.readouterr().out.splitlines()
        return [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]

    return run


def test_the_manual_quotes_every_part_and_no_other(load):
    quoted = set()
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        name = None
        for new_name, several, one in COMMAND.findall(page.read_text("utf-8")):
            name = new_name or name
            assert name in NAMES
            parts = (several or one).partition("--")[0].split()
            quoted |= {(name, part) for part in parts}
    assert quoted == {(n, part.__name__) for n in NAMES for part in load(n).PARTS}


def test_every_ablation_patch_finds_its_target(load):
    ablation = load("ablation")
    for mechanism in ablation.PATCHES:
        ablation.without(mechanism, lambda: None)()


def test_tables_are_cut_down_and_split_by_time_or_at_random(
    load, tiny_data, monkeypatch
):
    data = load("_data")
    monkeypatch.setattr(data, "MAX_TABLE_ROWS", 200)
    ordered, unordered = map(data.table_split, data.table_names())
    assert list(ordered.X["day"]) == list(range(100, 240))
    assert list(ordered.X_test["day"]) == list(range(240, 300))
    assert (len(unordered.y), len(unordered.y_test)) == (140, 60)
    assert unordered.X["day"].min() < 100
    assert unordered.y.mean() == pytest.approx(unordered.y_test.mean(), abs=0.02)


def test_quality_prints_each_table_and_their_mean(run):
    header, first, second, _, mean = run("quality", "raw_tables --no-peers --seeds 1")
    assert [first[1], second[1]] == ["ordered", "unordered"]
    assert header[2] == "Average precision"
    expected = (float(first[2]) + float(second[2])) / 2
    assert float(mean[1]) == pytest.approx(expected, abs=1e-3)


def test_an_ablation_changes_the_result(run):
    _, row = run("ablation", "bins --seeds 1")
    kept, removed, difference = map(float, re.findall(r"-?[\d.]+", row[1]))
    assert kept != removed
    assert difference == pytest.approx(kept - removed, abs=2e-4)


def test_the_exact_shapley_values_add_up_to_the_explanation(load, tiny_data):
    network, rows, shapley = load("ablation")._shapley_case.__wrapped__("tiny", 0)
    totals = network.explain(rows)["values"].sum(axis=1)
    np.testing.assert_allclose(shapley.sum(axis=1), totals, atol=1e-3)


def test_one_fit_judges_three_rules(load, tiny_data):
    split = load("_data").table_split("unordered")
    rows = pd.DataFrame(load("thresholds").three_rules(split, 0)).set_index("Rule")
    assert list(rows.index) == ["Untuned", "One fit", "cv=5"]
    assert (rows["min_recall=0.9"] >= rows["min_recall=0.8"]).iloc[1:].all()


def test_an_unknown_part_is_refused(run, capsys):
    with pytest.raises(SystemExit):
        run("quality", "nonsense")
    assert "choose from binary" in capsys.readouterr().err
