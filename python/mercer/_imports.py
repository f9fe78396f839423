"""Acting when another package is imported, without importing it or ever breaking its import."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.abc import Loader

Hook = Callable[[ModuleType], object]

_waiting: dict[str, list[Hook]] = {}


def private(name: str, default: object) -> Any:
    """Return another package's private object by its dotted name, or `default` if it has gone."""
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return default


def when_imported(name: str, hook: Hook) -> None:
    """Call `hook` on a module: now if it has been imported, and otherwise once it is."""
    if sys.modules.get(name) is None:
        _waiting.setdefault(name, []).append(hook)
    else:
        _run(hook, name)


def _run(hook: Hook, name: str) -> None:
    try:
        # This waits for an import that another thread has begun.
        hook(importlib.import_module(name))
    except Exception as error:
        # A warning could be turned into an error, so this is logged.
        import logging

        logging.getLogger("mercer").warning("Mercer could not adapt to %s: %r", name, error)


class _Loader:
    """Stands in for a module's own loader until the module has run."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        spec = module.__spec__
        assert spec is not None
        module.__loader__ = spec.loader = self._loader
        self._loader.exec_module(module)
        for hook in _waiting.pop(spec.name, ()):
            _run(hook, spec.name)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader and hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


sys.meta_path.insert(0, _Finder())
