"""Functions to which users add methods for their own types, with plum."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, cast, overload

from mercer._typing import Tensor

if TYPE_CHECKING:
    from mercer._kernels.kernel import Kernel
    from mercer.matrix import AbstractMatrix

P = ParamSpec("P")
R = TypeVar("R")
Method = Callable[..., object]


class Extensible(Generic[P, R]):
    """A function of three arguments, with the methods that users have added to it."""

    __name__: str

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        # plum takes long to import, so this waits for the first method.
        self.methods: Any = None
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **options: P.kwargs) -> R:
        return self._function(*args, **options)

    @overload
    def dispatch(self, method: Method, precedence: int = 0) -> Self: ...
    @overload
    def dispatch(self, *, precedence: int = 0) -> Callable[[Method], Self]: ...
    def dispatch(
        self, method: Method | None = None, precedence: int = 0
    ) -> Self | Callable[[Method], Self]:
        """Decorate a method for the types in its annotations. A higher precedence wins a tie."""
        if method is None:
            return partial(self.dispatch, precedence=precedence)
        if self.methods is None:
            from plum import Function

            def default(first: object, second: object, third: object) -> object:
                return NotImplemented

            default.__name__ = default.__qualname__ = self.__name__
            self.methods = Function(default).dispatch(default, precedence=-1000)
        self.methods.dispatch(method, precedence=precedence)
        return self

    def try_methods(self, *args: object) -> R:
        """Return the result of the user's method that applies, or NotImplemented."""
        return NotImplemented if self.methods is None else self.methods(*args)

    def __repr__(self) -> str:
        return f"<function mercer.{self.__name__}>"

    def __reduce__(self) -> str:
        return self.__name__


def _evaluate(name: str, k: Kernel, x: object, y: object) -> object:
    if not hasattr(type(k), "_evaluate"):
        got = f"the class {k.__name__}" if isinstance(k, type) else type(k).__name__
        raise TypeError(f"k must be a kernel, got {got}")
    return partial(METHODS[name], k) if x is None and y is None else k._evaluate(name, x, y)


@Extensible
def pairwise(k: Kernel, x: object = None, y: object = None) -> AbstractMatrix:
    """K[i, j] = k(x[i], y[j]), as a structured matrix.

    Add a method for a kernel or an input type of your own with `@pairwise.dispatch`.

    Args:
        k: The kernel.
        x: n points. Without them, the result is this function of x and y.
        y: m points, by default x.

    Returns:
        The n × m matrix.

    >>> import numpy as np
    >>> from mercer import Kernel, dense, pairwise
    >>> class Least(Kernel):
    ...     pass
    >>> @pairwise.dispatch
    ... def _(k: Least, x: np.ndarray, y: np.ndarray):
    ...     return np.minimum.outer(x, y)
    >>> dense(pairwise(2 * Least(), [1, 3]))
    array([[2., 2.],
           [2., 6.]])
    """
    return cast("AbstractMatrix", _evaluate("pairwise", k, x, y))


@Extensible
def elwise(k: Kernel, x: object = None, y: object = None) -> Tensor:
    """v[i] = k(x[i], y[i]), as a column.

    Add a method for a kernel or an input type of your own with `@elwise.dispatch`.

    Args:
        k: The kernel.
        x: n points. Without them, the result is this function of x and y.
        y: n points or just one, by default x.

    Returns:
        The n × 1 column.

    >>> from mercer import Linear, elwise
    >>> elwise(Linear(), [1, 2], [3, 4])
    array([[3.],
           [8.]])
    """
    return cast(Tensor, _evaluate("elwise", k, x, y))


METHODS: dict[str, Extensible[..., Any]] = {"pairwise": pairwise, "elwise": elwise}
