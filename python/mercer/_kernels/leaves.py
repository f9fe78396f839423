"""The named kernels. Their formulas are in core/kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Never

from mercer._kernels.expression import argument
from mercer._kernels.kernel import Kernel
from mercer._kernels.tokens import function, integer, numeric, table, width_of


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
    """exp(−‖x − y‖² / 2): the exponentiated quadratic kernel."""


class CEQ(Kernel, kind="CEQ"):
    """erfc(αr / 4) · exp(−r² / 2) with r = ‖x − y‖: the causal EQ kernel, for α ≥ 0."""

    alpha = argument(0)

    def __init__(self, alpha: Any) -> None:
        self._build(numeric(alpha, "alpha"))


class RQ(Kernel, kind="RQ"):
    """(1 + ‖x − y‖² / 2α)^−α: the rational quadratic kernel, for α > 0."""

    alpha = argument(0)

    def __init__(self, alpha: Any) -> None:
        self._build(numeric(alpha, "alpha"))


class Matern12(_Plain, kind="Matern12"):
    """exp(−‖x − y‖): the Matérn-1/2, or exponential, kernel."""


Exp = Matern12


class Matern32(_Plain, kind="Matern32"):
    """(1 + r) · exp(−r) with r = √3 ‖x − y‖: the Matérn-3/2 kernel."""


class Matern52(_Plain, kind="Matern52"):
    """(1 + r + r² / 3) · exp(−r) with r = √5 ‖x − y‖: the Matérn-5/2 kernel."""


class Linear(_Plain, kind="Linear"):
    """⟨x, y⟩: the linear kernel."""


class Delta(Kernel, kind="Delta"):
    """1 where ‖x − y‖ < ε, and 0 elsewhere: the Kronecker delta kernel.

    On the very same inputs, reached through sums, products and scales alone, it is
    noise: the identity matrix, even where points repeat. With ε = 0 it is nothing else.
    """

    epsilon = argument(0)

    def __init__(self, epsilon: float = 1e-6) -> None:
        self._build(numeric(epsilon, "epsilon"))


class DecayingKernel(Kernel, kind="DecayingKernel"):
    """‖β‖^α / (‖x‖ + ‖y‖ + ‖β‖)^α in the one-norm, for α ≥ 0.

    β is a number, or has an entry for each column.
    """

    alpha, beta = argument(0), argument(1)

    def __init__(self, alpha: Any, beta: Any) -> None:
        self._build(numeric(alpha, "alpha"), numeric(beta, "beta"))


class LogKernel(_Plain, kind="LogKernel"):
    """ln(1 + r) / r with r = ‖x − y‖: the logarithmic kernel."""


class Matern(Kernel, kind="Matern"):
    """2 (z/2)^ν K_ν(z) / Γ(ν) with z = √(2ν) ‖x − y‖: the Matérn kernel of any order ν > 0.

    ν is a plain number, which is not trained.
    """

    nu = argument(0)

    def __init__(self, nu: float) -> None:
        self._build(numeric(nu, "nu"))


class Polynomial(Kernel, kind="Polynomial"):
    """(⟨x, y⟩ + offset)^degree, for an integer degree from 1 to 1,000 and an offset ≥ 0."""

    degree, offset = argument(0), argument(1)

    def __init__(self, degree: int, offset: Any = 1) -> None:
        self._build(integer(degree, "degree"), numeric(offset, "offset"))


class Cosine(Kernel, kind="Cosine"):
    """cos(2π Σ (x − y) / period): a plane wave, and so a covariance in any dimension.

    `period` is a number, or has an entry for each column.
    """

    period = argument(0)

    def __init__(self, period: Any = 1) -> None:
        self._build(numeric(period, "period"))


class SpectralMixture(Kernel, kind="SpectralMixture"):
    """Σ_q weights[q] · exp(−2π² ‖τ · scales[q]‖²) · cos(2π ⟨τ, means[q]⟩) with τ = x − y.

    `means` and `scales` have a row for each weight: a number, or an entry for each column.
    The attributes of those names hold the rows end to end.
    """

    weights, means, scales = argument(0), argument(1), argument(2)

    def __init__(self, weights: Any, means: Any, scales: Any) -> None:
        vector = numeric(weights, "weights")
        count = width_of(vector[0])
        self._build(vector, table(means, "means", count)[0], table(scales, "scales", count)[0])


class Wiener(_Plain, kind="Wiener"):
    """min(x, y): Brownian motion, with the product over columns if there are several.

    It is two-sided: min(|x|, |y|) for inputs of one sign, and otherwise 0.
    """


class Wendland(Kernel, kind="Wendland"):
    """(1 − r)^(j+q) · p(r) for r = ‖x − y‖ < 1, and 0 beyond: a kernel with 2q derivatives.

    q is from 0 to 3, p has degree q, and j = ⌊d/2⌋ + q + 1 for d columns.
    """

    q = argument(0)

    def __init__(self, q: int = 2) -> None:
        self._build(integer(q, "q"))


class Gibbs(Kernel, kind="Gibbs"):
    """Π √(2ℓ(x)ℓ(y) / w) · exp(−Σ (x − y)² / w) over columns, with w = ℓ(x)² + ℓ(y)².

    `lengths` is ℓ. It returns one length scale for each point, or one for each column too.
    """

    lengths = argument(0)

    def __init__(self, lengths: Callable[[Any], Any]) -> None:
        self._build(function(lengths, "lengths"))


class ChangePoint(Kernel, kind="ChangePoint"):
    """(1 − σ(x))(1 − σ(y)) · before(x, y) + σ(x)σ(y) · after(x, y).

    σ(x) = 1 / (1 + exp(−steepness · (x[column] − location))).
    """

    location, steepness, column = argument(0), argument(1), argument(2)

    def __init__(
        self, before: Kernel, after: Kernel, location: Any, steepness: Any = 1, column: int = 0
    ) -> None:
        where = numeric(location, "location"), numeric(steepness, "steepness")
        self._build(*where, integer(column, "column"), kids=(before, after))


class Coregion(Kernel, kind="Coregion"):
    """B[x, y] with B = W Wᵀ + diag(kappa): the covariance between the outputs of a process.

    Inputs are one column of output numbers from 0, and any other value is an error. `W` has
    a row for each output, and its attribute holds them end to end. `kappa` is a number,
    or has an entry for each output.
    """

    W, kappa = argument(0), argument(1)

    def __init__(self, W: Any, kappa: Any = 0) -> None:
        rows, outputs = table(W, "W")
        self._build(rows, numeric(kappa, "kappa"), integer(outputs, "outputs"))
