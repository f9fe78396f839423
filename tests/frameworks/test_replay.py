"""Every operation of the formula language, replayed and compared with Go."""

import numpy as np
import pytest

from frameworks.adapters import NATIVE, REPLAYED, TWICE, autograd_vjp, central_difference
from mercer._backends import Parameters, framework_of
from mercer._runtime import replay
from mercer._runtime.program import COLS, FIXED, PAIRS, ROWS, Program


class Builder:
    """Writes a program of a vector p, a number 0.75, points x and y, and a matrix g."""

    def __init__(self):
        self.nodes = []
        self.p, self.number = self.node("input", FIXED, 3), self.node("input", FIXED, 1)
        self.x, self.y = self.node("input", ROWS, 3), self.node("input", COLS, 3)
        self.g = self.node("input", PAIRS, 1)

    def node(self, op, axes, width, *args, **detail):
        self.nodes.append({"op": op, "axes": axes, "width": width, "args": list(args), **detail})
        return len(self.nodes) - 1

    def __call__(self, op, *args):
        axes = np.bitwise_or.reduce([self.nodes[a]["axes"] for a in args])
        return self.node(op, int(axes), max(self.nodes[a]["width"] for a in args), *args)

    def const(self, value):
        return self.node("const", FIXED, 1, value=str(value), single=str(value))

    def function(self, output):
        encoded = {"params": 2, "arrays": 3, "symmetric": False, "outputs": [output]}
        program = Program(encoded | {"nodes": self.nodes})

        def evaluate(p, *arrays):
            return framework_of(p).evaluate(program, Parameters([p, 0.75], [3, 1]), arrays)

        return evaluate


def unary(b):
    a, positive = b("mul", b.x, b.p), b("add", b("abs", b.x), b("exp", b.number))
    parts = [b(op, a) for op in ("exp", "expm1", "erfc", "sinpi", "cospi", "sign", "round")]
    parts += [b(op, positive) for op in ("sqrt", "log", "log1p")]
    own = b.node("sq_dist", ROWS, 1, b.x, b("exp", b.x), b.p)
    return b.node("concat", ROWS, 31, *parts, own)


def binary(b):
    parts = [b(op, b.x, b.p) for op in ("add", "sub", "div", "min", "max")]
    parts += [b("sinpi", b("div", b("rem", b.x, b.p), b("mul", b.p, b.const(0.5))))]
    parts += [b("div", b.number, b.p), b("if_less", b.x, b.number, b.const(2), b.p)]
    return b.node("concat", ROWS, 24, *parts)


def columns(b):
    picked = b(
        "mul",
        b.node("take", COLS, 2, b.y, columns=[2, 0]),
        b.node("take", FIXED, 2, b.p, columns=[1, 1]),
    )
    total = b.node("sum_cols", COLS, 1, b("exp", picked))
    last = b.node("take", COLS, 2, b.y, columns=[1, 2])
    return b.node("concat", COLS, 6, total, b.number, last, b.node("spread", COLS, 2, b.number))


def pairs(b):
    distance = b.node("sq_dist", PAIRS, 1, b.x, b.y, b.p)
    plain = b("mul", b.node("sq_dist", PAIRS, 1, b.x, b.y), b.node("eye", PAIRS, 1))
    dot = b("mul", b.node("dot", PAIRS, 1, b.x, b.y), b.node("sum_cols", COLS, 1, b.y))
    return b("add", b("mul", b("exp", b("sub", b.number, distance)), b.g), b("add", plain, dot))


def sums(b):
    matrix = pairs(b)
    ones = b.node("spread", PAIRS, 1, b.const(1))
    parts = [b.node("sum", FIXED, 1, a) for a in (matrix, ones)]
    return b.node("concat", FIXED, 3, *parts, b.node("sum", FIXED, 1, b.g))


def row_sums(b):
    return b.node("sum", ROWS, 1, pairs(b))


def column_sums(b):
    return b.node("sum", COLS, 1, b("mul", b.g, b.node("sum_cols", FIXED, 1, b.p)))


def applied_to_columns(b):
    return b.node("apply", ROWS, 3, pairs(b), b.y)


def applied_to_rows(b):
    return b.node("apply", COLS, 3, pairs(b), b.x)


def constant(b):
    return b.node("spread", PAIRS, 1, b("add", b.number, b.node("sum_cols", FIXED, 1, b.p)))


FORMULAS = [
    unary,
    binary,
    columns,
    pairs,
    sums,
    row_sums,
    column_sums,
    applied_to_columns,
    applied_to_rows,
    constant,
]


@pytest.fixture(params=FORMULAS)
def case(request, monkeypatch):
    monkeypatch.setattr(replay, "BLOCK_ENTRIES", 16)
    rng = np.random.default_rng(0)
    builder = Builder()
    function = builder.function(request.param(builder))
    shapes = [(2, 5, 3), (4, 3), (5, 4)]
    args = [rng.uniform(0.5, 1, 3), *(rng.normal(size=shape) for shape in shapes)]
    directions = [rng.normal(size=arg.shape) for arg in args]
    return function, args, rng.normal(size=function(*args).shape), directions


@pytest.mark.parametrize("mode", NATIVE + REPLAYED)
def test_values_and_gradients(case, mode):
    function, args, weights, directions = case
    value, gradients = mode(function, args, weights)
    np.testing.assert_allclose(value, function(*args), rtol=1e-12, atol=1e-13)
    along = sum(np.vdot(g, d) for g, d in zip(gradients, directions, strict=True))
    expected = np.vdot(weights, central_difference(function, args, directions, 1e-5))
    assert along == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("mode", TWICE)
def test_second_derivatives(case, mode):
    function, args, weights, directions = case

    def gradients(*args):
        return np.concatenate([g.ravel() for g in autograd_vjp(function, args, weights)[1]])

    found = np.concatenate([np.ravel(h) for h in mode(function, args, weights, directions)])
    expected = central_difference(gradients, args, directions, 1e-5)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("mode", REPLAYED)
@pytest.mark.parametrize(("op", "mean", "variance"), [("uniform", 0.5, 1 / 12), ("normal", 0, 1)])
def test_draws_have_their_moments_and_streams_are_independent(mode, op, mean, variance):
    b = Builder()
    key = b.node("concat", FIXED, 2, b.const(3), b.const(5))
    first, second = (b.node(op, PAIRS, 1, key, b.const(stream)) for stream in (0, 1))
    function = b.function(b("add", b("add", first, second), b.g))
    args = [np.ones(3), np.ones((200, 3)), np.ones((100, 3)), np.zeros((1, 1))]
    draws = mode(function, args, np.ones((200, 100)))[0]
    assert draws.mean() == pytest.approx(2 * mean, abs=0.04)
    assert draws.var() == pytest.approx(2 * variance, rel=0.05)
