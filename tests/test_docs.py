"""Every Python block of the manual runs, in the order of its page."""

import re
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.filterwarnings("ignore:__array__ implementation")
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    program = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    exec(compile(program, page.name, "exec"), {"__name__": "__main__"})
    plt.close("all")


def test_the_demo_finds_the_eights(run_python):
    demo = ROOT / "docs/examples/demo.py"
    printed = run_python(f"""
        import runpy
        from sklearn.datasets import load_digits
        X, digit = load_digits(return_X_y=True)
        runpy.run_path({str(demo)!r})["search"](X[:, ::4], digit == 8)
    """)
    assert float(re.search(r"precision: +(\S+)", printed)[1]) > 0.5
    assert "Confusion matrix" in printed


def test_the_readmes_example_imports_only_what_an_install_brings():
    required = {re.match(r"[\w-]+", line)[0] for line in PROJECT["dependencies"]}
    program = "\n".join(BLOCK.findall(PAGES[0].read_text("utf-8")))
    modules = set(re.findall(r"^(?:from|import) (\w+)", program, re.MULTILINE))
    providers = packages_distributions()
    assert {providers[name][0] for name in modules - {"skimbal"}} <= required
