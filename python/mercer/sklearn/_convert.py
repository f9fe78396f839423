"""scikit-learn's kernels as Mercer's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels

import mercer
from mercer._kernels.params import Pinned
from mercer.sklearn._kernel import MercerKernel

_MATERN = {0.5: mercer.Matern12, 1.5: mercer.Matern32, 2.5: mercer.Matern52, math.inf: mercer.EQ}


def from_sklearn(kernel: kernels.Kernel, *, n_features: int | None = None) -> mercer.Kernel:
    """Return a kernel of `sklearn.gaussian_process` as Mercer's, with its values and bounds.

    `ExpSineSquared` is a covariance only on one column, so it needs `n_features=1`.
    """

    def converted(k: Any) -> mercer.Kernel:
        shape: mercer.Kernel
        # A subclass may have another formula, so types must match exactly.
        match type(k):
            case kernels.Sum:
                return converted(k.k1) + converted(k.k2)
            case kernels.Product if type(k.k1) is kernels.ConstantKernel:
                return _pinned(k.k1, "constant_value") * converted(k.k2)
            case kernels.Product:
                return converted(k.k1) * converted(k.k2)
            case kernels.Exponentiation:
                if k.exponent < 0 or k.exponent % 1:
                    raise ValueError(f"an exponent must be 0, 1, 2, …, got {k.exponent}")
                return converted(k.kernel) ** int(k.exponent)
            case kernels.ConstantKernel:
                return _pinned(k, "constant_value") * mercer.OneKernel()
            case kernels.WhiteKernel:
                return _pinned(k, "noise_level") * mercer.Delta(0)
            case kernels.DotProduct:
                return _pinned(k, "sigma_0", power=2) + mercer.Linear()
            case kernels.RBF:
                shape = mercer.EQ()
            case kernels.Matern:
                shape = _MATERN[k.nu]() if k.nu in _MATERN else mercer.Matern(k.nu)
            case kernels.RationalQuadratic:
                shape = mercer.RQ(_pinned(k, "alpha"))
            case kernels.ExpSineSquared:
                if n_features != 1:
                    raise ValueError(
                        f"n_features must be 1 for ExpSineSquared, got {n_features}: on more "
                        "columns it is no covariance, so use EQ().stretch(length).periodic(period)"
                    )
                wave = mercer.EQ().stretch(_pinned(k, "length_scale"))
                return wave.periodic(_pinned(k, "periodicity"))
            case kind if kind is MercerKernel:
                return k.kernel
            case kind:
                raise TypeError(
                    "kernel must be made of the covariances of sklearn.gaussian_process.kernels, "
                    f"got {kind.__name__}"
                )
        return shape.stretch(_pinned(k, "length_scale"))

    return converted(kernel)


def _pinned(kernel: Any, name: str, power: int = 1) -> Pinned:
    """Return a power of a hyperparameter, fixed or bounded as it is."""
    value = np.squeeze(getattr(kernel, name)) ** power
    hyperparameter = getattr(kernel, f"hyperparameter_{name}")
    if hyperparameter.fixed:
        return mercer.fixed(value)
    (lower, upper), *others = np.unique(hyperparameter.bounds, axis=0) ** power
    if others:
        raise ValueError(
            f"{name}_bounds must be one pair for all columns, got {hyperparameter.bounds.tolist()}"
        )
    # scikit-learn lets a value start outside its bounds.
    return mercer.param(value, (min(lower, value.min()), max(upper, value.max())))
