"""Random expressions against a naive evaluator, which simplifies nothing."""

import numpy as np
import pytest

import mercer as m
from kernels.examples import Gaussian
from mercer import dense


def distance(x, y):
    return np.linalg.norm(x[:, None] - y[None], axis=-1)


def wave(x):
    return np.sin(x) + x


def hump(x):
    return np.cos(x).sum(-1, keepdims=True)


def constant(c):
    return lambda x, y: np.full((len(x), len(y)), float(c))


LEAVES = [
    (m.EQ(), lambda x, y: np.exp(-(distance(x, y) ** 2) / 2)),
    (m.RQ(2), lambda x, y: (1 + distance(x, y) ** 2 / 4) ** -2),
    (m.Linear(), lambda x, y: x @ y.T),
    (m.OneKernel(), constant(1)),
    (m.ZeroKernel(), constant(0)),
    (m.TensorProductKernel(hump), lambda x, y: hump(x) @ hump(y).T),
    (Gaussian(2), lambda x, y: np.exp(-(distance(x, y) ** 2) / 8)),
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def with_inputs(rng, k, f):
    """Change the inputs, in the one- or the two-argument form. All keep two columns."""
    name, arguments, change = pick(
        rng,
        [
            ("shift", [0, 1, -0.5, [0.5, 2]], np.subtract),
            ("stretch", [1, 2, -0.5, [0.5, 2]], np.divide),
            ("select", [[1, 0], [0, 0], [-1, 1], None], lambda x, c: x[:, c or [0, 1]]),
            ("transform", [wave, np.tanh, None], lambda x, g: g(x) if g else x),
        ],
    )
    chosen = [pick(rng, arguments) for _ in range(rng.integers(1, 3))]
    return getattr(k, name)(*chosen), lambda x, y: f(change(x, chosen[0]), change(y, chosen[-1]))


def tree(rng, depth):
    if depth == 0:
        return pick(rng, LEAVES)
    k, f = tree(rng, depth - 1)
    other, g = (k, f) if rng.random() < 0.25 else tree(rng, rng.integers(depth))
    c = pick(rng, [0, 1, -1, 2, 0.5])

    def circle(x):
        return np.c_[np.sin(2 * np.pi * x[:, 0] / 3), np.cos(2 * np.pi * x[:, 0] / 3)]

    return pick(
        rng,
        [
            lambda: (k + other, lambda x, y: f(x, y) + g(x, y)),
            lambda: (k - other, lambda x, y: f(x, y) - g(x, y)),
            lambda: (k * other, lambda x, y: f(x, y) * g(x, y)),
            lambda: (c * k, lambda x, y: c * f(x, y)),
            lambda: (c - k / 4, lambda x, y: c - f(x, y) / 4),
            lambda: (k**2, lambda x, y: f(x, y) ** 2),
            lambda: (reversed(k), lambda x, y: f(y, x).T),
            lambda: (k.periodic(3).select([0]), lambda x, y: f(circle(x), circle(y))),
            lambda: with_inputs(rng, k, f),
            lambda: with_inputs(rng, k, f),
        ],
    )()


@pytest.mark.parametrize("seed", range(12))
def test_simplification_keeps_values(seed):
    rng = np.random.default_rng(seed)
    x, y, step = *rng.normal(size=(2, 6, 2)), np.array([0, 1e-5])
    for _ in range(40):
        k, f = tree(rng, rng.integers(1, 6))
        wanted = f(x, y)
        close = {"atol": 1e-10 * (1 + abs(wanted).max()), "err_msg": str(k)}
        np.testing.assert_allclose(dense(k(x, y)), wanted, **close)
        np.testing.assert_allclose(dense(k(x)), f(x, x), **close)
        np.testing.assert_allclose(k.elwise(x, y)[:, 0], np.diag(wanted), **close)
        np.testing.assert_allclose(k.matvec(x, y, x), wanted @ x, **close)
        if k.stationary:
            np.testing.assert_allclose(f(x + 0.3, y + 0.3), wanted, **close)
        slope = (f(x, y + step) - f(x, y - step)) / 2e-5
        close["atol"] = 1e-5 * (1 + abs(slope).max() + abs(wanted).max())
        np.testing.assert_allclose(dense(k.diff(None, 1)(x, y)), slope, **close)


def test_equal_kernels_agree():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 4, 2))
    seen, matches = {}, 0
    for _ in range(1500):
        k, f = tree(rng, rng.integers(1, 4))
        matches += k in seen
        np.testing.assert_allclose(f(x, y), seen.setdefault(k, f(x, y)), atol=1e-9, err_msg=str(k))
    assert matches > 300
