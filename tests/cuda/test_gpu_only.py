"""What only a real GPU can show."""

import numpy as np
import pytest
import torch
from torch import nn

from mercer import EQ, Matern52, dense, sml
from mercer._runtime import cuda
from mercer.distributions import Normal
from mercer.functional import gaussian_kullback_leibler_divergence as gaussian_kl
from mercer.functional import lp_loss
from mercer.functional import mc_kullback_leibler_divergence as sampled_kl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def inputs(device="cuda"):
    generator = torch.manual_seed(0)
    args = torch.rand(3, generator=generator) + 1, torch.randn(3001, 3, generator=generator)
    return [arg.to(device).requires_grad_() for arg in args]


def loss(s, x):
    k = Matern52().stretch(s)
    total = dense(k(x, x[:700] + 1)).mean() + k.matvec(x, x, x[:, :1]).square().mean()
    return total + lp_loss(x, s, 3.5) + gaussian_kl(x, s, 0.0, 2.0)


def step(*args, loss=loss):
    value = loss(*args)
    return value.detach(), *torch.autograd.grad(value, args)


def network():
    layers = [sml.BayesianLinear(40, 40) for _ in range(9)]
    return sml.FeedForwardNeuralNetwork(nn.Sequential(*layers)).cuda()


@pytest.fixture(autouse=True)
def fused(gpu):
    with gpu.running():
        yield


def test_results_are_the_same_bits_every_time():
    args = inputs()
    torch.testing.assert_close([step(*args) for _ in range(5)], [step(*args)] * 5, rtol=0, atol=0)


def test_nothing_waits_for_the_gpu():
    args, model = inputs(), network()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step(*args)
        sml.MCKullbackLeiblerDivergence(Normal, Normal, 10)(model).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_launches_follow_the_current_stream():
    (s, x), side = inputs(), torch.cuda.Stream()
    expected, late = step(s, x), torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(100_000_000)
        found = step(s.detach().requires_grad_(), late.copy_(x.detach()).requires_grad_())
    side.synchronize()
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def captured(function):
    """Return a CUDA graph of a function, and the results that it writes to."""
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function()
    with torch.cuda.graph(graph, stream=side):
        results = function()
    return graph, results


def test_a_cuda_graph_reads_new_values():
    args = inputs()
    graph, found = captured(lambda: step(*args))
    for arg in args:
        arg.detach().mul_(1.5)
    graph.replay()
    torch.testing.assert_close(found, step(*args), rtol=0, atol=0)


def test_a_cuda_graph_takes_a_network_that_has_been_trained():
    model, divergence = network(), sml.GaussianKullbackLeiblerDivergence()
    weights = list(model.parameters())
    expected = step(*weights, loss=lambda *_: divergence(model))
    graph, found = captured(lambda: step(*weights, loss=lambda *_: divergence(model)))
    graph.replay()
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("whole", [True, False], ids=["network", "tensors"])
def test_a_cuda_graph_draws_afresh(whole):
    model, divergence = network(), sml.MCKullbackLeiblerDivergence(Normal, Normal, 2)
    posterior = Normal(torch.randn(50, device="cuda"), 0.5)
    graph, found = captured(
        lambda: divergence(model) if whole else sampled_kl(posterior, Normal(0.0, 1.0), 2)
    )
    assert len({graph.replay() or found.item() for _ in range(3)}) == 3


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compile(mode):
    torch.compiler.reset()
    args, compiled = inputs(), torch.compile(loss, fullgraph=True, mode=mode)
    for _ in range(3):
        torch.testing.assert_close(step(*args, loss=compiled), step(*args), rtol=1e-4, atol=1e-4)


def test_parameters_on_the_cpu_and_in_double_precision():
    _, x = inputs()
    length = torch.tensor(1.5, dtype=torch.float64, requires_grad=True)
    found = (
        torch.autograd.grad(dense(EQ().stretch(length)(p)).sum(), length) for p in (x, x.cpu())
    )
    torch.testing.assert_close(*found, rtol=1e-5, atol=0)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_device_that_is_not_the_current_one():
    torch.testing.assert_close(step(*inputs("cuda:1")), step(*inputs()), check_device=False)


def test_a_network_takes_two_launches(monkeypatch):
    launches, launch = [], cuda.LaunchPlan.launch
    monkeypatch.setattr(
        cuda.LaunchPlan, "launch", lambda plan, *a: launches.extend(plan._grids) or launch(plan, *a)
    )
    sml.GaussianKullbackLeiblerDivergence()(network()).backward()
    assert len(launches) == 2


def test_large_matvec_needs_little_memory():
    x = torch.randn(200_000, 3, device="cuda")
    lengths = torch.ones(3, device="cuda", requires_grad=True)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    EQ().stretch(lengths).matvec(x, x, x[:, 0]).sum().backward()
    assert torch.cuda.max_memory_allocated() - before < 8e6


def test_large_indices():
    """A matrix of more than 2³² entries."""
    n = 66_000
    if torch.cuda.mem_get_info()[0] < 6 * n * n:
        pytest.skip("needs 26 GB")
    x = torch.linspace(0, 3, n, device="cuda")[:, None]
    matrix = dense(EQ()(x, x.flip(0)))
    rows = x[[0, n // 2, n - 1]].double().cpu().numpy()
    expected = np.exp(-0.5 * (rows - x.flip(0).double().cpu().numpy().T) ** 2)
    np.testing.assert_allclose(matrix[[0, n // 2, n - 1]].cpu(), expected, rtol=1e-5)
    total = sum(part.sum(dtype=torch.float64) for part in matrix.split(1000))
    assert lp_loss(matrix, 0.0, 1).item() == pytest.approx(total.item(), rel=1e-5)
