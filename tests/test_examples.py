"""Every example, and every Python block of the README and the docs, runs."""

import re
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from tests.simulate import predictions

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


@pytest.mark.parametrize(
    ("script", "arguments", "expected"),
    [
        ("automation", "--trials 1 --simulations 1 --labels 300", "MAPIE, Holm"),
        (
            "decisions",
            "stakes threshold --seeds 0 --rows 500 --models bayes",
            "least UC",
        ),
        ("intervals", "--trials 1 --rows 200 --only rare clusters", "high tail"),
    ],
)
def test_a_benchmark_has_a_quick_run(script, arguments, expected, monkeypatch, capsys):
    path = ROOT / "examples" / "benchmarks" / f"{script}.py"
    with warnings.catch_warnings():
        run_script(path, monkeypatch, *arguments.split(), "--jobs", "1")
    output = capsys.readouterr().out
    assert expected in output
    assert re.search(r"\d\.\d", output)


def test_the_quality_benchmark_reports_on_a_data_folder(monkeypatch, tmp_path, capsys):
    y, proba = predictions(300, 2)
    np.savez(tmp_path / "simulated.npz", y=y, proba=proba)
    benchmarks = ROOT / "examples" / "benchmarks"
    monkeypatch.syspath_prepend(benchmarks)
    monkeypatch.setattr("peers.find_spec", lambda name: None)
    arguments = str(tmp_path), "--seeds", "1", "--cache", str(tmp_path / "kept")
    run_script(benchmarks / "quality.py", monkeypatch, *arguments)
    report = capsys.readouterr().out
    assert re.search(r"skcal default \| 1 \| 1\.000", report)
    with monkeypatch.context() as patch:
        patch.setattr("runs.run", None)
        run_script(benchmarks / "quality.py", monkeypatch, *arguments)
    assert capsys.readouterr().out == report
    run_script(
        benchmarks / "utility_table.py", monkeypatch, str(tmp_path / "simulated.npz")
    )
    assert "patching" in capsys.readouterr().out


def test_the_patching_and_multilabel_benchmarks_report(monkeypatch, tmp_path, capsys):
    y, proba = predictions(300, 2)
    np.savez(tmp_path / "simulated.npz", y=y, proba=proba)
    benchmarks = ROOT / "examples" / "benchmarks"
    options = str(tmp_path), "--seeds", "1"
    run_script(benchmarks / "patching.py", monkeypatch, *options, "--trials", "2")
    assert re.search(r"patching +\d\.\d", capsys.readouterr().out)
    tags = np.column_stack([y, 1 - y, proba[:, 0] > 0.3]).astype(int)
    table = {"X": proba, "Y": tags, "is_train": np.arange(300) < 100}
    np.savez(tmp_path / "multilabel_simulated.npz", **table)
    run_script(benchmarks / "multilabel.py", monkeypatch, *options)
    assert re.search(r"worst task +\d\.\d", capsys.readouterr().out)
