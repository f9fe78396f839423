"""The classes of the results of operations, for `isinstance`.

Their constructors simplify nothing. Operators and methods such as `stretch` do.
"""

from __future__ import annotations

from mercer._kernels.expression import Expression, argument
from mercer._kernels.inputs import together
from mercer._kernels.kernel import Kernel
from mercer._kernels.mean import Mean
from mercer._kernels.tokens import (
    Columns,
    Hyperparameter,
    PointFunction,
    function,
    integer,
    integers,
    numeric,
)
from mercer._typing import Array, Tensor

_ALL = slice(None)


class _Constant(Expression):
    def __init__(self) -> None:
        self._build()


def _part(position: int) -> property:
    return property(lambda self: self[position], doc="The kernel or mean that this is made from.")


class _Wrapper(Expression):
    e = _part(0)


class _Join(Expression):
    e1, e2 = _part(0), _part(1)

    def __init__(self, e1: Expression, e2: Expression) -> None:
        self._build(kids=(e1, e2))


class _Scaled(_Wrapper):
    scale = argument(0)

    def __init__(self, e: Expression, scale: Hyperparameter) -> None:
        self._build(numeric(scale, "scale"), kids=(e,))


class _Divided(_Wrapper):
    divisor = argument(0)

    def __init__(self, e: Expression, divisor: Hyperparameter) -> None:
        self._build(numeric(divisor, "divisor"), kids=(e,))


class _Shifted(_Wrapper):
    shifts = argument(_ALL)

    def __init__(self, e: Expression, *shifts: Hyperparameter) -> None:
        self._build(*(numeric(c, "shift") for c in shifts), kids=(e,))


class _Stretched(_Wrapper):
    stretches = argument(_ALL)

    def __init__(self, e: Expression, *stretches: Hyperparameter) -> None:
        self._build(*(numeric(c, "stretch") for c in stretches), kids=(e,))


class _Selected(_Wrapper):
    def __init__(self, e: Expression, *dims: Columns) -> None:
        self._build(*(integers(columns, "select") for columns in dims), kids=(e,))

    @property
    def dims(self) -> tuple[list[int] | None, ...]:
        """The selected columns."""
        return tuple(None if columns is None else columns.tolist() for columns in self._own._args)


class _Transformed(_Wrapper):
    fs = argument(_ALL)

    def __init__(self, e: Expression, *fs: PointFunction | None) -> None:
        self._build(*(function(f, "transform") for f in fs), kids=(e,))


class _Derivative(_Wrapper):
    derivs = argument(_ALL)

    def __init__(self, e: Expression, *derivs: int | None) -> None:
        self._build(*(integer(column, "diff") for column in derivs), kids=(e,))


class _TensorProduct(Expression):
    fs = argument(_ALL)

    def __init__(self, *fs: PointFunction) -> None:
        self._build(*(function(f, "f") for f in fs))


class ZeroKernel(_Constant, Kernel, kind="Zero"):
    """0: the zero kernel.

    >>> from mercer import ZeroKernel
    >>> ZeroKernel().elwise(3, 4)
    array([[0.]])
    """


class OneKernel(_Constant, Kernel, kind="One"):
    """1: the unit kernel.

    >>> from mercer import OneKernel
    >>> OneKernel().elwise(3, 4)
    array([[1.]])
    """


class SumKernel(_Join, Kernel, kind="Sum"):
    """k₁(x, y) + k₂(x, y).

    Args:
        e1: The first kernel.
        e2: The second.

    >>> from mercer import Linear, OneKernel, SumKernel
    >>> SumKernel(Linear(), OneKernel()).elwise(3, 4)
    array([[13.]])
    """

    def _posterior_matvec(self, x: Array, y: Array, v: Array) -> Tensor | None:
        products = together([term.matvec(x, y, v) for term in self._parts("terms")])[1]
        return sum(products[1:], products[0])


class ProductKernel(_Join, Kernel, kind="Product"):
    """k₁(x, y) · k₂(x, y).

    Args:
        e1: The first kernel.
        e2: The second.

    >>> from mercer import Linear, ProductKernel
    >>> ProductKernel(Linear(), Linear()).elwise(3, 4)
    array([[144.]])
    """


