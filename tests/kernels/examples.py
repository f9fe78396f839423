"""Kernels that several test modules share."""

import lab as B
import mpmath as mp
import numpy as np
from plum import dispatch

import mercer as m
from mercer import Dense, Kernel, elwise, identical, pairwise


def oscillator(tau, omega, q):
    """SHO's autocorrelation, from the exponential of the equation of motion."""
    return mp.expm(mp.matrix([[0, 1], [-1, -1 / mp.mpf(q)]]) * abs(tau) * omega)[0, 0]


class Gaussian(Kernel):
    """A user's own EQ, by the documented recipe."""

    def __init__(self, length):
        self.length = length

    def render(self, formatter):
        return f"Gaussian({formatter(self.length)})"

    @property
    def _stationary(self):
        return True

    @dispatch
    def __eq__(self, other: "Gaussian"):
        return identical(self.length, other.length)


@pairwise.dispatch
def pairwise(k: Gaussian, x: B.Numeric, y: B.Numeric):
    return Dense(B.exp(-B.pw_dists2(x, y) / (2 * k.length**2)))


@elwise.dispatch
def elwise(k: Gaussian, x: B.Numeric, y: B.Numeric):
    return B.exp(-B.ew_dists2(x, y) / (2 * k.length**2))


def bend(x):
    return np.stack([np.sin(x[..., 0]), x[..., 0] * x[..., -1], x[..., -1]], -1)


def swell(x):
    return 2 + np.cos(x[..., :1])


def side(x):
    return x[..., :1] > 0


def covariances():
    """Return covariances on two columns: every kernel, and every operation."""
    eq, linear = m.EQ(), m.Linear()
    z = np.random.default_rng(5).normal(size=(4, 2))
    return [
        *(eq, m.CEQ(1.5), m.RQ(0.7), m.Matern12(), m.Matern32(), m.Matern52(), linear),
        *(m.Delta(), m.LogKernel(), m.DecayingKernel(1.5, [0.5, 2]), m.ZeroKernel()),
        *(m.Matern(0.3), m.Matern(1).stretch(2), m.Matern(40), m.Polynomial(3, 0.5)),
        *(m.Cosine([1.5, 4]), m.Wiener(), m.Wendland(0).stretch(3), m.Gibbs(swell).stretch(2)),
        *(m.SHO(2, 3), m.SHO(1.5, 0.5).stretch([1, 2]), m.SHO(1, 0.2)),
        m.SpectralMixture([1, 2], [[0.3, -0.2], [1, 0.5]], [0.2, 0.1]),
        m.ChangePoint(eq.stretch(2), linear + 0.1 * m.Delta(), 0.2, 3, column=-1),
        m.Coregion([[1, 0.5], [-0.3, 2]], [0.5, 0.1]).transform(side) * eq,
        3 * m.OneKernel(),
        m.param(1.0) * m.Matern52().stretch([0.5, 2]),
        m.Matern32().stretch(0.05).spherical(2).select([1, 0]),
        eq.periodic(1.3).stretch(2) * m.RQ(2).select([1]) + 0.1 * m.Delta(),
        2 * linear.shift([1, -2]).stretch(3) + 0.5 + 0.3 * m.Delta(),
        (linear.stretch(1.5) + 2) ** 3 / m.param(4),
        m.Matern32().stretch(2).diff(0),
        m.Matern(2.2).stretch([0.5, 2]).diff(1),
        m.Wendland(3).stretch(4).diff(1),
        m.RQ(3).diff(0).diff(1),
        eq.stretch([1, 2, 3]).transform(bend).stretch(1.5),
        swell * eq + m.TensorProductKernel(bend).shift(0.3),
        2 * Gaussian(2).stretch([0.5, 1.5]) + reversed(linear),
        m.PosteriorKernel(eq, eq, eq, z, eq(z) + 0.1 * np.eye(4)).stretch(2),
        m.SubspaceKernel(eq, eq, z, eq(z)).diff(0),
    ]
