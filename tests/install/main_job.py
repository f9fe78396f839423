"""What a new user does first, in an environment with no extras."""

import multiprocessing
import sys

import lab as B
import numpy as np

import mercer
from mercer.gp import GP


def corner(x):
    return B.dense(mercer.EQ().stretch(2)(x))[0, -1]


if __name__ == "__main__":
    x = np.linspace(0, 1, 300)
    assert "site-packages" in mercer.__file__
    np.testing.assert_allclose(corner(x), np.exp(-1 / 8), rtol=1e-14)
    np.testing.assert_allclose(mercer.functional.lp_loss(x, 0 * x), np.linalg.norm(x), rtol=1e-14)
    np.testing.assert_allclose(B.logdet((2 * mercer.Delta())(x)), 300 * np.log(2))

    mean, _ = GP(mercer.Matern52().stretch(0.5), noise=1e-4).condition(x, np.sin(x)).predict([0.5])
    np.testing.assert_allclose(mean, np.sin(0.5), atol=1e-3)
    with multiprocessing.Pool(1) as pool:
        assert pool.apply(corner, (x,)) == corner(x)
    assert not {"torch", "jax", "tensorflow", "autograd"} & set(sys.modules)
