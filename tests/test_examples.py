"""The `>>>` examples in the package's docstrings run, and print what they show."""

import doctest
import importlib
from pathlib import Path

import pytest

import mercer

ROOT = Path(mercer.__file__).parent
MODULES = [
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.rglob("*.py"))
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_run(name, tmp_path, monkeypatch):
    """Each docstring starts with no names, so that a reader can paste its example."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    module, runner = importlib.import_module(name), doctest.DocTestRunner(optionflags=flags)
    # Some classes give their public package as their module.
    public = [v for v in vars(module).values() if getattr(v, "__module__", 0) == module.__package__]
    for owner in [module, *public]:
        for test in doctest.DocTestFinder().find(owner, globs={}):
            runner.run(test)
    assert runner.tries and not runner.failures
