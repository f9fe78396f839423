"""Values and gradients that are known to 50 digits, natively and replayed."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from frameworks.adapters import NATIVE, REPLAYED, jax_vmap, torch_backward, torch_func
from mercer import CEQ, EQ, RQ, SHO, Delta, LogKernel, Matern12, Matern32, Matern52, dense

MODES = [*NATIVE, *REPLAYED, jax_vmap]

# A kernel, two points, their precision, the value, and its derivative by x[0].
PAIRS = {
    "far from the origin": (EQ(), [1e8, 1e8], [1e8 + 1, 1e8], "f8", *[0.6065306597126334] * 2),
    "far in float32": (EQ(), [2000, 2000], [2000.5, 2000], "f4", 0.8824969, 0.44124845),
    "a kink": (Matern12(), [3, 4], [3, 4], "f8", 1, 0),
    "a removable pole": (LogKernel(), [1], [1], "f4", 1, 0),
    "a far tail": (CEQ(8), [0], [5], "f8", 7.783068878875608e-51, 3.517795225918328e-49),
    "a huge alpha": (RQ(1e12), [0], [1], "f8", 0.6065306597127092, 0.606530659712406),
    "a whole period": (EQ().periodic(1), [1, 0], [0, 1], "f8", 1, 0),
    "diff of EQ": (EQ().diff(0), [2], [2], "f8", 1, 0),
    "diff of Matern32": (Matern32().diff(0), [2], [2], "f8", 3, 0),
    "diff of Matern52": (Matern52().diff(0), [2], [2], "f8", 5 / 3, 0),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", PAIRS)
def test_pairs_of_points(name, mode):
    k, x, y, dtype, expected, slope = PAIRS[name]
    points = [np.array([point], dtype) for point in (x, y)]
    value, (by_x, by_y) = mode(lambda x, y: dense(k(x, y)), points, np.ones((1, 1), dtype))
    tolerance = 2e-7 if dtype == "f4" else 1e-13
    assert value.dtype == by_x.dtype == dtype
    assert value.item() == pytest.approx(expected, rel=tolerance, abs=0)
    assert by_x[0, 0] == -by_y[0, 0] == pytest.approx(slope, rel=tolerance, abs=0)


@pytest.mark.parametrize("mode", MODES)
def test_a_length_scale_at_repeated_points(mode):
    def function(length):
        return dense(Matern52().stretch(length)([0, 0, 1]))

    (slope,) = mode(function, [np.array(1.0)], np.ones((3, 3)))[1]
    assert slope == pytest.approx(2.305761551541183, rel=1e-14)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("kind", "leading_term"),
    [
        (RQ, lambda r, a: -(r**4) / (8 * a * a)),
        (lambda q: SHO(1, q), lambda r, q: -(r**3) / (6 * q * q)),
    ],
    ids=["RQ", "SHO"],
)
def test_a_shape_at_close_points(kind, leading_term, mode):
    (slope,) = mode(lambda a: dense(kind(a)([1e-13], [0])), [np.array(3.0)], np.ones((1, 1)))[1]
    assert slope == pytest.approx(leading_term(1e-13, 3), rel=1e-12, abs=0)


@pytest.mark.parametrize("mode", MODES)
def test_a_length_scale_for_each_column(mode):
    def function(lengths):
        return dense(EQ().stretch(lengths)([[1, 2]], [[3, 4]]))

    (slopes,) = mode(function, [np.array([5.0, 6.0])], np.ones((1, 1)))[1]
    np.testing.assert_allclose(slopes, [0.02794338076054578, 0.01617093794013066], rtol=1e-14)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("columns", [3, 40])
def test_equal_points_are_at_distance_zero(columns, mode):
    x = np.random.default_rng(0).normal(size=(60, columns)) * 1e3
    k = Matern12().stretch(1e3) + Delta()
    value, gradients = mode(lambda x, y: dense(k(x, y)), [x, x.copy()], np.eye(60))
    assert (value.diagonal() == 2).all()
    assert not np.any(gradients)


@pytest.mark.parametrize("k", [EQ(), Matern12(), Matern52(), RQ(2), LogKernel(), CEQ(1)], ids=str)
def test_replay_is_as_accurate_as_go_in_float32(k):
    rng = np.random.default_rng(0)
    near = 1000 + rng.normal(size=(30, 3)) * np.geomspace(1e-3, 3, 30)[:, None]
    args, weights = [np.float32([0.5, 1, 2]), np.float32(near)], np.ones((30, 30), "f4")

    def results(mode, dtype):
        value, gradients = mode(
            lambda s, x: dense(k.stretch(s)(x)), [a.astype(dtype) for a in args], weights
        )
        return value, *gradients

    for mode in (torch_backward, torch_func):
        for found, exact in zip(results(mode, "f4"), results(torch_backward, "f8"), strict=True):
            np.testing.assert_allclose(found, exact, rtol=0, atol=1e-6 * abs(exact).max())


class Largest(TorchDispatchMode):
    """Notes the size of the largest tensor that is made."""

    entries = 0

    def __torch_dispatch__(self, function, types, args=(), options=None):
        result = function(*args, **options or {})
        sizes = [leaf.numel() for leaf in tree_leaves(result) if torch.is_tensor(leaf)]
        self.entries = max([self.entries, *sizes])
        return result


def test_replay_holds_no_more_than_a_matrix_and_matvec_not_even_that():
    n, columns = 5000, 20
    x, lengths = (
        torch.ones(shape, device="meta", requires_grad=True) for shape in [(n, columns), columns]
    )
    k = Matern52().stretch(lengths)
    with Largest() as matrix:
        dense(k(x)).sum().backward()
    with Largest() as product:
        k.matvec(x, x, x[:, 0]).sum().backward()
    assert product.entries < n * n / 10 < matrix.entries <= n * n
