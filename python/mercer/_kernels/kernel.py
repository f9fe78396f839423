"""The base class of kernels."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from mercer._arrays import as_real, is_lazy, is_python_number
from mercer._backends import is_tensor
from mercer._kernels import direct, lazy
from mercer._kernels.dispatch import METHODS
from mercer._kernels.expression import Expression
from mercer._kernels.gradient import gradient
from mercer._kernels.inputs import check_labels
from mercer._kernels.node import ask, operate
from mercer._kernels.run import Run
from mercer._kernels.tokens import Columns, Hyperparameter, PointFunction, numeric
from mercer._typing import Array, ArrayLike, Seed, Tensor, TensorT
from mercer.matrix import AbstractMatrix, Dense

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes
    from scipy.sparse.linalg import LinearOperator

_ndarray, _new = np.ndarray, object.__new__


def _is_array(value: object) -> bool:
    return type(value) is _ndarray or is_tensor(value) or is_python_number(value)


# The mean radius in kilometres.
EARTH_RADIUS = 6371.0088


class Kernel(Expression):
    """A covariance function k(x, y).

    Inputs have a row for each point. A number is one point, a vector is points of one
    column, and leading dimensions are a batch.

    Kernels add, subtract and multiply with each other, with numbers and with functions of points.
    For a kernel of your own, subclass this and add a method with `@pairwise.dispatch`.

    >>> from mercer import EQ, Linear, dense
    >>> k = 2 * EQ().stretch(3) + Linear()
    >>> dense(k([0, 1])).round(3)
    array([[2.   , 1.892],
           [1.892, 3.   ]])
    """

    _is_mean = False

    def __call__(self, x: ArrayLike, y: ArrayLike | None = None) -> AbstractMatrix:
        """Return K[i, j] = k(x[i], y[j]), with its structure. `y` defaults to `x`."""
        return self._evaluate("pairwise", x, y)

    def pairwise(self, x: ArrayLike, y: ArrayLike | None = None) -> AbstractMatrix:
        """K[i, j] = k(x[i], y[j]), as calling the kernel gives.

        Args:
            x: n points.
            y: m points, by default x.

        Returns:
            The n × m matrix, with its structure.

        >>> from mercer import Linear
        >>> print(Linear().pairwise([1, 2, 3]))
        <low-rank matrix: batch=(), shape=(3, 3), dtype=float64, rank=1>
        """
        return self._evaluate("pairwise", x, y)

    @overload
    def elwise(self, x: TensorT, y: ArrayLike | None = None) -> TensorT: ...
    @overload
    def elwise(self, x: ArrayLike, y: ArrayLike | None = None) -> Tensor: ...
    def elwise(self, x: ArrayLike, y: ArrayLike | None = None) -> Tensor:
        """v[i] = k(x[i], y[i]).

        Args:
            x: n points. A single point goes with every point of y.
            y: n points or just one, by default x.

        Returns:
            The n × 1 column.

        >>> from mercer import Linear
        >>> Linear().elwise([1, 2], [3, 4])
        array([[3.],
               [8.]])
        """
        return self._evaluate("elwise", x, y)

    def _evaluate(self, method: str, x: Any, y: Any) -> Any:
        if y is None:
            y = x
        job, output = "matrix" if method == "pairwise" else method, None
        tree = self._cached_tree or (None if self._is_custom else self._tree)
        if type(x) is _ndarray is type(y) and tree:
            key = job, y is x, x.shape, x.dtype, y.shape, y.dtype
            output = (tree.prepared.get(key) or direct.prepare(tree, key))(x, y)
        elif type(x) is type(y) and is_tensor(x) and tree:
            output = direct.on_tensors(tree, job, x, y)
        elif not (_is_array(x) and _is_array(y)):
            if is_lazy(x) or is_lazy(y):
                return getattr(lazy, method)(self, x, y)
            # Users can add methods for inputs of their own.
            result = METHODS[method].try_methods(self, x, y)
            if result is not NotImplemented:
                return result

        if output is None:
            run = Run(self, job, x, y)
            return run.result() if tree else run.custom(self, method)
        if job == "elwise":
            return output
        # The constructor's checks would take a tenth of a small call.
        matrix = _new(Dense)
        matrix.mat = output
        return matrix

    @overload
    def matvec(self, x: ArrayLike, y: ArrayLike | None, v: TensorT) -> TensorT: ...
    @overload
    def matvec(self, x: ArrayLike, y: ArrayLike | None, v: ArrayLike) -> Tensor: ...
    def matvec(self, x: Any, y: Any, v: Any) -> Tensor:
        """k(x, y) @ v, without forming k(x, y).

        Args:
            x: n points.
            y: m points.
            v: A vector of m entries, or a matrix of m rows.

        Returns:
            A vector of n entries, or a matrix of n rows.

        >>> from mercer import EQ
        >>> EQ().matvec([0, 1], [0, 1, 2], [1, 1, 1]).round(3)
        array([1.742, 2.213])
        """
        kind, tree = type(x), self._cached_tree or self._tree
        if kind is type(y) is type(v) and (kind is _ndarray or is_tensor(x)):
            if kind is _ndarray:
                key = "matvec", y is x, x.shape, x.dtype, y.shape, y.dtype, v.shape, v.dtype
                output = (tree.prepared.get(key) or direct.prepare(tree, key))(x, y, v)
            else:
                output = direct.on_tensors(tree, "matvec", x, y, v)
            if output is not None:
                return output
            if kind is _ndarray and tree.shape.has_posterior:
                plain = all(a.dtype == np.float64 and 0 < a.ndim <= 2 and a.size for a in (x, y, v))
                eligible = plain and len(v) == len(y)
                if eligible and (product := self._posterior_matvec(x, y, v)) is not None:
                    return product
        elif is_lazy(x) or is_lazy(y) or is_lazy(v):
            return lazy.matvec(self, x, y, v)
        return Run(self, "matvec", x, y, as_real(v, "v") if v is None else v).result()

    def _posterior_matvec(self, x: Array, y: Array, v: Array) -> Tensor | None:
        """Return `matvec` of a kernel with a posterior in it, if there is a quicker way."""
        return None

    def operator(self, x: ArrayLike, y: ArrayLike | None = None) -> LinearOperator:
        """v ↦ k(x, y) @ v, for SciPy's iterative solvers.

        Args:
            x: n points, with no batch.
            y: m points, by default x.

        Returns:
            An n × m LinearOperator, which keeps a copy of the points.

        >>> from scipy.sparse.linalg import cg
        >>> from mercer import EQ, Delta
        >>> cg((EQ() + Delta()).operator([0, 1]), [1, 2])[0].round(3)
        array([0.217, 0.934])
        """
        from scipy.sparse.linalg import LinearOperator

        check_labels(self, "matvec", {"x": x, "y": y})
        same = y is None or y is x
        run = Run(self, "matvec", as_real(x, "x"), None if same else as_real(y, "y"))
        if run.batch:
            raise ValueError(f"x and y must have no batch, got one of shape {run.batch}")
        rows = np.array(run.given[0])
        cols = rows if same else np.array(run.given[1])
        forward = partial(self.matvec, rows, cols)
        backward = partial(self.__reversed__().matvec, cols, rows)
        shape = len(rows), len(cols)
        return LinearOperator(shape, forward, backward, forward, rows.dtype, backward)

    @overload
    def gradient(
        self,
        x: ArrayLike,
        y: ArrayLike | None,
        cotangent: ArrayLike,
        inputs: Literal[False] = False,
    ) -> Array: ...
    @overload
    def gradient(
        self, x: ArrayLike, y: ArrayLike | None, cotangent: ArrayLike, inputs: Literal[True]
    ) -> tuple[Array, Array, Array | None]: ...
    def gradient(
        self, x: ArrayLike, y: ArrayLike | None, cotangent: ArrayLike, inputs: bool = False
    ) -> Array | tuple[Array | None, ...]:
        """The gradient of Σ cotangent[i, j] · k(x[i], y[j]), for NumPy arrays.

        Args:
            x: n points.
            y: m points, or None for x.
            cotangent: An n × m matrix.
            inputs: Whether to differentiate by the points too.

        Returns:
            A vector with an entry for each value of `params`. With `inputs`, the gradients
            for x and y follow it. If y is x, the first has both parts and the second is None.

        >>> from mercer import EQ
        >>> (3 * EQ().stretch(2)).gradient([0], [2], [[1]]).round(3)
        array([0.91 , 0.607])
        """
        by_params, by_inputs = gradient(self, x, y, cotangent, inputs)
        return (by_params, *by_inputs, None)[:3] if inputs else by_params

    def plot(
        self,
        x: ArrayLike | None = None,
        *,
        at: ArrayLike | None = None,
        column: int = 0,
        draws: int = 3,
        seed: Seed = 0,
        axes: Axes | Sequence[Axes] | None = None,
    ) -> Axes | Sequence[Axes]:
        """Draw k(x, at) beside draws of f ~ GP(0, k), with matplotlib.

        Args:
            x: Positions on the horizontal axis, by default a few length scales around `at`.
            at: A point, with all its columns. By default they are 0 if k is stationary, and
                otherwise 1.
            column: The column that `x` runs along. The others stay as they are in `at`.
            draws: How many functions to draw. With 0 there is only the first panel.
            seed: Decides the draws.
            axes: A pair of axes, by default those of a new figure.

        Returns:
            The axes.

        >>> from mercer import Matern32
        >>> [panel.get_ylabel() for panel in Matern32().plot()]
        ['k(x, 0)', 'draws from the prior']
        """
        from mercer._kernels.plot import draw

        return draw(self, x, at, column, draws, seed, axes)

    def shift(self, *shifts: Hyperparameter) -> Kernel:
        """k(x − c, y − c), or with two arguments k(x − c₁, y − c₂).

        Args:
            shifts: One or two. Each is a number, or has an entry for each column.

        Returns:
            The shifted kernel.

        >>> from mercer import Linear
        >>> Linear().shift(1).elwise(3, 4)
        array([[6.]])
        """
        return self._with("Shifted", shifts)

    def stretch(self, *lengths: Hyperparameter) -> Kernel:
        """k(x / ℓ, y / ℓ), or with two arguments k(x / ℓ₁, y / ℓ₂).

        Args:
            lengths: One or two length scales. Each is a number, or has an entry for each column.

        Returns:
            The stretched kernel.

        >>> from mercer import EQ
        >>> EQ().stretch([1, 10]).elwise([[0, 0]], [[0, 10]]).round(3)
        array([[0.607]])
        """
        return self._with("Stretched", lengths)

    def select(self, *dims: Columns) -> Kernel:
        """k(x[:, dims], y[:, dims]), or with two arguments one list for each input.

        Args:
            dims: One or two lists of columns. None keeps all, and negative numbers count from
                the end.

        Returns:
            The kernel on those columns.

        >>> from mercer import Linear
        >>> Linear().select([1]).elwise([[100, 3]])
        array([[9.]])
        """
        return self._with("Selected", dims)

    def transform(self, *fs: PointFunction | None) -> Kernel:
        """k(f(x), f(y)), or with two arguments k(f₁(x), f₂(y)).

        Args:
            fs: One or two functions. Each takes a matrix with a row for each point, and maps
                each row by itself. None changes nothing.

        Returns:
            The kernel on the mapped points.

        >>> import numpy as np
        >>> from mercer import Linear
        >>> Linear().transform(np.sqrt).elwise(4, 9)
        array([[6.]])
        """
        return self._with("InputTransformed", fs)

    def diff(self, *derivs: int | None) -> Kernel:
        """∂²k / ∂x[i] ∂y[i], or with two arguments ∂²k / ∂x[i] ∂y[j].

        Args:
            derivs: One or two columns. One of two may be None, which takes no derivative.

        Returns:
            The kernel of the derivative of a process, or its covariance with the process.

        >>> from mercer import EQ
        >>> EQ().stretch(0.5).diff(0).elwise(1)
        array([[4.]])
        """
        return self._derivative(derivs)

    def periodic(self, period: Hyperparameter = 1) -> Kernel:
        """k on (sin 2πx/p, cos 2πx/p) and (sin 2πy/p, cos 2πy/p).

        Args:
            period: The period p > 0. It is a number, or has an entry for each column.

        Returns:
            The periodic kernel.

        >>> from mercer import EQ
        >>> EQ().periodic(7).elwise([0, 3.5, 70], 0).round(3)
        array([[1.   ],
               [0.135],
               [1.   ]])
        """
        return operate("Periodic", (self,), numeric(period, "period"))

    def spherical(self, radius: float = EARTH_RADIUS) -> Kernel:
        """k(s(x), s(y)), with s(λ, φ) = radius·(cos φ cos λ, cos φ sin λ, sin φ).

        The two columns are longitude λ and latitude φ, in degrees. Distances are chords,
        so they are right across the date line and at the poles.

        Args:
            radius: A plain number, in whose unit k's lengths are. The default is the Earth's,
                in kilometres.

        Returns:
            The kernel on the sphere.

        >>> from mercer import Matern12
        >>> k = Matern12().stretch(100).spherical()
        >>> k.elwise([[179.5, 0], [0, 90]], [[-179.5, 0], [120, 90]]).round(3)
        array([[0.329],
               [1.   ]])
        """
        return operate("Spherical", (self,), numeric(radius, "radius"))

    def __reversed__(self) -> Kernel:
        """k(y, x)."""
        return operate("Reversed", (self,))

    @property
    def _stationary(self) -> bool:
        return self._inherited is not None and self._inherited.stationary

    @property
    def stationary(self) -> bool:
        """Whether k is known to depend on x − y alone.

        >>> from mercer import EQ, Linear
        >>> EQ().stretch(2).stationary, (EQ() + Linear()).stationary
        (True, False)
        """
        return ask("stationary", self)
