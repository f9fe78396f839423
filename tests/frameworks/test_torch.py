"""Kernels in PyTorch's modules, transformations and compiler."""

import copy
import io
import itertools
import tracemalloc

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn.functional import softplus

from frameworks.adapters import central_difference, torch_backward
from frameworks.cases import NAMES, arguments, function_of
from mercer import EQ, Delta, Linear, Matern52, ScaledKernel, dense, fixed, pairwise
from mercer._runtime import buffers, replay

X = np.random.default_rng(0).normal(size=(5, 2))


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def kernel(variance, lengths):
    return variance * Matern52().stretch(lengths) + EQ().select([1]).stretch(fixed(2))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.variance = torch.nn.Parameter(torch.tensor(1.5))
        self.lengths = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
        self.kernel = kernel(self.variance, self.lengths)

    def forward(self, x):
        return dense(self.kernel(x))


def saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_copied_module_trains_its_own_parameters(duplicate):
    original, x = Model(), torch.tensor(X)
    before = original(x).detach()
    model = duplicate(original).double()
    model(x).sum().backward()
    torch.optim.SGD(model.parameters(), 0.01).step()

    trained = kernel(model.variance.item(), model.lengths.tolist())
    assert model.variance != 1.5
    np.testing.assert_allclose(model(x).detach(), dense(trained(X)))
    assert original.variance.grad is None
    assert torch.equal(original(x), before)
    original.load_state_dict(model.state_dict())
    np.testing.assert_allclose(original(x).detach(), dense(trained(X)), rtol=1e-6)


def test_a_network_transforms_the_points_and_is_trained():
    torch.manual_seed(0)
    net, x = torch.nn.Linear(2, 3).double(), torch.tensor(X)
    found = torch.autograd.grad(dense(EQ().transform(net)(x)).sum(), net.weight)
    by_hand = (net(x)[:, None] - net(x)).square().sum(-1).mul(-0.5).exp()
    torch.testing.assert_close(found, torch.autograd.grad(by_hand.sum(), net.weight))
    assert EQ().transform(net.bfloat16())(x.bfloat16()).dtype is torch.bfloat16


def test_the_native_path_holds_only_the_matrix():
    n = 1000
    x, weights = torch.randn(n, 8, requires_grad=True), torch.randn(n, n)
    k = Matern52().stretch(torch.ones(8, requires_grad=True))
    dense(k(x)).backward(weights)
    # Otherwise the first call's memory would serve again, and go uncounted.
    buffers._idle.clear()
    tracemalloc.start()
    with torch.profiler.profile(profile_memory=True) as profile:
        dense(k(x)).backward(weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 4 * n * n < peak < 6 * n * n
    assert max(event.cpu_memory_usage for event in profile.events()) < n * n / 4


def test_results_can_be_written_to_and_inputs_are_guarded():
    x = torch.tensor(X, requires_grad=True)
    dense(EQ()(x)).diagonal().add_(1).sum().backward()
    assert not x.grad.any()

    points = torch.tensor(X)
    low_rank, matrix = Linear()(points), dense(EQ()(points, x))
    points.zero_()
    np.testing.assert_allclose(dense(low_rank), X @ X.T)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        matrix.sum().backward()


def test_devices_do_not_mix():
    x, elsewhere = torch.tensor(X), torch.ones(2, device="meta")
    assert dense(EQ().stretch(elsewhere)(X)).is_meta
    for call in (lambda: EQ()(x, x.to("meta")), lambda: EQ().stretch(elsewhere)(x)):
        with pytest.raises(ValueError, match="one device"):
            call()


@pytest.mark.parametrize("name", ["Matern52", "periodic", "diff of a custom", "posterior"])
def test_hessians_of_torch_func(name, monkeypatch):
    monkeypatch.setattr(replay, "BLOCK_ENTRIES", 8)
    a, b, s, x, y = map(torch.tensor, arguments())

    def total(s):
        return function_of(name, "same", "matvec")(a, b, s, x, y).square().sum()

    def gradient(s):
        return torch_backward(total, [s], np.ones(()))[1][0]

    expected = [central_difference(gradient, [s.numpy()], [way]) for way in np.eye(2)]
    for outer, inner in itertools.product([torch.func.jacfwd, torch.func.jacrev], repeat=2):
        np.testing.assert_allclose(outer(inner(total))(s), expected, rtol=1e-7)
    for hessian in (
        torch.func.vmap(torch.func.hessian(total))(s[None])[0],
        torch.autograd.functional.hessian(total, s, vectorize=True),
    ):
        np.testing.assert_allclose(hessian, expected, rtol=1e-7)


def assert_alike(compiled, function, args):
    weights = np.random.default_rng(0).normal(size=function(*args).shape)
    (found, gradients), (value, expected) = (
        torch_backward(each, args, weights) for each in (compiled, function)
    )
    for pair in zip([found, *gradients], [value, *expected], strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-12, atol=1e-13)


# These hold users' code or factorisations, or give matrices whose `dense` is a graph break.
BROKEN_UP = ("Gibbs", "Coregion", "Linear", "transform", "function", "custom", "posterior")
BROKEN_UP += ("subspace", "constant", "zero")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("error:Dynamo")
def test_compile(name):
    whole = name != "mean" and not any(part in name for part in BROKEN_UP)
    function = function_of(name, "pairs")
    compiled = torch.compile(function, backend="aot_eager", fullgraph=whole)
    assert_alike(compiled, function, arguments())


def test_compile_every_way_to_evaluate():
    def function(a, b, s, x, y):
        k = a * EQ() + Delta(epsilon=1e-3) * b
        # Points repeat, so noise differs from a comparison of values.
        matrices = [k(x), k(x, y=x), pairwise(k, x, x), k.pairwise(x, x + 0)]
        return torch.cat([*map(dense, matrices), k.elwise(x, y), k.matvec(x, x, y)], -1)

    def on_tensors(*args):
        return function(*map(torch.as_tensor, args))

    assert_alike(
        torch.compile(function, backend="aot_eager", fullgraph=True), on_tensors, arguments()
    )


def test_compile_a_module_once_for_all_sizes_and_values():
    model, counter = Model().double(), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, backend=counter, fullgraph=True, dynamic=True)
    for n in (3, 4, 5):
        model.variance.data += 1
        torch.testing.assert_close(compiled(torch.tensor(X[:n])), model(torch.tensor(X[:n])))
    assert counter.frame_count == 1


