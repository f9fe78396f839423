"""The named kernels. Their formulas are in core/kernel."""

from __future__ import annotations

from typing import Never

from mercer._kernels.expression import argument
from mercer._kernels.kernel import Kernel
from mercer._kernels.params import Pinned
from mercer._kernels.tokens import (
    Hyperparameter,
    PointFunction,
    function,
    integer,
    numeric,
    table,
    width_of,
)
from mercer._typing import ArrayLike


class _Plain(Kernel):
    def __init__(self, *nothing: Never) -> None:
        if nothing:
            call = f"{type(self).__name__}()"
            raise TypeError(
                f"{call} takes no argument, got {len(nothing)}: "
                f"write {call}.stretch(length) for a length scale, or {call}(x) for its matrix"
            )
        self._build()


class EQ(_Plain, kind="EQ"):
    """exp(−‖x − y‖² / 2): the exponentiated quadratic kernel.

    >>> from mercer import EQ, dense
    >>> dense(EQ()(0, [0, 1, 2])).round(3)
    array([[1.   , 0.607, 0.135]])
    """


class CEQ(Kernel, kind="CEQ"):
    """erfc(αr / 4) · exp(−r² / 2) with r = ‖x − y‖: the causal EQ kernel, for α ≥ 0.

    Args:
        alpha: α. At 0 this is `EQ`.

    >>> from mercer import CEQ, dense
    >>> dense(CEQ(2)(0, [0, 1, 2])).round(3)
    array([[1.   , 0.291, 0.021]])
    """

    alpha = argument(0)

    def __init__(self, alpha: Hyperparameter) -> None:
        self._build(numeric(alpha, "alpha"))


class RQ(Kernel, kind="RQ"):
    """(1 + ‖x − y‖² / 2α)^−α: the rational quadratic kernel, for α > 0.

    Args:
        alpha: α. As it grows, this tends to `EQ`.

    >>> from mercer import RQ, dense
    >>> dense(RQ(0.5)(0, [0, 1, 2])).round(3)
    array([[1.   , 0.707, 0.447]])
    """

    alpha = argument(0)

    def __init__(self, alpha: Hyperparameter) -> None:
        self._build(numeric(alpha, "alpha"))


class Matern12(_Plain, kind="Matern12"):
    """exp(−‖x − y‖): the Matérn-1/2, or exponential, kernel.

    >>> from mercer import Matern12, dense
    >>> dense(Matern12()(0, [0, 1, 2])).round(3)
    array([[1.   , 0.368, 0.135]])
    """


Exp = Matern12


class Matern32(_Plain, kind="Matern32"):
    """(1 + r) · exp(−r) with r = √3 ‖x − y‖: the Matérn-3/2 kernel.

    >>> from mercer import Matern32, dense
    >>> dense(Matern32()(0, [0, 1, 2])).round(3)
    array([[1.   , 0.483, 0.14 ]])
    """


class Matern52(_Plain, kind="Matern52"):
    """(1 + r + r² / 3) · exp(−r) with r = √5 ‖x − y‖: the Matérn-5/2 kernel.

    >>> from mercer import Matern52, dense
    >>> dense(Matern52()(0, [0, 1, 2])).round(3)
    array([[1.   , 0.524, 0.139]])
    """


class Linear(_Plain, kind="Linear"):
    """⟨x, y⟩: the linear kernel.

    >>> from mercer import Linear, dense
    >>> dense(Linear()(3, [0, 1, 2])).round(3)
    array([[0., 3., 6.]])
    """


class Delta(Kernel, kind="Delta"):
    """1 where ‖x − y‖ < ε, and 0 elsewhere: the Kronecker delta kernel.

    On the very same inputs, reached through sums, products and scales alone, it is
    noise: the identity matrix, even where points repeat. With ε = 0 it is nothing else.

    Args:
        epsilon: ε ≥ 0, a plain number.

    >>> from mercer import Delta, dense
    >>> dense(Delta()([5, 5])).tolist(), dense(Delta()([5, 5], [5, 6])).tolist()
    ([[1.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, 0.0]])
    """

    epsilon = argument(0)

    def __init__(self, epsilon: float = 1e-6) -> None:
        self._build(numeric(epsilon, "epsilon"))