class ScaledKernel(_Scaled, Kernel, kind="Scaled"):
    """c · k(x, y).

    Args:
        e: The kernel k.
        scale: The number c.

    >>> from mercer import Linear, ScaledKernel
    >>> ScaledKernel(Linear(), 2).elwise(3, 4)
    array([[24.]])
    """

    def _posterior_matvec(self, x: Array, y: Array, v: Array) -> Tensor | None:
        return self.scale * self.e.matvec(x, y, v) if type(self.scale) in (int, float) else None


class DividedKernel(_Divided, Kernel, kind="Divided"):
    """k(x, y) / c, for a c that can be trained.

    Args:
        e: The kernel k.
        divisor: The number c, which is not 0.

    >>> from mercer import DividedKernel, Linear
    >>> DividedKernel(Linear(), 2).elwise(3, 4)
    array([[6.]])
    """


class ShiftedKernel(_Shifted, Kernel, kind="Shifted"):
    """k(x − c₁, y − c₂).

    Args:
        e: The kernel k.
        shifts: A number or a vector c. One for both inputs, or one for each.

    >>> from mercer import Linear, ShiftedKernel
    >>> ShiftedKernel(Linear(), 1).elwise(3, 4)
    array([[6.]])
    """


class StretchedKernel(_Stretched, Kernel, kind="Stretched"):
    """k(x / c₁, y / c₂).

    Args:
        e: The kernel k.
        stretches: A number or a vector c. One for both inputs, or one for each.

    >>> from mercer import Linear, StretchedKernel
    >>> StretchedKernel(Linear(), 2).elwise(3, 4)
    array([[3.]])
    """


class SelectedKernel(_Selected, Kernel, kind="Selected"):
    """k(x[:, dims₁], y[:, dims₂]).

    Args:
        e: The kernel k.
        dims: A list of columns. One for both inputs, or one for each.

    >>> from mercer import Linear, SelectedKernel
    >>> SelectedKernel(Linear(), [1]).elwise([[9, 3]], [[9, 4]])
    array([[12.]])
    """


class InputTransformedKernel(_Transformed, Kernel, kind="InputTransformed"):
    """k(f₁(x), f₂(y)).

    Args:
        e: The kernel k.
        fs: A function of a matrix of points. One for both inputs, or one for each.

    >>> from mercer import InputTransformedKernel, Linear
    >>> InputTransformedKernel(Linear(), lambda x: x**2).elwise(3, 4)
    array([[144.]])
    """


class DerivativeKernel(_Derivative, Kernel, kind="Derivative"):
    """∂²k / ∂x[i] ∂y[j].

    Args:
        e: The kernel k.
        derivs: A column. One for both inputs, or one for each.

    >>> from mercer import DerivativeKernel, Linear
    >>> DerivativeKernel(Linear(), 0, None).elwise(3, 4)
    array([[4.]])
    """


class TensorProductKernel(_TensorProduct, Kernel, kind="TensorProduct"):
    """f(x) · f(y), or with two functions f₁(x) · f₂(y). Several columns give an inner product.

    Args:
        fs: A function of a matrix of points. One for both inputs, or one for each.

    >>> from mercer import TensorProductKernel
    >>> TensorProductKernel(lambda x: x + 1).elwise(3, 4)
    array([[20.]])
    """


class PeriodicKernel(_Wrapper, Kernel, kind="Periodic"):
    """k on (sin 2πx/p, cos 2πx/p) and (sin 2πy/p, cos 2πy/p).

    Args:
        k: The kernel.
        period: The period p. It is a number, or has an entry for each column.

    >>> from mercer import EQ, PeriodicKernel
    >>> PeriodicKernel(EQ(), 7).elwise(0, 14)
    array([[1.]])
    """

    period = argument(0)

    def __init__(self, k: Kernel, period: Hyperparameter) -> None:
        self._build(numeric(period, "period"), kids=(k,))


class SphericalKernel(_Wrapper, Kernel, kind="Spherical"):
    """k on radius·(cos φ cos λ, cos φ sin λ, sin φ), for longitude λ and latitude φ in degrees.

    Args:
        k: The kernel.
        radius: The radius of the sphere.

    >>> from mercer import Linear, SphericalKernel
    >>> SphericalKernel(Linear(), 2).elwise([[10, 0]], [[-170, 0]])
    array([[-4.]])
    """

    radius = argument(0)

    def __init__(self, k: Kernel, radius: float) -> None:
        self._build(numeric(radius, "radius"), kids=(k,))


