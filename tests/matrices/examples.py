"""One matrix of each structure, beside its entries by plain NumPy."""

import numpy as np

from mercer.matrix import (
    Constant,
    Dense,
    Diagonal,
    Factored,
    LowerTriangular,
    LowRank,
    UpperTriangular,
    Woodbury,
    Zero,
)


def embed(vector):
    return vector[..., None] * np.eye(vector.shape[-1])


def t(array):
    return array.swapaxes(-1, -2)


def examples(n=5, batch=(), seed=0):
    """Return square matrices and their entries, by name."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.normal(size=batch + shape)

    full, left, right, middle = normal(n, n), normal(n, 2), normal(n, 2), normal(2, 2)
    noise, weights, const = 0.5 + normal(n) ** 2, np.array([1.5, 0.25]), 1 + normal() ** 2
    lower = np.tril(full, -1) + embed(noise)
    gram, cross = left * weights @ t(left), left @ middle @ t(right)
    symmetric, general = LowRank(left, middle=Diagonal(weights)), LowRank(left, right, middle)
    return {
        "dense": (Dense(full), full),
        "covariance": (Dense(lower @ t(lower)), lower @ t(lower)),
        "factored": (Factored(lower), lower @ t(lower)),
        "lower": (LowerTriangular(lower), lower),
        "upper": (UpperTriangular(t(lower)), t(lower)),
        "diagonal": (Diagonal(noise), embed(noise)),
        "constant": (Constant(const, n, n), const[..., None, None] * np.ones((n, n))),
        "zero": (Zero(np.float64, *batch, n, n), np.zeros((*batch, n, n))),
        "outer": (LowRank(left), left @ t(left)),
        "gram": (symmetric, gram),
        "cross": (general, cross),
        "woodbury": (Woodbury(Diagonal(noise), symmetric), embed(noise) + gram),
        "lopsided": (Woodbury(Diagonal(noise), general), embed(noise) + cross),
    }


NAMES = list(examples())
DEFINITE = ["covariance", "factored", "diagonal", "woodbury"]
INVERTIBLE = [*DEFINITE, "dense", "lower", "upper", "lopsided"]


def assert_close(got, want, tolerance=1e-9):
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max(initial=1))
