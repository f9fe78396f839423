"""scikit-learn's kernels as Mercer's."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from sklearn.gaussian_process import kernels

import mercer
from mercer._kernels.params import Pinned
from mercer.sklearn._kernel import MercerKernel

_MATERN = {0.5: mercer.Matern12, 1.5: mercer.Matern32, 2.5: mercer.Matern52, math.inf: mercer.EQ}


def from_sklearn(kernel: kernels.Kernel, *, n_features: int | None = None) -> mercer.Kernel:
    """Return a kernel of `sklearn.gaussian_process` as Mercer's, with its values and bounds.

    A fit tunes of it just what scikit-learn would: a term without a constant gets a fixed
    amplitude of 1, and bounds hold even if a value starts outside them.

    Args:
        kernel: Sums, products and whole powers of scikit-learn's covariances.
        n_features: The number of columns. `ExpSineSquared` is a covariance only on one,
            so it needs `n_features=1`.

    Returns:
        The same covariance function.

    >>> from sklearn.gaussian_process.kernels import RBF, WhiteKernel
    >>> from mercer.sklearn import from_sklearn
    >>> from_sklearn(2.0 * RBF(3.0) + WhiteKernel(0.5))
    2.0 * (EQ() > 3.0) + 0.5 * Delta()
    """

    def with_amplitudes(k: kernels.Kernel) -> mercer.Kernel:
        if type(k) is kernels.Sum:
            return with_amplitudes(k.k1) + with_amplitudes(k.k2)
        return converted(k) if _has_amplitude(k) else mercer.fixed(1.0) * converted(k)

    def converted(k: kernels.Kernel) -> mercer.Kernel:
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

    return with_amplitudes(kernel)


def _has_amplitude(k: kernels.Kernel) -> bool:
    if type(k) is kernels.Product:
        return _has_amplitude(k.k1) or _has_amplitude(k.k2)
    return type(k) in (kernels.ConstantKernel, kernels.WhiteKernel)


def _pinned(kernel: kernels.Kernel, name: str, power: int = 1) -> Pinned:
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
    # scikit-learn lets a value start outside its bounds, which `param` refuses.
    return replace(mercer.param(value), bounds=(float(lower), float(upper)))
