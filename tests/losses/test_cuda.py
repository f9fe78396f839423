"""The losses on a GPU, against the same on the CPU."""

import copy

import pytest
import torch
from torch import nn

from mercer import sml
from mercer.distributions import Laplace, Normal

DEVICE = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def with_gradients(value, tensors):
    assert value.device == tensors[0].device
    return [t.detach().cpu() for t in (value, *torch.autograd.grad(value, tensors))]


@pytest.mark.parametrize("size", [1.0, 1e20])
@pytest.mark.parametrize("ord", [2, 1, 3.5, "inf"])
def test_norms(ord, size):
    torch.manual_seed(0)
    args, loss = [size * torch.randn(shape) for shape in [(30, 40), (40,)]], sml.LpLoss(ord, 1)
    moved = ([a.detach().to(device).requires_grad_() for a in args] for device in (DEVICE, "cpu"))
    torch.testing.assert_close(*(with_gradients(loss(*own), own) for own in moved))


@pytest.mark.parametrize(
    ("divergence", "tolerance"),
    [
        (sml.GaussianKullbackLeiblerDivergence(), 1e-5),
        (sml.GeometricJensenShannonDivergence(0.3), 1e-5),
        (sml.MCKullbackLeiblerDivergence(Normal, Laplace, 500_000), 0.1),
        (sml.GeneralizedJensenShannonDivergence(Normal, Normal, 0.3, 500_000), 0.1),
    ],
)
def test_divergences(divergence, tolerance):
    torch.manual_seed(0)
    model = sml.FeedForwardNeuralNetwork(nn.Sequential(sml.BayesianLinear(3, 2), nn.Tanh()))
    moved = copy.deepcopy(model).to(DEVICE)
    found = (with_gradients(divergence(m), list(m.parameters())) for m in (moved, model))
    torch.testing.assert_close(*found, rtol=1e-4, atol=tolerance)
    assert moved(torch.ones(3, device=DEVICE)).isfinite().all()
