"""The kernels that are made of no others. Their formulas are in core/kernel."""

from __future__ import annotations

from typing import Any

from mercer._kernels.expression import argument
from mercer._kernels.kernel import Kernel
from mercer._kernels.tokens import numeric


class _Plain(Kernel):
    def __init__(self) -> None:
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
    noise: the identity matrix, even where points repeat.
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
