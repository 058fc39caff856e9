"""Imports point one way, and reach only scikit-learn's public API."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "_arrays",
    "_inputs",
    "_noise",
    "_misreads",
    "_estimator",
    "_models",
    "losses",
    "utilities",
    "ambiguity",
    "_softmax",
    "calibrators",
    "multidistribution",
    "classifier",
    "shift",
    "preprocessing",
    "metrics",
    "decision",
    "monitoring",
    "plot",
    "report",
    "model_selection",
    "export",
    "__init__",
]


def imported_names(path):
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("skcal/**/*.py")), ids=lambda p: str(p.relative_to(ROOT))
)
def test_imports(path):
    layer = LAYERS.index(path.relative_to(ROOT).parts[1].removesuffix(".py"))
    for name in imported_names(path):
        if name[0] == "skcal":
            assert LAYERS.index(name[1]) <= layer, name
        if name[0] == "sklearn":
            assert not any(part.startswith("_") for part in name), name
