"""Imports within the package point one way."""

import ast
import graphlib
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "python"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (SOURCE / "mercer").rglob("*.py")
}


def imported(node):
    """Yield the modules that code imports, inside functions too, but not just for annotations."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        for name in (f"{node.module}.{alias.name}" for alias in node.names):
            yield name if name in MODULES else node.module
    elif isinstance(node, ast.Call) and "import_module" in ast.unparse(node.func):
        yield from (arg.value for arg in node.args if isinstance(arg, ast.Constant))
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_there_is_no_cycle():
    graph = {
        name: set(imported(ast.parse(path.read_text()))) & MODULES.keys()
        for name, path in MODULES.items()
    }
    # This raises CycleError, which lists the modules of a cycle.
    assert set(graphlib.TopologicalSorter(graph).static_order()) == MODULES.keys()
