"""Fast, accurate Gaussian-process kernels and Bayesian losses."""

from importlib import import_module as _import_module
from typing import Any as _Any

from mercer._files import load, save
from mercer._imports import when_imported as _when_imported
from mercer._kernels.dispatch import elwise, pairwise
from mercer._kernels.inputs import num_elements
from mercer._kernels.kernel import Kernel
from mercer._kernels.leaves import (
    CEQ,
    EQ,
    RQ,
    SHO,
    ChangePoint,
    Coregion,
    Cosine,
    DecayingKernel,
    Delta,
    Exp,
    Gibbs,
    Linear,
    LogKernel,
    Matern,
    Matern12,
    Matern32,
    Matern52,
    Polynomial,
    SpectralMixture,
    Wendland,
    Wiener,
)
from mercer._kernels.mean import Mean, mean_var, mean_var_diag
from mercer._kernels.params import fixed, param
from mercer._kernels.posterior import PosteriorKernel, PosteriorMean, SubspaceKernel
from mercer._kernels.tokens import identical
from mercer._kernels.wrappers import (
    DerivativeKernel,
    DerivativeMean,
    DividedKernel,
    DividedMean,
    InputTransformedKernel,
    InputTransformedMean,
    OneKernel,
    OneMean,
    PeriodicKernel,
    ProductKernel,
    ProductMean,
    ReversedKernel,
    ScaledKernel,
    ScaledMean,
    SelectedKernel,
    SelectedMean,
    ShiftedKernel,
    ShiftedMean,
    SphericalKernel,
    StretchedKernel,
    StretchedMean,
    SumKernel,
    SumMean,
    TensorProductKernel,
    TensorProductMean,
    ZeroKernel,
    ZeroMean,
)
from mercer._runtime.extension import get_num_threads, set_num_threads
from mercer.matrix import AbstractMatrix, Constant, Dense, Diagonal, LowRank, Woodbury, Zero, dense
from mercer.util import expand, periodicise, perturb, uprank

_when_imported("torch._dynamo", lambda _: _import_module("mercer._kernels.traced"))
_when_imported("threadpoolctl", lambda _: _import_module("mercer._runtime.thread_pool"))

__all__ = [
    "CEQ",
    "EQ",
    "RQ",
    "SHO",
    "AbstractMatrix",
    "ChangePoint",
    "Constant",
    "Coregion",
    "Cosine",
    "DecayingKernel",
    "Delta",
    "Dense",
    "DerivativeKernel",
    "DerivativeMean",
    "Diagonal",
    "DividedKernel",
    "DividedMean",
    "Exp",
    "Gibbs",
    "InputTransformedKernel",
    "InputTransformedMean",
    "Kernel",
    "Linear",
    "LogKernel",
    "LowRank",
    "Matern",
    "Matern12",
    "Matern32",
    "Matern52",
    "Mean",
    "OneKernel",
    "OneMean",
    "PeriodicKernel",
    "Polynomial",
    "PosteriorKernel",
    "PosteriorMean",
    "ProductKernel",
    "ProductMean",
    "ReversedKernel",
    "ScaledKernel",
    "ScaledMean",
    "SelectedKernel",
    "SelectedMean",
    "ShiftedKernel",
    "ShiftedMean",
    "SpectralMixture",
    "SphericalKernel",
    "StretchedKernel",
    "StretchedMean",
    "SubspaceKernel",
    "SumKernel",
    "SumMean",
    "TensorProductKernel",
    "TensorProductMean",
    "Wendland",
    "Wiener",
    "Woodbury",
    "Zero",
    "ZeroKernel",
    "ZeroMean",
    "dense",
    "elwise",
    "expand",
    "fixed",
    "get_num_threads",
    "identical",
    "load",
    "mean_var",
    "mean_var_diag",
    "num_elements",
    "pairwise",
    "param",
    "periodicise",
    "perturb",
    "save",
    "set_num_threads",
    "uprank",
]

# These are imported on first use, to keep `import mercer` quick.
_SUBMODULES = "distributions", "functional", "gp", "interop", "sklearn", "sml", "testing"


def __getattr__(name: str) -> _Any:
    if name not in _SUBMODULES:
        raise AttributeError(f"module 'mercer' has no attribute {name!r}")
    return _import_module(f"mercer.{name}")
