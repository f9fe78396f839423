"""Structured matrices, beside the `matrix` package. Every call makes its matrices afresh."""

import warnings
from functools import partial

import lab as B
import numpy as np

import mercer.matrix
from benchmarks.harness import Row, multiplying


def peer():
    import matrix
    from matrix.util import ToDenseWarning

    warnings.simplefilter("ignore", ToDenseWarning)
    return matrix


def row(name, job, *arrays, floor=None):
    """Time job(package, *arrays), where the package supplies the types."""
    return Row(
        name,
        mercer=partial(job, mercer.matrix, *arrays),
        peers={"backends-matrix": lambda: partial(job, peer(), *arrays)},
        floor=floor,
    )


def woodbury(m, noise, u, weights):
    return m.Woodbury(m.Diagonal(noise), m.LowRank(u, middle=m.Diagonal(weights)))


def build(m, noise, u):
    return B.diag(2 * m.LowRank(u) + 1 + 0.1 * m.Diagonal(noise))


def product(m, y, *parts):
    return B.dense(woodbury(m, *parts) @ y)


def product_traffic(y, noise, u):
    """Read and write what a product must, with BLAS: u and y twice, and the rest once."""
    return u @ (u.T @ y), noise @ y


def solve(m, y, *parts):
    return B.dense(B.solve(woodbury(m, *parts), y))


def likelihood(a, y):
    return B.logdet(a) + B.iqf_diag(a, y)[0]


def woodbury_likelihood(m, y, *parts):
    return likelihood(woodbury(m, *parts), y)


def noisy(m, k, noise):
    return B.dense(m.Dense(k) + m.Diagonal(noise))


def dense_likelihood(m, y, k, noise):
    return likelihood(m.Dense(k) + m.Diagonal(noise), y)


def variances(m, b, k):
    return B.iqf_diag(m.Dense(k), b)


def with_backward(job):
    def differentiated(m, *tensors):
        import torch

        value = job(m, *tensors)
        return value, torch.autograd.grad(value, [t for t in tensors if t.requires_grad])

    return differentiated


def tensors(y, *parameters):
    import torch

    import mercer.torch  # noqa: F401

    return [torch.tensor(y), *(torch.tensor(p, requires_grad=True) for p in parameters)]


def rows(seed, quick):
    rng = np.random.default_rng(seed)
    for n, rank in [(100, 3), (10**6, 2), *([] if quick else [(10**4, 10), (20_000, 200)])]:
        size = f"n = {n:,}, rank {rank}"
        y, noise = rng.normal(size=(n, 1)), rng.uniform(0.1, 1, n)
        parts = noise, rng.normal(size=(n, rank)), rng.uniform(1, 2, rank)
        yield row(f"Woodbury from terms, and its diagonal, {size}", build, *parts[:2])
        floor = partial(product_traffic, y, *parts[:2])
        yield row(f"Woodbury @ y, {size}", product, y, *parts, floor=floor)
        yield row(f"Woodbury solve, {size}", solve, y, *parts)
        yield row(f"Woodbury logdet and iqf, {size}", woodbury_likelihood, y, *parts)
        yield row(
            f"Woodbury logdet and iqf with backward, PyTorch, {size}",
            with_backward(woodbury_likelihood),
            *tensors(y, *parts),
        )

    from scipy.linalg.lapack import dpotrf, dtrtrs

    for n in (30, 2000):
        x, y, noise = rng.normal(size=(n, 20)), rng.normal(size=(n, 1)), rng.uniform(0.1, 1, n)
        k, b = x @ x.T + np.eye(n), rng.normal(size=(n, n // 2))
        yield row(f"Dense + Diagonal, n = {n:,}", noisy, k, noise, floor=k.copy)
        yield row(
            f"Dense + Diagonal, logdet and iqf, n = {n:,}",
            *(dense_likelihood, y, k, noise),
            floor=[lambda k=k: dpotrf(k.copy().T), multiplying(n**3 / 6)],
        )
        yield row(
            f"Dense iqf_diag, n = {n:,}, {n // 2:,} columns",
            *(variances, b, k),
            floor=[lambda k=k, b=b: dtrtrs(dpotrf(k.T)[0], b), multiplying(n**3 / 6 + n**3 / 4)],
        )
