"""What a plan does with tensors besides running programs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from mercer import EQ, Coregion, TensorProductMean, dense

OUTPUTS = Coregion([[1.0], [2.0]])


@pytest.mark.parametrize("convert", [torch.tensor, jnp.array])
def test_coregion_refuses_an_output_wherever_values_can_be_seen(convert):
    for k, x in (OUTPUTS, convert([0.0, 2.0])), (Coregion(convert([[1.0], [2.0]])), [0, 2]):
        with pytest.raises(ValueError, match="output numbers from 0 to 1, got 2"):
            k(x)


def test_coregion_gives_nan_where_they_cannot():
    found = jax.jit(OUTPUTS.elwise)(jnp.array([1.0, 2.0]))
    np.testing.assert_array_equal(found, [[4], [np.nan]])


def test_differences_never_drop_a_gradient():
    x, weight = np.array([0.5, 1.0]), torch.tensor(2.0, dtype=torch.float64)
    slope = TensorProductMean(lambda x: torch.sin(weight * torch.as_tensor(x))).diff(0)
    np.testing.assert_allclose(slope(x)[:, 0], 2 * np.cos(2 * x), rtol=1e-9)
    weight.requires_grad_()
    with pytest.raises(TypeError, match="inputs must be tensors of PyTorch"):
        slope(x)
    slope(torch.tensor(x)).sum().backward()
    assert float(weight.grad) == pytest.approx(np.sum(np.cos(2 * x) - 2 * x * np.sin(2 * x)))


def test_second_derivatives_by_a_period():
    x = torch.tensor([[0.0, 0.3], [1.1, -0.4], [2.5, 0.9]], dtype=torch.float64)

    def ours(period):
        return dense(EQ().periodic(period)(x)).sum()

    def plain(period):
        return (torch.cos(2 * np.pi * (x[:, None] - x) / period) - 1).sum(-1).exp().sum()

    period = torch.tensor([1.7, 2.3], dtype=torch.float64)
    found, wanted = (torch.autograd.functional.hessian(f, period) for f in (ours, plain))
    np.testing.assert_allclose(found, wanted, rtol=1e-11)
