import ast
import re
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src/spectrank"
TREES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text("utf-8"))
    for path in PACKAGE.rglob("*.py")
}
LAYERS = [
    *("former_modules", "__init__", "wording", "errors", "checks", "storage", "kernels"),
    *("lowrank", "tucker", "result", "spectra", "losses", "operators", "contracts", "solvers"),
    *("theory", "pooling", "cluster", "tables", "distributions", "models", "rules", "selection"),
    *("estimators", "files", "report", "cli", "__main__"),
]


def imported_layers(parts):
    package = ".".join(["spectrank", *parts[:-1]])
    for node in ast.walk(TREES[parts]):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{module}.{alias.name}".replace("__version__", "__init__").split(".")[1]


@pytest.mark.parametrize("layer", sorted({parts[0] for parts in TREES}))
def test_imports_point_down(layer):
    imported = {name for parts in TREES if parts[0] == layer for name in imported_layers(parts)}
    assert imported <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_every_class_has_a_docstring_and_a_name_of_its_own():
    nodes = [node for tree in TREES.values() for node in ast.walk(tree)]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    assert [node.name for node in classes if not ast.get_docstring(node)] == []
    assert Counter(node.name.strip("_") for node in classes).most_common(1)[0][1] == 1


def test_no_private_name_of_a_dependency_is_used():
    """Any private name must be one that the package itself defines, or a named tuple's."""
    own, used = {"_asdict", "_fields", "_replace"}, set()
    for node in (node for tree in TREES.values() for node in ast.walk(tree)):
        if isinstance(node, ast.FunctionDef):
            own.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            own.add(node.id)
        elif isinstance(node, ast.Attribute):
            (own if isinstance(node.ctx, ast.Store) else used).add(node.attr)
        elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            path = [getattr(node, "module", ""), *(alias.name for alias in node.names)]
            assert not re.search(r"\b_|\bcore\b", ".".join(path)), path
    assert {name for name in used - own if re.match("_(?!_)", name)} == set()
