"""Every example, and every Python block of the README and the docs, runs."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import skcal
from skcal import (
    ambiguity,
    export,
    metrics,
    model_selection,
    monitoring,
    plot,
    preprocessing,
    report,
    utilities,
)

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)
NUMBER = re.compile(r"(\d+\.?\d*)")


def run_script(path, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [str(path), *arguments])
    monkeypatch.syspath_prepend(path.parent)
    runpy.run_path(str(path), run_name="__main__")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example(path, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    run_script(path, monkeypatch)
    output = capsys.readouterr().out
    assert re.search(r"\d\.\d", output)
    assert not re.search(r"\bnan\b", output)


@pytest.mark.parametrize(
    "path",
    [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_page(path, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block, shown in BLOCK.findall(path.read_text("utf-8")):
        exec(compile(block, str(path), "exec"), namespace)
        printed = capsys.readouterr().out
        if shown:
            assert_says_the_same(printed, shown)
    assert len(namespace) > 2


def assert_says_the_same(printed, shown):
    """Another version or processor may move a number by 5%, or by two last digits."""
    found, expected = (
        NUMBER.split(" ".join(each.split())) for each in (printed, shown)
    )
    assert found[::2] == expected[::2]
    for one, other in zip(found[1::2], expected[1::2], strict=True):
        digit = 10.0 ** -len(other.partition(".")[2])
        assert float(one) == pytest.approx(float(other), rel=0.05, abs=2.1 * digit)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_page_is_in_the_manual_s_contents(path):
    assert path.name == "README.md" or path.name in (ROOT / ".mkdocs.yml").read_text()


def test_the_reference_lists_each_public_name_once():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api*.md"))
    listed = re.findall(r"^::: (\S+)", text, re.MULTILINE)
    parts = ambiguity, export, metrics, model_selection, monitoring, plot, preprocessing
    for module in skcal, *parts, report, utilities:
        for name in module.__all__:
            assert listed.count(f"{module.__name__}.{name}") == 1, name
