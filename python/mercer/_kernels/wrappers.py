"""The classes of the results of operations, for `isinstance`.

Their constructors simplify nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mercer._kernels.expression import Expression, argument
from mercer._kernels.inputs import together
from mercer._kernels.kernel import Kernel
from mercer._kernels.mean import Mean
from mercer._kernels.tokens import function, integer, integers, numeric
from mercer._typing import Array, Tensor

_ALL = slice(None)


class _Constant(Expression):
    def __init__(self) -> None:
        self._build()


def _part(position: int) -> Any:
    return property(lambda self: self[position], doc="The kernel or mean that this is made from.")


class _Wrapper(Expression):
    e = _part(0)


class _Join(Expression):
    e1, e2 = _part(0), _part(1)

    def __init__(self, e1: Any, e2: Any) -> None:
        self._build(kids=(e1, e2))


class _Scaled(_Wrapper):
    scale = argument(0)

    def __init__(self, e: Any, scale: Any) -> None:
        self._build(numeric(scale, "scale"), kids=(e,))


class _Divided(_Wrapper):
    divisor = argument(0)

    def __init__(self, e: Any, divisor: Any) -> None:
        self._build(numeric(divisor, "divisor"), kids=(e,))


class _Shifted(_Wrapper):
    shifts = argument(_ALL)

    def __init__(self, e: Any, *shifts: Any) -> None:
        self._build(*(numeric(c, "shift") for c in shifts), kids=(e,))


class _Stretched(_Wrapper):
    stretches = argument(_ALL)

    def __init__(self, e: Any, *stretches: Any) -> None:
        self._build(*(numeric(c, "stretch") for c in stretches), kids=(e,))


class _Selected(_Wrapper):
    def __init__(self, e: Any, *dims: Any) -> None:
        self._build(*(integers(columns, "select") for columns in dims), kids=(e,))

    @property
    def dims(self) -> tuple[list[int] | None, ...]:
        """The selected columns."""
        return tuple(None if columns is None else columns.tolist() for columns in self._own._args)


class _Transformed(_Wrapper):
    fs = argument(_ALL)

    def __init__(self, e: Any, *fs: Callable[[Any], Any] | None) -> None:
        self._build(*(function(f, "transform") for f in fs), kids=(e,))


class _Derivative(_Wrapper):
    derivs = argument(_ALL)

    def __init__(self, e: Any, *derivs: int | None) -> None:
        self._build(*(integer(column, "diff") for column in derivs), kids=(e,))


class _TensorProduct(Expression):
    fs = argument(_ALL)

    def __init__(self, *fs: Callable[[Any], Any]) -> None:
        self._build(*(function(f, "f") for f in fs))


class ZeroKernel(_Constant, Kernel, kind="Zero"):
    """0: the zero kernel."""


class OneKernel(_Constant, Kernel, kind="One"):
    """1: the unit kernel."""


class SumKernel(_Join, Kernel, kind="Sum"):
    """k₁(x, y) + k₂(x, y)."""

    def _posterior_matvec(self, x: Array, y: Array, v: Array) -> Tensor | None:
        products = together([term.matvec(x, y, v) for term in self._parts("terms")])[1]
        return sum(products[1:], products[0])


class ProductKernel(_Join, Kernel, kind="Product"):
    """k₁(x, y) · k₂(x, y)."""


class ScaledKernel(_Scaled, Kernel, kind="Scaled"):
    """c · k(x, y)."""

    def _posterior_matvec(self, x: Array, y: Array, v: Array) -> Tensor | None:
        return self.scale * self.e.matvec(x, y, v) if type(self.scale) in (int, float) else None


class DividedKernel(_Divided, Kernel, kind="Divided"):
    """k(x, y) / c, for a c that can be trained."""


class ShiftedKernel(_Shifted, Kernel, kind="Shifted"):
    """k(x − c₁, y − c₂)."""


class StretchedKernel(_Stretched, Kernel, kind="Stretched"):
    """k(x / c₁, y / c₂)."""


class SelectedKernel(_Selected, Kernel, kind="Selected"):
    """k(x[:, dims₁], y[:, dims₂])."""


class InputTransformedKernel(_Transformed, Kernel, kind="InputTransformed"):
    """k(f₁(x), f₂(y))."""


class DerivativeKernel(_Derivative, Kernel, kind="Derivative"):
    """∂²k / ∂x[i] ∂y[j]."""


class TensorProductKernel(_TensorProduct, Kernel, kind="TensorProduct"):
    """f(x) · f(y), or with two functions f₁(x) · f₂(y). Several columns give an inner product."""


class PeriodicKernel(_Wrapper, Kernel, kind="Periodic"):
    """k on (sin 2πx/p, cos 2πx/p) and (sin 2πy/p, cos 2πy/p)."""

    period = argument(0)

    def __init__(self, k: Kernel, period: Any) -> None:
        self._build(numeric(period, "period"), kids=(k,))


class ReversedKernel(_Wrapper, Kernel, kind="Reversed"):
    """k(y, x)."""

    def __init__(self, e: Kernel) -> None:
        self._build(kids=(e,))


class ZeroMean(_Constant, Mean, kind="Zero"):
    """0: the zero mean."""


class OneMean(_Constant, Mean, kind="One"):
    """1: the unit mean."""


class SumMean(_Join, Mean, kind="Sum"):
    """m₁(x) + m₂(x)."""


class ProductMean(_Join, Mean, kind="Product"):
    """m₁(x) · m₂(x)."""


class ScaledMean(_Scaled, Mean, kind="Scaled"):
    """c · m(x)."""


class DividedMean(_Divided, Mean, kind="Divided"):
    """m(x) / c, for a c that can be trained."""


class ShiftedMean(_Shifted, Mean, kind="Shifted"):
    """m(x − c)."""


class StretchedMean(_Stretched, Mean, kind="Stretched"):
    """m(x / c)."""


class SelectedMean(_Selected, Mean, kind="Selected"):
    """m(x[:, dims])."""


class InputTransformedMean(_Transformed, Mean, kind="InputTransformed"):
    """m(f(x))."""


class DerivativeMean(_Derivative, Mean, kind="Derivative"):
    """∂m / ∂x[i]."""


class TensorProductMean(_TensorProduct, Mean, kind="TensorProduct"):
    """f(x), for a function that returns one column."""
