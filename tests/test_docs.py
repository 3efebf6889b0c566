"""Every Python block of the manual runs in the order of its page, and links hold."""

import re
import runpy
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from sklearn.datasets import load_digits

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([\w./-]*)(?:#([\w-]+))?\)")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    """Return the anchors that GitHub and Sphinx give to a page's headings."""
    prose = BLOCK.sub("", page.read_text("utf-8"))
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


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


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in LINK.findall(page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.is_file()
        if anchor:
            assert anchor in anchors(target)


def test_every_image_is_shown():
    links = [link for page in PAGES for link in LINK.findall(page.read_text("utf-8"))]
    shown = {Path(path).name for path, _ in links}
    assert {image.name for image in ROOT.glob("docs/images/*")} <= shown


def test_the_demo_finds_the_eights(capsys):
    X, digit = load_digits(return_X_y=True)
    runpy.run_path(ROOT / "docs/examples/demo.py")["search"](X[:, ::4], digit == 8)
    printed = capsys.readouterr().out
    assert float(re.search(r"precision: +(\S+)", printed)[1]) > 0.5
    assert "Confusion matrix" in printed


def test_the_readmes_example_imports_only_what_an_install_brings():
    required = {re.match(r"[\w-]+", line)[0] for line in PROJECT["dependencies"]}
    program = "\n".join(BLOCK.findall(PAGES[0].read_text("utf-8")))
    modules = set(re.findall(r"^(?:from|import) (\w+)", program, re.MULTILINE))
    providers = packages_distributions()
    assert {providers[name][0] for name in modules - {"skimbal"}} <= required