class ReversedKernel(_Wrapper, Kernel, kind="Reversed"):
    """k(y, x).

    Args:
        e: The kernel k.

    >>> from mercer import Linear, ReversedKernel
    >>> ReversedKernel(Linear().shift(0, 1)).elwise(3, 4)
    array([[8.]])
    """

    def __init__(self, e: Kernel) -> None:
        self._build(kids=(e,))


class ZeroMean(_Constant, Mean, kind="Zero"):
    """0: the zero mean.

    >>> from mercer import ZeroMean
    >>> ZeroMean()(-3)
    array([[0.]])
    """


class OneMean(_Constant, Mean, kind="One"):
    """1: the unit mean.

    >>> from mercer import OneMean
    >>> OneMean()(-3)
    array([[1.]])
    """


class SumMean(_Join, Mean, kind="Sum"):
    """m₁(x) + m₂(x).

    Args:
        e1: The first mean.
        e2: The second.

    >>> from mercer import OneMean, SumMean, TensorProductMean
    >>> SumMean(TensorProductMean(abs), OneMean())(-3)
    array([[4.]])
    """


class ProductMean(_Join, Mean, kind="Product"):
    """m₁(x) · m₂(x).

    Args:
        e1: The first mean.
        e2: The second.

    >>> from mercer import ProductMean, TensorProductMean
    >>> ProductMean(TensorProductMean(abs), TensorProductMean(abs))(-3)
    array([[9.]])
    """


class ScaledMean(_Scaled, Mean, kind="Scaled"):
    """c · m(x).

    Args:
        e: The mean m.
        scale: The number c.

    >>> from mercer import ScaledMean, TensorProductMean
    >>> ScaledMean(TensorProductMean(abs), 2)(-3)
    array([[6.]])
    """


class DividedMean(_Divided, Mean, kind="Divided"):
    """m(x) / c, for a c that can be trained.

    Args:
        e: The mean m.
        divisor: The number c, which is not 0.

    >>> from mercer import DividedMean, TensorProductMean
    >>> DividedMean(TensorProductMean(abs), 2)(-3)
    array([[1.5]])
    """


class ShiftedMean(_Shifted, Mean, kind="Shifted"):
    """m(x − c).

    Args:
        e: The mean m.
        shifts: A number or a vector c.

    >>> from mercer import ShiftedMean, TensorProductMean
    >>> ShiftedMean(TensorProductMean(abs), 1)(-3)
    array([[4.]])
    """


class StretchedMean(_Stretched, Mean, kind="Stretched"):
    """m(x / c).

    Args:
        e: The mean m.
        stretches: A number or a vector c.

    >>> from mercer import StretchedMean, TensorProductMean
    >>> StretchedMean(TensorProductMean(abs), 2)(-3)
    array([[1.5]])
    """


class SelectedMean(_Selected, Mean, kind="Selected"):
    """m(x[:, dims]).

    Args:
        e: The mean m.
        dims: A list of columns.

    >>> from mercer import SelectedMean, TensorProductMean
    >>> SelectedMean(TensorProductMean(abs), [1])([[9, 3]])
    array([[3.]])
    """


class InputTransformedMean(_Transformed, Mean, kind="InputTransformed"):
    """m(f(x)).

    Args:
        e: The mean m.
        fs: A function of a matrix of points.

    >>> from mercer import InputTransformedMean, TensorProductMean
    >>> InputTransformedMean(TensorProductMean(abs), lambda x: x**2)(-3)
    array([[9.]])
    """


class DerivativeMean(_Derivative, Mean, kind="Derivative"):
    """∂m / ∂x[i].

    Args:
        e: The mean m.
        derivs: A column.

    >>> from mercer import DerivativeMean, TensorProductMean
    >>> DerivativeMean(TensorProductMean(abs), 0)(-3).round(6)
    array([[-1.]])
    """


class TensorProductMean(_TensorProduct, Mean, kind="TensorProduct"):
    """f(x), for a function that returns one column.

    Args:
        fs: A function of a matrix of points.

    >>> from mercer import TensorProductMean
    >>> TensorProductMean(lambda x: x + 1)(-3)
    array([[-2.]])
    """
