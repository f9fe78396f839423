"""Functions to which users add methods for their own kernels, with plum."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any


class Methods:
    """The methods that users have added to `pairwise` or to `elwise`."""

    def __init__(self, name: str) -> None:
        self._name = name
        # plum takes long to import, so this waits for the first method.
        self.function: Any = None

    def add(self, method: Callable[..., Any], precedence: int) -> None:
        """Add a method, for the types in its annotations."""
        if self.function is None:
            from plum import Function

            def default(k: object, x: object, y: object) -> Any:
                return NotImplemented

            default.__name__ = default.__qualname__ = self._name
            self.function = Function(default).dispatch(default, precedence=-1000)
        self.function.dispatch(method, precedence=precedence)

    def call(self, k: Any, x: Any, y: Any) -> Any:
        """Return the result of the method that applies, or NotImplemented."""
        return NotImplemented if self.function is None else self.function(k, x, y)


METHODS = {name: Methods(name) for name in ("pairwise", "elwise")}


class Generic:
    """A function of a kernel and two inputs, which users can extend."""

    def __init__(self, name: str, doc: str) -> None:
        self.__name__, self.__doc__ = name, doc

    def __call__(self, k: Any, x: Any = None, y: Any = None) -> Any:
        if not hasattr(type(k), "_evaluate"):
            got = f"the class {k.__name__}" if isinstance(k, type) else type(k).__name__
            raise TypeError(f"k must be a kernel, got {got}")
        if x is None and y is None:
            return partial(self, k)
        return k._evaluate(self.__name__, x, y)

    def dispatch(self, method: Callable[..., Any] | None = None, precedence: int = 0) -> Any:
        """Decorate a method for the types in its annotations."""
        if method is None:
            return partial(self.dispatch, precedence=precedence)
        METHODS[self.__name__].add(method, precedence)
        return self

    def __repr__(self) -> str:
        return f"<function mercer.{self.__name__}>"

    def __reduce__(self) -> str:
        return self.__name__


pairwise = Generic(
    "pairwise",
    """K[i, j] = k(x[i], y[j]), as a structured matrix: `pairwise(k, x, y=x)`.

    Add a method for a kernel of your own with `@pairwise.dispatch`.
    """,
)

elwise = Generic(
    "elwise",
    """v[i] = k(x[i], y[i]), as a column: `elwise(k, x, y=x)`.

    Add a method for a kernel of your own with `@elwise.dispatch`.
    """,
)
