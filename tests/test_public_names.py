"""What editors can show for the public names, and what `import mercer` costs."""

import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mercer

ROOT = Path(mercer.__file__).parent
PATHS = [path.relative_to(ROOT.parent).with_suffix("") for path in sorted(ROOT.rglob("*.py"))]
DOTTED = [".".join(path.parts).removesuffix(".__init__") for path in PATHS]
MODULES = [name for name in DOTTED if "._" not in name]

# A formula has an operator, a function of an argument, or is a bare number.
FORMULA = re.compile(r"[=+−·/^²‖⟨∂Σ∫~]|\w\(\w|^\d")


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "mercer"


def public(module):
    """Yield the public names of a module, and the members that Mercer gives its classes."""
    own = [
        name
        for name, value in vars(module).items()
        if name[0] != "_" and getattr(value, "__module__", None) == module.__name__
    ]
    for name in getattr(module, "__all__", own):
        yield name, (value := getattr(module, name))
        if inspect.isclass(value):
            for base in filter(is_ours, value.__mro__):
                for member in vars(base):
                    if member[0] != "_":
                        yield f"{name}.{member}", getattr(value, member)


def has_formula(name, value):
    if inspect.isclass(value) and issubclass(value, mercer.Kernel | mercer.Mean):
        return True
    return bool(re.search(r"(Loss|Divergence|_loss|_divergence)$", name)) and name != "Loss"


@pytest.mark.parametrize("module", MODULES)
def test_every_name_has_a_signature_and_a_docstring(module):
    module, faults = importlib.import_module(module), []
    names = dict(public(module))
    assert module.__doc__
    assert names
    for name, value in names.items():
        if not (callable(value) or isinstance(value, property)):
            continue
        doc = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)
        if not doc:
            faults.append(f"{name} has no docstring")
        elif has_formula(name, value) and not FORMULA.search(doc.split("\n")[0]):
            faults.append(f"{name}'s docstring does not open with its formula")
        is_warning = inspect.isclass(value) and issubclass(value, Warning)
        if callable(value) and not (is_warning or inspect.isabstract(value)):
            parameters = inspect.signature(value).parameters.values()
            if {each.kind.name for each in parameters} == {"VAR_POSITIONAL", "VAR_KEYWORD"}:
                faults.append(f"{name} names no parameters")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("module", MODULES)
def test_every_class_and_function_has_an_example(module):
    """test_examples.py runs them."""
    names = {
        name: value for name, value in public(importlib.import_module(module)) if "." not in name
    }
    lacking = [
        name
        for name, value in names.items()
        if callable(value) and ">>> " not in (value.__doc__ or "")
    ]
    assert not lacking


def test_importing_mercer_imports_no_optional_package():
    script = "import sys, mercer; mercer.EQ()([1, 2]); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    optional = "autograd dask jax matplotlib mlkernels pandas sklearn tensorflow torch"
    assert "mercer" in (loaded := set(run.stdout.split()))
    assert not loaded & set(optional.split())
    assert (ROOT / "py.typed").exists()
