"""Derivatives through users' NumPy functions, against the functions' own formulas."""

import tracemalloc

import lab as B
import numpy as np
import pytest

from kernels.examples import Gaussian, bend
from mercer import EQ, Kernel, Matern12, TensorProductMean, dense, pairwise
from mercer.gp import GP

DAILY = 2 * np.pi * 365.25
YEARS = 2020 + np.linspace(0, 1, 201) ** 2
SLOPES = DAILY * np.cos(DAILY * YEARS)
# Three long steps in a row happen to agree on a derivative of zero here.
ALIAS, SPOT = 51539.162503911204, -12.437958693162452
WIDE = np.geomspace(1e-9, 1e9, 37)
GRID = np.linspace(-3, 3, 121)


def derivative(f, x, order=1):
    mean = TensorProductMean(f)
    for _ in range(order):
        mean = mean.diff(0)
    return mean(x)[:, 0]


def peak(t):
    return np.exp(-(((t - 5) / 1e-6) ** 2))


# A function, points, the order, the derivative, and the error relative to its greatest value.
CASES = {
    "daily": (lambda t: np.sin(DAILY * t), YEARS, 1, SLOPES, 1e-6),
    "daily twice": (
        lambda t: np.sin(DAILY * t),
        YEARS,
        2,
        -(DAILY**2) * np.sin(DAILY * YEARS),
        1e-5,
    ),
    "on a trend": (lambda t: t + np.sin(DAILY * t) / 1e3, YEARS, 1, 1 + SLOPES / 1e3, 1e-6),
    "fast": (lambda t: np.sin(1e6 * t), GRID, 1, 1e6 * np.cos(1e6 * GRID), 1e-6),
    "aliased": (lambda t: np.sin(ALIAS * t), [SPOT], 2, -(ALIAS**2) * np.sin(ALIAS * SPOT), 1e-4),
    "dyadic period": (lambda t: np.sin(2**13 * np.pi * t), [1.0], 1, 2**13 * np.pi, 1e-8),
    "far square": (np.square, [1e6], 2, 2, 1e-7),
    "squares": (np.square, WIDE, 2, 2, 1e-7),
    "slow": (lambda t: np.sin(t / 1e9), [1.7e9], 2, -np.sin(1.7) / 1e18, 1e-7),
    "near a pole": (np.log, [1e-7], 1, 1e7, 1e-9),
    "narrow peak": (peak, [5 + 1e-6], 1, -2e6 / np.e, 1e-8),
    "offset": (lambda t: 1e9 + np.sin(t), GRID, 1, np.cos(GRID), 1e-5),
    "float32": (lambda t: np.cos(t.astype("f")).astype("d") / 3, GRID, 1, -np.sin(GRID) / 3, 1e-4),
    "kink": (np.abs, [-1e-8, 0, 1e-8, 1], 1, [-1, 0, 1, 1], 1e-9),
    "flat": (lambda t: t**7 + np.maximum(t, 0) ** 2, [0.0, 1.0], 1, [0, 9], 1e-9),
    "first": (np.cos, GRID, 1, -np.sin(GRID), 1e-10),
    "second": (np.cos, GRID, 2, -np.cos(GRID), 1e-8),
    "third": (np.cos, GRID, 3, np.sin(GRID), 1e-7),
    "fourth": (np.cos, GRID, 4, np.cos(GRID), 1e-6),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_steps_adapt(name):
    f, x, order, wanted, tolerance = CASES[name]
    atol = tolerance * np.abs(wanted).max()
    np.testing.assert_allclose(derivative(f, x, order), wanted, rtol=0, atol=atol)


@pytest.mark.parametrize("order", [1, 2])
def test_no_frequency_fools_the_search(order):
    rng = np.random.default_rng(order)
    for w in np.geomspace(1e-6, 1e6, 25):
        x = 10 ** rng.uniform(-3, 6, 2000) / w
        found = derivative(lambda t, w=w: np.sin(w * t), x, order) / w**order
        np.testing.assert_allclose(found, np.sin(w * x + order * np.pi / 2), atol=1e-5)


def test_each_point_has_its_own_step():
    np.testing.assert_allclose(derivative(np.log, WIDE), 1 / WIDE, rtol=1e-8)
    np.testing.assert_allclose(derivative(np.log, WIDE[18:], 2), -1 / WIDE[18:] ** 2, rtol=1e-6)


@pytest.mark.parametrize(("f", "x", "order"), [(np.floor, 2, 1), (np.sqrt, 0, 1), (np.abs, 0, 2)])
def test_a_derivative_that_does_not_exist_is_an_error(f, x, order):
    with pytest.raises(
        ValueError, match=rf"{f.__name__} cannot be differentiated.*column 0 is {x}"
    ):
        derivative(f, [0.5, x], order)


def test_no_value_has_no_derivative():
    np.testing.assert_allclose(derivative(np.log, [-1, np.nan, 2]), [np.nan, np.nan, 0.5])


def test_a_gps_functions_adapt_too():
    def circle(t):
        return np.hstack([np.sin(DAILY * t), np.cos(DAILY * t)])

    ours, theirs = EQ().periodic(1 / 365.25).diff(0), EQ().transform(circle).diff(0)
    found, wanted = (
        GP(k / DAILY**2, noise=0.1).condition(YEARS, np.cos(YEARS)) for k in (theirs, ours)
    )
    np.testing.assert_allclose(found.predict_mean(YEARS), wanted.predict_mean(YEARS), atol=1e-4)


class Rough(Kernel):
    """A kink on the diagonal, and noise that matches values."""


@pairwise.dispatch
def _(k: Rough, x: B.Numeric, y: B.Numeric):
    r = np.linalg.norm(x[..., :, None, :] - y[..., None, :, :], axis=-1)
    return np.exp(-r) + (r == 0)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (Gaussian(2), EQ().stretch(2).shift(0)),
        (reversed(Gaussian(2).diff(0, None)), EQ().stretch(2).diff(None, 0)),
        (Rough(), Matern12()),
        (Gaussian(1).stretch([1, 2, 3]).transform(bend), EQ().stretch([1, 2, 3]).transform(bend)),
    ],
    ids=str,
)
@pytest.mark.parametrize(("x", "y"), [((7, 2), None), ((3, 1, 4, 2), (2, 5, 2)), ((1, 2), (3, 2))])
def test_gradients_pass_through_users_kernels(theirs, ours, x, y):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=x), y and rng.normal(size=y)
    theirs, ours = (k.select([0, 1]).stretch([0.7, 1.3]) for k in (theirs, ours))
    cotangent = rng.normal(size=dense(ours(x, y)).shape)
    found, wanted = (k.gradient(x, y, cotangent, inputs=True) for k in (theirs, ours))
    np.testing.assert_allclose(found[0][-2:], wanted[0][-2:], atol=1e-7)
    for a, b in zip(found[1:], wanted[1:], strict=True):
        assert a is b is None or np.allclose(a, b, atol=1e-7)


def test_a_gradient_through_a_function_holds_no_jacobian():
    rng = np.random.default_rng(0)
    x, lengths = rng.normal(size=(100, 100)), rng.uniform(8, 12, 100)
    cotangent = rng.normal(size=(100, 100))
    tracemalloc.start()
    found = EQ().transform(np.tanh).stretch(lengths).gradient(x, None, cotangent)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < 30 * x.nbytes
    z = np.tanh(x / lengths)
    by_z = EQ().gradient(z, None, cotangent, inputs=True)[1]
    np.testing.assert_allclose(found, (by_z * (z**2 - 1) * x / lengths**2).sum(0), atol=1e-8)
