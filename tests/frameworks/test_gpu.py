"""Every kernel and mean on a real GPU, against Go on the CPU. These skip without one."""

import jax
import numpy as np
import pytest
import torch

import mercer.jax
import mercer.torch  # noqa: F401
from frameworks.cases import NAMES, arguments, function_of
from mercer import EQ, Delta, Linear, Matern52, dense
from mercer.matrix import iqf, logdet

for_torch = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
for_jax = pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX has no GPU")


def results(function, args, device, dtype=torch.float64):
    """Return the value and the gradients of its squares' sum, which must stay on the device."""
    tensors = [torch.tensor(a, dtype=dtype, device=device, requires_grad=True) for a in args]
    value = function(*tensors)
    total = value.square().sum() + 0 * tensors[0].sum()
    found = [value, *torch.autograd.grad(total, tensors, materialize_grads=True)]
    assert {(tensor.device.type, tensor.dtype) for tensor in found} == {(device, dtype)}
    return [tensor.detach().double().cpu().numpy() for tensor in found]


def assert_alike(found, expected, tolerance):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * max(1, abs(b).max()))


@for_torch
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 1e-4)])
@pytest.mark.parametrize("name", NAMES)
def test_torch(name, dtype, tolerance):
    function, args = function_of(name), arguments((2,))
    assert_alike(results(function, args, "cuda", dtype), results(function, args, "cpu"), tolerance)


@for_jax
@pytest.mark.parametrize("name", NAMES)
def test_jax(name):
    function, args = function_of(name, "pairs", "matvec"), arguments((2,))

    @jax.jit
    def both(*args):
        value, pullback = jax.vjp(function, *args)
        return value, *pullback(2 * value)

    found = both(*args)
    assert {device.platform for array in found for device in array.devices()} == {"gpu"}
    assert_alike(found, results(function, args, "cpu"), 1e-11)


@for_torch
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_computes_in_float32(dtype):
    x = torch.randn(50, 3, generator=torch.manual_seed(0)).to("cuda", dtype)
    found, expected = dense(Matern52()(x)), dense(Matern52()(x.float()))
    assert torch.equal(found, expected.to(dtype))


@for_torch
def test_tf32_and_autocast_cost_no_accuracy(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    x = torch.randn(256, 64, generator=torch.manual_seed(0))
    k = (EQ() * Linear()).stretch(8)
    with torch.autocast("cuda"):
        found = [dense(k(x.cuda())).cpu(), k.matvec(x.cuda(), x.cuda(), x.cuda()).cpu()]
    x = x.double().numpy()
    assert_alike(found, [dense(k(x)), k.matvec(x, x, x)], 1e-6)


@for_torch
@pytest.mark.parametrize("name", ["EQ", "Matern52", "periodic", "SpectralMixture"])
def test_compile(name):
    torch.compiler.reset()
    function, args = function_of(name, "same"), arguments()
    compiled = torch.compile(function, fullgraph=True)
    assert_alike(results(compiled, args, "cuda"), results(function, args, "cpu"), 1e-11)


@for_torch
@pytest.mark.parametrize("k", [Matern52(), Linear()], ids=str)
def test_a_log_likelihood(k):
    def function(a, b, s, x, y):
        matrix = (a * k.stretch(s) + b * Delta())(x)
        return logdet(matrix) + dense(iqf(matrix, y)).sum()

    assert_alike(
        results(function, arguments(), "cuda"), results(function, arguments(), "cpu"), 1e-10
    )


@for_torch
def test_matvec_never_holds_the_matrix():
    n = 40_000
    x = torch.randn(n, 3, generator=torch.manual_seed(0)).cuda()
    lengths = torch.ones(3, device="cuda", requires_grad=True)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    EQ().stretch(lengths).matvec(x, x, x[:, 0]).sum().backward()
    assert torch.cuda.max_memory_allocated() - before < 4 * n * n / 5
