"""Both studies run, at a small size, and make the figures that their page shows."""

import re
import runpy
from pathlib import Path

from sklearn.datasets import load_digits

DOCS = Path(__file__).parents[1] / "docs"


def run_study(name, *args, folder):
    runpy.run_path(DOCS / "examples" / f"study_{name}.py")["main"](*args, folder)
    page = (DOCS / "studies.md").read_text(encoding="utf-8")
    shown = set(re.findall(rf"\(images/({name}-.+?)\)", page))
    assert {path.name for path in folder.iterdir()} == shown
    assert all((DOCS / "images" / figure).exists() for figure in shown)


def test_study_of_losses(tmp_path, capsys):
    run_study("losses", 4000, folder=tmp_path)
    printed = capsys.readouterr().out
    for exact in ["0.507576, 33.5008", "0.105361, 1.60944", "1.03004", "17.013"]:
        assert exact in printed
    assert printed.count("p ≥") == 7


def test_study_of_discriminants(tmp_path, capsys):
    run_study("discriminants", *load_digits(return_X_y=True), folder=tmp_path)
    printed = capsys.readouterr().out
    ours, formula, truth = re.findall(r"\| (\(.+\)) \|", printed)
    assert (ours, truth) == (formula, "(-0.641, 0.768)")
    assert "(4, -1) is in the first class" in printed
    assert "| Never five | 0.899 |" in printed
    assert float(re.search(r"Fisher, tuned \| (\S+)", printed)[1]) > 0.98