def test_compile_once_for_kernels_that_are_built_anew():
    counter, x = CompileCounterWithBackend("aot_eager"), torch.tensor(X)
    compiled = torch.compile(lambda k: dense(k(x, x + 1)), backend=counter, fullgraph=True)
    for raw in torch.arange(3.0):
        k = softplus(raw) * EQ().stretch(softplus(raw))
        torch.testing.assert_close(compiled(k), dense(k(x, x + 1)))
    assert counter.frame_count == 1


def test_compile_follows_python_numbers():
    compiled = torch.compile(lambda x, c: dense(EQ().stretch(c)(x)), backend="aot_eager")
    for c in (1.5, 2.5, 3.5):
        np.testing.assert_allclose(compiled(torch.tensor(X), c), dense(EQ().stretch(c)(X)))


def test_a_kernel_can_leave_a_compiled_function():
    variance = torch.tensor(2.0)
    k = torch.compile(lambda a: a * EQ().stretch([1, 2]), backend="eager", fullgraph=True)(variance)
    assert k == variance * EQ().stretch([1, 2])
    assert isinstance(k, ScaledKernel)


def test_compile_with_the_default_backend():
    def function(a, b, s, x, y):
        return dense((a * Matern52().stretch(s) + b)(x, y))

    assert_alike(torch.compile(function, fullgraph=True), function, arguments())


def test_an_exported_module_needs_no_mercer():
    model, x = Model(), torch.tensor(X).float()
    program = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    assert "mercer." not in program.graph_module.code
    torch.testing.assert_close(program.module()(x[:3]), model(x[:3]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[1::2, 1:],
        lambda a: a.T[:, :2],
        lambda a: a[:1].expand(4, 3),
        lambda a: a.T[None, 2:, :1],
        lambda a: a[:0],
        lambda a: torch.complex(a, a).conj().imag,
    ],
    ids=["offset", "transposed", "expanded", "one entry", "empty", "negated"],
)
def test_go_reads_any_view_of_a_tensor(view, dtype):
    generator = torch.Generator().manual_seed(0)
    points = torch.rand(6, 3, dtype=dtype, generator=generator, requires_grad=True)
    scale = torch.full((1, 1), 1.5, dtype=dtype, requires_grad=True)
    x = view(points)
    found = dense(EQ().stretch(scale).shift(0.5, 0)(x))
    differences = x[..., :, None, :] - 0.5 - x[..., None, :, :]
    expected = torch.exp(-(differences / scale).square().sum(-1) / 2)
    seed = torch.rand(expected.shape, dtype=dtype, generator=generator).mT
    ours, theirs = (
        torch.autograd.grad(matrix, [points, scale], seed, retain_graph=True)
        for matrix in (found, expected)
    )
    torch.testing.assert_close([found, *ours], [expected, *theirs])


def test_each_call_sees_how_its_tensors_have_changed():
    x, length = torch.tensor(X), torch.tensor(2.0, dtype=torch.float64)
    k = EQ().stretch(length)
    for change in [
        lambda: None,
        length.requires_grad_,
        lambda: x.resize_(3, 2),
        lambda: setattr(x, "data", x.data.float()),
        lambda: length.data.fill_(0.5),
        x.requires_grad_,
        lambda: length.requires_grad_(False),
    ]:
        change()
        found = dense(k(x))
        expected = (-0.5 * ((x[:, None] - x) / length).square().sum(-1)).exp()
        torch.testing.assert_close(found, expected)
        leaves = [tensor for tensor in (x, length) if tensor.requires_grad]
        assert found.requires_grad == bool(leaves)
        if leaves:
            gradients = (torch.autograd.grad(each.sum(), leaves) for each in (found, expected))
            torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-5)
