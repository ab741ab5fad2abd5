import ast
import re
from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter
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
    *(
        "theory",
        "pooled",
        "pooling",
        "cluster",
        "tables",
        "distributions",
        "models",
        "rules",
        "selection",
        "imputing",
    ),
    *("estimators", "files", "report", "cli", "__main__"),
]


def imported_modules(module, trees):
    """The modules of `trees` that one imports, even within a function or only for its types."""
    package = ".".join(["spectrank", *module[:-1]])
    for node in ast.walk(trees[module]):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        names = [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{source}.{name}" for name in names]
        for top, *path in (name.split(".") for name in names):
            if top == "spectrank":
                # The last name is a module or a package, or else something inside one.
                candidates = path, [*path, "__init__"], path[:-1], [*path[:-1], "__init__"]
                yield next(each for each in map(tuple, candidates) if each in trees)


def imports_within(package, trees):
    """For each module or sub-package of a package, the others there that it imports."""
    depth = len(package)
    graph = defaultdict(set)
    for module in trees:
        if module[:depth] == package:
            inside = (each for each in imported_modules(module, trees) if each[:depth] == package)
            graph[module[depth]] |= {each[depth] for each in inside} - {module[depth]}
    return graph


def find_circle(graph):
    """Some names of which each imports the next, back to the first, or else none."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def test_imports_point_down():
    for layer, imported in imports_within((), TREES).items():
        assert imported <= set(LAYERS[: LAYERS.index(layer)]), layer


@pytest.mark.parametrize("package", sorted({module[:-1] for module in TREES} - {()}), ids=".".join)
def test_a_package_has_no_circle(package):
    """Any circle of modules shows as one in the smallest package that holds them all."""
    assert find_circle(imports_within(package, TREES)) == []


@pytest.mark.parametrize(
    ("sources", "circle"),
    [
        ({"a": "from .b import B", "b": "import numpy"}, set()),
        ({"a": "from .b import B", "b": "if TYPE_CHECKING: from .a import A"}, {"a", "b"}),
        ({"a": "from . import b", "b": "def f(): import spectrank.p.a"}, {"a", "b"}),
        ({"__init__": "from .a import A", "a": "from . import A"}, {"__init__", "a"}),
        ({"a/x": "from ..b.x import X", "a/y": "", "b/x": "from ..a.y import Y"}, {"a", "b"}),
    ],
)
def test_a_circle_is_found_however_it_is_written(sources, circle):
    trees = {("p", *name.split("/")): ast.parse(source) for name, source in sources.items()}
    assert set(find_circle(imports_within(("p",), trees))) == circle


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
