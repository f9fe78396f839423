"""Bayesian twins of PyTorch's linear and convolutional layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import nn
from torch.nn import functional

from mercer._losses import checks
from mercer.sml.baseclass import NormalBayesianLayer

_Size = int | tuple[int, ...]


class BayesianLinear(NormalBayesianLayer):
    """y = x·Wᵀ + b, with a normal distribution for each entry of W and b.

    The first three arguments are those of `torch.nn.Linear`, and the others those of
    `NormalBayesianLayer`.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        sampling: bool = True,
        prior_mu: float = 0.0,
        prior_sigma: float = 0.1,
        posterior_mu_initial: tuple[float, float] = (0.0, 0.1),
        posterior_rho_initial: tuple[float, float] = (-3.0, 0.1),
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        rows = checks.integer(out_features, "out_features")
        columns = checks.integer(in_features, "in_features")
        shapes: Any = {"weight": (rows, columns), "bias": rows if bias else None}
        starts = posterior_mu_initial, posterior_rho_initial
        super().__init__(shapes, sampling, prior_mu, prior_sigma, *starts, device, dtype)
        self.in_features, self.out_features, self.bias = columns, rows, bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Apply the layer along the last dimension, with one draw of the weights."""
        return functional.linear(x, *self.get_bayesian_weights())

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias}, {super().extra_repr()}"


class _BayesianConv(NormalBayesianLayer):
    _twin: ClassVar[type[Any]]
    _convolve: ClassVar[Callable[..., torch.Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Size,
        stride: _Size = 1,
        padding: _Size | str = 0,
        dilation: _Size = 1,
        groups: int = 1,
        bias: bool = True,
        sampling: bool = True,
        prior_mu: float = 0.0,
        prior_sigma: float = 0.1,
        posterior_mu_initial: tuple[float, float] = (0.0, 0.1),
        posterior_rho_initial: tuple[float, float] = (-3.0, 0.1),
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        padding_mode: str = "zeros",
    ) -> None:
        inputs = checks.integer(in_channels, "in_channels")
        outputs = checks.integer(out_channels, "out_channels")
        # PyTorch's own layer checks the rest, and allocates nothing on this device.
        geometry = kernel_size, stride, padding, dilation, groups
        twin = self._twin(inputs, outputs, *geometry, padding_mode=padding_mode, device="meta")
        shapes: Any = {"weight": tuple(twin.weight.shape), "bias": outputs if bias else None}
        starts = posterior_mu_initial, posterior_rho_initial
        super().__init__(shapes, sampling, prior_mu, prior_sigma, *starts, device, dtype)
        self.in_channels, self.out_channels, self.bias = inputs, outputs, bias
        self.kernel_size, self.stride, self.dilation = twin.kernel_size, twin.stride, twin.dilation
        self.padding, self.padding_mode, self.groups = twin.padding, padding_mode, groups
        self._margins = twin._reversed_padding_repeated_twice

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Apply the layer, with one draw of the weights."""
        padding = self.padding
        if self.padding_mode != "zeros":
            x, padding = functional.pad(x, self._margins, self.padding_mode), 0
        weights = self.get_bayesian_weights()
        return type(self)._convolve(x, *weights, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        options = ("kernel_size", "stride", "padding", "dilation", "groups", "bias")
        listed = ", ".join(f"{name}={getattr(self, name)!r}" for name in options)
        return f"{self.in_channels}, {self.out_channels}, {listed}, {super().extra_repr()}"


class BayesianConv1d(_BayesianConv):
    """y = W ⋆ x + b along one dimension, with a normal distribution for each entry of W and b.

    The arguments are those of `torch.nn.Conv1d`, and then of `NormalBayesianLayer`.
    """

    _twin, _convolve = nn.Conv1d, functional.conv1d


class BayesianConv2d(_BayesianConv):
    """y = W ⋆ x + b along two dimensions, with a normal distribution for each entry of W and b.

    The arguments are those of `torch.nn.Conv2d`, and then of `NormalBayesianLayer`.
    """

    _twin, _convolve = nn.Conv2d, functional.conv2d


class BayesianConv3d(_BayesianConv):
    """y = W ⋆ x + b along three dimensions, with a normal distribution for each entry of W and b.

    The arguments are those of `torch.nn.Conv3d`, and then of `NormalBayesianLayer`.
    """

    _twin, _convolve = nn.Conv3d, functional.conv3d