class DecayingKernel(Kernel, kind="DecayingKernel"):
    """‖β‖^α / (‖x‖ + ‖y‖ + ‖β‖)^α in the one-norm, for α ≥ 0.

    Args:
        alpha: α.
        beta: β. It is a number, or has an entry for each column.

    >>> from mercer import DecayingKernel, dense
    >>> dense(DecayingKernel(1, 2)(0, [0, 1, 2])).round(3)
    array([[1.   , 0.667, 0.5  ]])
    """

    alpha, beta = argument(0), argument(1)

    def __init__(self, alpha: Hyperparameter, beta: Hyperparameter) -> None:
        self._build(numeric(alpha, "alpha"), numeric(beta, "beta"))


class LogKernel(_Plain, kind="LogKernel"):
    """ln(1 + r) / r with r = ‖x − y‖: the logarithmic kernel.

    >>> from mercer import LogKernel, dense
    >>> dense(LogKernel()(0, [0, 1, 2])).round(3)
    array([[1.   , 0.693, 0.549]])
    """


class Matern(Kernel, kind="Matern"):
    """2 (z/2)^ν K_ν(z) / Γ(ν) with z = √(2ν) ‖x − y‖: the Matérn kernel of any order ν > 0.

    Args:
        nu: ν, a plain number that is not trained. The kernel has fewer than 2ν derivatives.

    >>> from mercer import Matern, dense
    >>> dense(Matern(1)(0, [0, 1, 2])).round(3)
    array([[1.   , 0.444, 0.14 ]])
    """

    nu = argument(0)

    def __init__(self, nu: float) -> None:
        self._build(numeric(nu, "nu"))


class Polynomial(Kernel, kind="Polynomial"):
    """(⟨x, y⟩ + offset)^degree, for an integer degree from 1 to 1,000 and an offset ≥ 0.

    Args:
        degree: The power.
        offset: What is added to the inner product.

    >>> from mercer import Polynomial, dense
    >>> dense(Polynomial(2)(3, [0, 1, 2])).round(3)
    array([[ 1., 16., 49.]])
    """

    degree, offset = argument(0), argument(1)

    def __init__(self, degree: int, offset: Hyperparameter = 1) -> None:
        self._build(integer(degree, "degree"), numeric(offset, "offset"))


class Cosine(Kernel, kind="Cosine"):
    """cos(2π Σ (x − y) / period): a plane wave, and so a covariance in any dimension.

    Args:
        period: The period. It is a number, or has an entry for each column.

    >>> from mercer import Cosine, dense
    >>> dense(Cosine(6)(0, [0, 1, 2])).round(3)
    array([[ 1. ,  0.5, -0.5]])
    """

    period = argument(0)

    def __init__(self, period: Hyperparameter = 1) -> None:
        self._build(numeric(period, "period"))


class SHO(Kernel, kind="SHO"):
    """exp(−ζτ) · (cos ητ + ζ · sin(ητ) / η): a damped harmonic oscillator that white noise drives.

    Here τ = omega · |x − y|, ζ = 1 / (2q) and η = √(1 − ζ²). It continues smoothly through
    q = 1/2, where it is a Matérn 3/2, into hyperbolic functions. Several columns give the
    product over them.

    Args:
        omega: The undamped angular frequency, in radians for each unit of the inputs.
        q: The quality factor. Above 1/2 the kernel oscillates, for about q / π cycles.

    >>> from mercer import SHO, dense
    >>> dense(SHO(3.14, 10)(0, [0, 1, 2])).round(3)
    array([[ 1.   , -0.854,  0.73 ]])
    """

    omega, q = argument(0), argument(1)

    def __init__(self, omega: Hyperparameter = 1, q: Hyperparameter = 1) -> None:
        self._build(numeric(omega, "omega"), numeric(q, "q"))


