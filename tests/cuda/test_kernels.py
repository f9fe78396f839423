"""Kernels through the CUDA back end, against Go on the CPU."""

import numpy as np
import pytest
import torch

import mercer.torch  # noqa: F401
from frameworks.cases import JOBS, NAMES, arguments, function_of
from mercer import EQ, RQ, Cosine, Delta, Gibbs, Linear, Matern12, Matern52, dense

F32, F64 = torch.float32, torch.float64


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def matern(s, x, y):
    return dense(Matern52().stretch(s)(x, y))


@pytest.mark.parametrize("dtype", [F64, F32] if torch.cuda.is_available() else [F64], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_every_kernel_and_mean(gpu, name, dtype):
    # On the emulator the jobs take turns, since each is compiled several times.
    jobs = [[*JOBS][NAMES.index(name) % len(JOBS)]] if gpu.emulator else []
    tolerance = 1e-11 if dtype is F64 else 1e-4
    gpu.compare(function_of(name, *jobs), arguments((2,)), dtype, tolerance=tolerance)


@pytest.mark.parametrize(
    ("x", "y", "dtype"),
    [
        ((1, 3), (1, 3), F32),
        ((131, 3), (517, 3), F32),
        ((9001, 3), (2, 3), F64),
        ((3, 17), (6007, 17), F32),
        ((211, 9, 2), (211, 11, 2), F64),
        ((2, 1, 67, 2), (3, 45, 2), F64),
    ],
)
def test_odd_sizes(gpu, x, y, dtype):
    gpu.compare(matern, [np.linspace(1, 3, x[-1]), *normal(x, y)], dtype)


@pytest.mark.parametrize(("rows", "cols"), [(301, 403), (2, 9001)])
def test_matvec(gpu, rows, cols):
    def product(a, x, y, v):
        return (EQ().stretch(a) + Delta()).matvec(x, y, v)

    gpu.compare(product, [1.5, *normal((rows, 3), (cols, 3), (cols, 2))], F32)


@pytest.mark.parametrize("seed", range(60 if torch.cuda.is_available() else 2))
def test_random_shapes(gpu, seed):
    """Sizes, batches, strides and wanted gradients decide how a call is tiled."""
    rng = np.random.default_rng(seed)
    batch, width = rng.integers(1, 6, rng.integers(3)), int(rng.choice([1, 2, 5, 16, 33]))
    rows, cols = np.exp(rng.uniform(0, 6 if gpu.emulator else 7.5, 2)).astype(int)
    shapes = [(*np.where(rng.random(len(batch)) < 0.3, 1, batch), n, width) for n in (rows, cols)]
    is_product, is_turned = rng.random(2) < 0.4

    def function(s, x, y):
        k = Matern52().stretch(s) + EQ() * Linear()
        x = x.mT.contiguous().mT if is_turned else x
        return k.matvec(x, y, y[..., :2].abs()) if is_product else dense(k(x, y)).mT

    args = [np.full(width, np.sqrt(width)), *normal(*shapes)]
    gpu.compare(function, args, [F32, F64][seed % 2], slice(*sorted(rng.choice(4, 2, False))))


def test_elwise_of_many_points(gpu):
    args = [np.array([1.0, 2.0]), *normal((3, 1, 1201, 2), (5, 1201, 2))]
    gpu.compare(lambda s, x, y: Matern12().stretch(s).elwise(x, y), args, F32)


def test_views(gpu):
    def of_views(s, x, y):
        return matern(s[::2], x.mT[1::2], y[:1].expand(5, 3)).mT

    gpu.compare(of_views, [np.linspace(1, 2, 6), *normal((3, 15), (2, 3))], F32)


def test_points_wider_than_a_thread_holds(gpu):
    s, x, y = (gpu.tensor(a) for a in (np.linspace(5, 9, 65), *normal((7, 65), (5, 65))))
    expected = torch.autograd.grad(matern(s.requires_grad_().cpu(), x.cpu(), y.cpu()).sum(), s)
    with gpu.running(may_replay=True):
        torch.testing.assert_close(torch.autograd.grad(matern(s, x, y).sum(), s), expected)


@pytest.mark.parametrize("k", [Matern52(), Gibbs(lambda x: 1 + x * x) * Cosine(3)], ids=str)
def test_symmetry_is_exact(gpu, k):
    x = gpu.tensor(*normal((2, 601, 2)), F32)
    expected = dense(k(x.cpu().double()))
    with gpu.running():
        found = dense(k(x))
    assert torch.equal(found, found.mT)
    torch.testing.assert_close(found.cpu().double(), expected, rtol=0, atol=1e-5)


def test_values_keep_their_digits(gpu):
    """Far from the origin, and down to subnormal results."""
    distances = np.linspace(0, 14, 225)
    x, y = gpu.tensor([[8192.0]], F32), gpu.tensor(8192 + distances[:, None], F32)
    with gpu.running():
        found = dense(EQ()(x, y)).cpu().numpy()[0]
    assert found[0] == 1
    np.testing.assert_allclose(found, np.exp(-(distances**2) / 2), rtol=1e-5, atol=3e-45)


def test_a_nan_spoils_only_its_row(gpu):
    x, y = (gpu.tensor(a, F32) for a in normal((5, 3), (4, 3)))
    x[4, 1] = np.nan
    with gpu.running():
        spoiled = matern(gpu.tensor(np.ones(3), F32), x, y).isnan()
    assert spoiled[4].all() and not spoiled[:4].any()


def test_a_tensor_parameter_of_the_wrong_sign_gives_nan(gpu):
    x = gpu.tensor(*normal((4, 3)), F32)
    with gpu.running():
        assert dense(RQ(gpu.tensor(-1.0))(x)).isnan().all()


def test_second_derivatives_and_empty_inputs_are_replayed(gpu):
    def hessian(s, x):
        return torch.autograd.functional.hessian(lambda s: matern(s, x, 2 * x).sum(), s)

    s, x = gpu.tensor([1, 2, 3], F32), gpu.tensor(*normal((4, 3)), F32)
    expected = hessian(s.cpu(), x.cpu())
    with gpu.running(may_replay=True):
        torch.testing.assert_close(hessian(s, x).cpu(), expected)
        assert dense((EQ() + Linear())(x[:0], x)).shape == (0, 4)
