import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src/spectrank"
LAYERS = [
    *("storage", "kernels", "spectra", "operators", "solvers", "cluster"),
    *("estimators", "files", "report", "cli"),
]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_point_down(layer):
    imported = {
        node.module.split(".")[0]
        for path in (PACKAGE / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.level and node.module
    }
    assert imported
    assert imported.isdisjoint(LAYERS[LAYERS.index(layer) + 1 :])


def test_no_private_name_of_a_dependency_is_used():
    """Any private name must be one that the package itself defines, or a named tuple's."""
    trees = [ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")]
    own, used = {"_asdict", "_fields", "_replace"}, set()
    for node in (node for tree in trees for node in ast.walk(tree)):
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