class SpectralMixture(Kernel, kind="SpectralMixture"):
    """Σ_q weights[q] · exp(−2π² ‖τ · scales[q]‖²) · cos(2π ⟨τ, means[q]⟩) with τ = x − y.

    The attributes `means` and `scales` hold their rows end to end.

    Args:
        weights: The variance of each component.
        means: The frequencies, with a row for each weight: a number, or an entry for each column.
        scales: The standard deviations of the frequencies, in the same form.

    >>> from mercer import SpectralMixture, dense
    >>> dense(SpectralMixture([1, 2], [0, 0.5], [0.1, 0.1])(0, [0, 1, 2])).round(3)
    array([[ 3.   , -0.821,  1.362]])
    """

    weights, means, scales = argument(0), argument(1), argument(2)

    def __init__(
        self, weights: Hyperparameter, means: ArrayLike | Pinned, scales: ArrayLike | Pinned
    ) -> None:
        vector = numeric(weights, "weights")
        count = width_of(vector[0])
        self._build(vector, table(means, "means", count)[0], table(scales, "scales", count)[0])


class Wiener(_Plain, kind="Wiener"):
    """min(x, y): Brownian motion, with the product over columns if there are several.

    It is two-sided: min(|x|, |y|) for inputs of one sign, and otherwise 0.

    >>> from mercer import Wiener, dense
    >>> dense(Wiener()(2, [-1, 1, 3])).round(3)
    array([[0., 1., 2.]])
    """


class Wendland(Kernel, kind="Wendland"):
    """(1 − r)^(j+q) · p(r) for r = ‖x − y‖ < 1, and 0 beyond: a kernel with 2q derivatives.

    q is from 0 to 3, p has degree q, and j = ⌊d/2⌋ + q + 1 for d columns.

    Args:
        q: The smoothness.

    >>> from mercer import Wendland, dense
    >>> dense(Wendland(1)(0, [0, 0.4, 1])).round(3)
    array([[1.   , 0.475, 0.   ]])
    """

    q = argument(0)

    def __init__(self, q: int = 2) -> None:
        self._build(integer(q, "q"))


class Gibbs(Kernel, kind="Gibbs"):
    """Π √(2ℓ(x)ℓ(y) / w) · exp(−Σ (x − y)² / w) over columns, with w = ℓ(x)² + ℓ(y)².

    Args:
        lengths: The function ℓ. It takes a matrix of points, and returns one length scale for each,
            or one for each column too.

    >>> from mercer import Gibbs, dense
    >>> dense(Gibbs(lambda x: 1 + x)(0, [0, 1, 2])).round(3)
    array([[1.   , 0.732, 0.519]])
    """

    lengths = argument(0)

    def __init__(self, lengths: PointFunction) -> None:
        self._build(function(lengths, "lengths"))


class ChangePoint(Kernel, kind="ChangePoint"):
    """(1 − σ(x))(1 − σ(y)) · before(x, y) + σ(x)σ(y) · after(x, y).

    σ(x) = 1 / (1 + exp(−steepness · (x[column] − location))).

    Args:
        before: The kernel below the location.
        after: The kernel above it.
        location: Where they weigh the same.
        steepness: One over the width of the change.
        column: The column along which they change.

    >>> from mercer import EQ, ChangePoint
    >>> ChangePoint(EQ(), 4 * EQ(), location=0, steepness=10).elwise([-1, 1]).round(3)
    array([[1.],
           [4.]])
    """

    location, steepness, column = argument(0), argument(1), argument(2)

    def __init__(
        self,
        before: Kernel,
        after: Kernel,
        location: Hyperparameter,
        steepness: Hyperparameter = 1,
        column: int = 0,
    ) -> None:
        where = numeric(location, "location"), numeric(steepness, "steepness")
        self._build(*where, integer(column, "column"), kids=(before, after))


class Coregion(Kernel, kind="Coregion"):
    """B[x, y] with B = W Wᵀ + diag(kappa): the covariance between the outputs of a process.

    Inputs are one column of output numbers from 0, and any other value is an error.

    Args:
        W: A matrix with a row for each output. The attribute holds the rows end to end.
        kappa: The variance that no other output shares: a number, or an entry for each output.

    >>> from mercer import Coregion, dense
    >>> dense(Coregion([[1], [-2]], kappa=0.5)([0, 1]))
    array([[ 1.5, -2. ],
           [-2. ,  4.5]])
    """

    W, kappa = argument(0), argument(1)

    def __init__(self, W: ArrayLike | Pinned, kappa: Hyperparameter = 0) -> None:
        rows, outputs = table(W, "W")
        self._build(rows, numeric(kappa, "kappa"), integer(outputs, "outputs"))
